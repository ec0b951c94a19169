"""A saved model: a directory that loads without pickle or the corpus, on any device."""

import json
import math
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch.overrides import TorchFunctionMode

from aes_core.data.formats.yaml import dump_yaml, read_yaml
from aes_core.data.settings import is_on_hub
from aes_core.errors import InputError, suggest_choices
from aes_core.interfaces.registry import REGISTER_FUNCTION, get_registry
from aes_core.model.hub import download_model
from aes_core.model.migrations import (
    CURRENT_FORMAT,
    is_truncated_format_1_recipe,
    migrate_component_options,
    migrate_weight_names,
    require_supported_format,
)
from aes_core.model.network import Model, build_model
from aes_core.model.overrides import Overrides, merge_configs, nest_overrides, parse_overrides
from aes_core.model.recipe import Architecture
from aes_core.model.recipe_loading import read_recipe_config
from aes_core.settings import ConfigDictionary
from aes_core.storage import hash_files, list_files, replace_atomically
from aes_core.text.table import Vocabulary
from aes_core.tracking.models import fetch_model, is_tracked

RUN_FILE = "run.json"
"""The file that marks a run directory."""

_MANIFEST_FILE = "manifest.json"
_RECIPE_FILE = "recipe.yaml"
_CARD_FILE = "README.md"
_WEIGHTS_FILE = "weights.safetensors"
_VOCABULARY_FILE = "vocabulary.json"
_FILES_DIRECTORY = "files"
# The recipe keys that have no weights, and so can change on a trained model.
_OVERRIDABLE_KEYS = ("scorer", "selector", "combiner", "query_scorer", "budget", "window")

_TENSOR_FACTORIES = (torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn)
# Allowed beyond the weights: buffers that are not saved, and the activations of the shape check.
_EXTRA_ELEMENTS = 50_000_000
# Charged per tensor, which also bounds the number of layers.
_MIN_TENSOR_ELEMENTS = 2_000


class _FormatHeader(BaseModel):
    format: int


class _RequiredComponent(BaseModel):
    kind: str
    name: str
    plugin: str


class _Manifest(_FormatHeader):
    aes: str
    components: list[_RequiredComponent]
    digest: str


def save_model(model: Model, directory: Path, card: str) -> None:
    """Write `model` to `directory` atomically, with the Markdown `card` as its README."""
    config = _strip_local_paths(model.architecture.dump(is_saving_model=True))
    components = [
        _RequiredComponent(kind=spec.metadata.kind, name=spec.metadata.name, plugin=spec.plugin)
        for spec in model.architecture.list_specs()
    ]
    with replace_atomically(directory) as path:
        path.mkdir()
        (path / _WEIGHTS_FILE).write_bytes(save(model.copy_weights()))
        (path / _VOCABULARY_FILE).write_text(json.dumps(model.vocabulary.tokens))
        (path / _RECIPE_FILE).write_text(dump_yaml(config), encoding="utf-8")
        (path / _CARD_FILE).write_text(card, encoding="utf-8")
        model.save_files(path / _FILES_DIRECTORY)
        manifest = _Manifest(
            format=CURRENT_FORMAT,
            aes=version("aes-core"),
            components=components,
            digest=_compute_digest(path, CURRENT_FORMAT),
        )
        (path / _MANIFEST_FILE).write_text(manifest.model_dump_json(indent=2) + "\n")


def _strip_local_paths(config: ConfigDictionary) -> ConfigDictionary:
    """Models are shared, so a saved recipe keeps only the base names of its inputs."""
    data = config.get("data", {})
    data.pop("root", None)
    mixture = data["train"] if isinstance(data.get("train"), list) else []
    for section in [config, data, *mixture]:
        for key in ("start_from", "train", "validation", "test", "path"):
            if isinstance(section.get(key), str):
                section[key] = Path(section[key]).name
    return config


def load_model(source: str | Path | None, overrides: Overrides = ()) -> Model:
    """Load a saved model onto the CPU.

    Args:
        source: As for `locate_model`.
        overrides: Changes to the scorer, selector, combiner, query scorer, budget or window.

    Raises:
        InputError: The model is missing or corrupt, it needs a plugin, or an override is invalid.
    """
    directory = locate_model(source)
    if directory.is_file():
        return _load_networkless_model(directory, overrides)
    manifest = _read_manifest(directory)
    _require_components(manifest, directory)
    config = migrate_component_options(read_yaml(directory / _RECIPE_FILE), manifest.format)
    if manifest.format == 1 and is_truncated_format_1_recipe(config):
        raise _make_corruption_error(directory, f"{_RECIPE_FILE} is truncated")
    architecture = _parse_architecture(config, overrides, directory / _RECIPE_FILE, directory)
    vocabulary = Vocabulary(json.loads((directory / _VOCABULARY_FILE).read_bytes()))
    with torch.random.fork_rng(devices=[]), _AllocationLimit(directory):
        model = build_model(architecture, vocabulary, directory / _FILES_DIRECTORY)
    try:
        model.load_state_dict(migrate_weight_names(load_file(directory / _WEIGHTS_FILE), model))
    except SafetensorError:
        cause = f"{_WEIGHTS_FILE} is not a safetensors file"
        raise _make_corruption_error(directory, cause) from None
    except RuntimeError as error:
        raise InputError(f"{directory}: the weights do not match its recipe. {error}") from None
    return model


def _load_networkless_model(recipe_path: Path, overrides: Overrides) -> Model:
    config = read_recipe_config(recipe_path)
    if config.get("embedder"):
        raise InputError(
            f"{recipe_path} has a network to train. Use `aes run {recipe_path}` first."
        )
    return build_model(_parse_architecture(config, overrides, recipe_path), Vocabulary([]))


def _parse_architecture(
    config: ConfigDictionary, overrides: Overrides, path: Path, directory: Path | None = None
) -> Architecture:
    changes = nest_overrides(parse_overrides(overrides))
    for key in changes:
        if key not in _OVERRIDABLE_KEYS:
            hint = suggest_choices(key, _OVERRIDABLE_KEYS)
            raise InputError(f"{key} cannot change on a trained model. {hint}")
    config = {key: config[key] for key in Architecture.model_fields if key in config}
    return Architecture.parse(merge_configs(config, changes), str(path), directory)


def locate_model(source: str | Path | None) -> Path:
    """Return the directory of a saved model, or the recipe file of a model without a network.

    Args:
        source: A model directory, a run directory, such a recipe file, an installed model's name,
            an MLflow URI or hf://OWNER/NAME[@REVISION]. None means the default model.
    """
    installed_models = get_registry().models
    if source is None:
        return installed_models[get_registry().get_default_model()].value
    if is_tracked(str(source)):
        source = fetch_model(str(source))
    elif is_on_hub(str(source)):
        source = download_model(str(source))
    directory = Path(source).expanduser()
    if directory.suffix in (".yaml", ".yml") and directory.is_file():
        return directory
    for candidate in (directory / "model", directory):
        if (candidate / _MANIFEST_FILE).is_file():
            return candidate
    if str(source) in installed_models.entries:
        return installed_models[str(source)].value
    if manifests := sorted(directory.glob(f"*/model/{_MANIFEST_FILE}")):
        raise InputError(
            f"{directory} contains runs. Give one of them, such as {manifests[0].parents[1]}."
        )
    if (directory / RUN_FILE).exists():
        raise InputError(
            f"The run in {directory} has not finished. Repeat its command with --resume."
        )
    problem = f"has no {_MANIFEST_FILE}" if directory.exists() else "does not exist"
    raise InputError(
        f"{directory} {problem}. Give a model directory, a finished run's directory, or an "
        f"installed model: {', '.join(installed_models.entries)}."
    )


def _read_manifest(directory: Path) -> _Manifest:
    """Return the manifest, after verifying its format and its digest."""
    try:
        content = (directory / _MANIFEST_FILE).read_bytes()
        require_supported_format(_FormatHeader.model_validate_json(content).format, directory)
        manifest = _Manifest.model_validate_json(content)
        digest = _compute_digest(directory, manifest.format)
    except ValidationError:
        raise _make_corruption_error(directory, f"{_MANIFEST_FILE} is invalid") from None
    except OSError as error:
        raise _make_corruption_error(directory, f"cannot read {error.filename}") from None
    if digest != manifest.digest:
        names = f"{_WEIGHTS_FILE}, {_VOCABULARY_FILE}, {_RECIPE_FILE} or {_FILES_DIRECTORY}/"
        raise _make_corruption_error(directory, f"{names} has changed")
    return manifest


def _compute_digest(directory: Path, stored_format: int) -> str:
    names = [_WEIGHTS_FILE, _VOCABULARY_FILE, *([_RECIPE_FILE] if stored_format > 1 else [])]
    component_files = list_files(directory / _FILES_DIRECTORY)
    return hash_files(*(directory / name for name in names), *component_files)


def _require_components(manifest: _Manifest, directory: Path) -> None:
    for component in manifest.components:
        catalog = get_registry().components.get(component.kind)
        if catalog is None or component.name not in catalog.entries:
            fix = f"Install the plugin {component.plugin}"
            if component.plugin == REGISTER_FUNCTION or component.plugin.endswith(".py"):
                fix = f"Name the file that defines it with --plugin, or call {REGISTER_FUNCTION}"
            raise InputError(f'{directory} needs the {component.kind} "{component.name}". {fix}.')


def _make_corruption_error(directory: Path, cause: str) -> InputError:
    return InputError(f"{directory} is corrupt: {cause}. Copy or download it again.")


class _AllocationLimit(TorchFunctionMode):
    """Rejects a model whose constructors allocate far more than the weights in `directory`."""

    def __init__(self, directory: Path) -> None:
        super().__init__()
        self._directory = directory
        self._remaining_elements = (directory / _WEIGHTS_FILE).stat().st_size + _EXTRA_ELEMENTS

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func in _TENSOR_FACTORIES and args:
            shape = args[0] if isinstance(args[0], tuple | list) else args
            self._remaining_elements -= max(math.prod(shape), _MIN_TENSOR_ELEMENTS)
            if self._remaining_elements < 0:
                raise InputError(
                    f"{self._directory}: the weights do not match its recipe, which describes "
                    "a far larger model."
                )
        return func(*args, **kwargs or {})
