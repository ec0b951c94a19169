"""Format versions, and the migration of what earlier releases stored.

Models, checkpoints, `run.json` and `trials.json` share one version number. Format 2 adds the
recipe to a model's digest, renames some weights, and stores a sweep's base recipe.
"""

import hashlib
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from aes_core.data.corpus import Corpus, match_files
from aes_core.data.settings import DataSettings
from aes_core.data.split import Split
from aes_core.errors import InputError
from aes_core.interfaces.components import Trainable
from aes_core.interfaces.registry import get_registry
from aes_core.model.component_spec import expand_short_form
from aes_core.settings import ConfigDictionary

CURRENT_FORMAT = 2

# Recipe keys that format 1 did not have. A test resumes a format 1 sweep, and so fails until a new
# key is listed here.
_KEYS_SINCE_FORMAT_1 = (
    "embedder.text_dropout",
    "optimizer.*",
    "query_scorer.*",
    "stemmer",
    "sentence_encoder.context",
    "sentence_encoder.max_length",
    "sentence_encoder.original_text",
    "training.accumulation",
    "training.direction",
    "training.workers",
    "objectives.*.length_balance",
    "objectives.*.lead_prior",
    "selector.min_fill",
    "selector.open_ended",
    "selector.prose_only",
)


def require_supported_format(stored_format: int, path: Path) -> None:
    """Raise `InputError` if `path` has a `stored_format` from a later release."""
    if stored_format > CURRENT_FORMAT:
        raise InputError(
            f"{path} has format {stored_format}, and this aes reads up to {CURRENT_FORMAT}. "
            "Upgrade aes."
        )


def migrate_weight_names(tensors: Mapping[str, Tensor], model: nn.Module) -> dict[str, Tensor]:
    """Return `tensors` with the `renamed_modules` of each component of `model` applied to the keys.

    A key is a state dict key, optionally followed by "/" and the name of an optimizer state.
    """
    migrated = dict(tensors)
    for prefix, component in model.named_modules():
        if isinstance(component, Trainable) and component.renamed_modules:
            for key in [key for key in migrated if key.startswith(f"{prefix}.")]:
                names = key.removeprefix(f"{prefix}.").split(".")
                new_names = [component.renamed_modules.get(name, name) for name in names]
                migrated[".".join([prefix, *new_names])] = migrated.pop(key)
    return migrated


def migrate_component_options(config: ConfigDictionary, stored_format: int) -> ConfigDictionary:
    """Return the recipe `config` of `stored_format`, with each component's `format_1_options`."""
    if stored_format > 1:
        return config
    migrated = dict(config)
    for kind, catalog in get_registry().components.items():
        match expand_short_form(config.get(kind)):
            case {"type": str(name)} as raw_spec if name in catalog.entries:
                component = catalog[name].value.component
                if issubclass(component, Trainable):
                    migrated[kind] = {**component.format_1_options, **raw_spec}
    return migrated


def is_truncated_format_1_recipe(config: ConfigDictionary) -> bool:
    """Return whether a model's recipe `config` lacks its last key. Format 1 has no digest of it."""
    return "experiment" not in (config.get("tracking") or {})


def find_released_recipe(path: Path, stored_format: int) -> Path:
    """Return the version of the recipe file `path` that started a run with `stored_format`.

    A plugin that changes an installed recipe keeps the released one as `format_N/NAME.yaml`.
    """
    released_path = path.parent / f"format_{stored_format}" / path.name
    return released_path if released_path.exists() else path


def hash_format_1_recipe(invariants: Mapping[str, Any]) -> str:
    """Return the digest of a base recipe's flat `invariants`, as a format 1 sweep stored it."""
    released = {
        key: value
        for key, value in invariants.items()
        if not any(fnmatchcase(key, pattern) for pattern in _KEYS_SINCE_FORMAT_1)
    }
    return hashlib.sha256(repr(released).encode()).hexdigest()


def restore_format_1_corpus(
    settings: DataSettings, stored_keys: Mapping[str, str]
) -> Corpus | None:
    """Split the corpus of `settings` as format 1 did. Return None unless it has `stored_keys`.

    In format 1 a split is exactly what its pattern matches, or else the range of the training
    files' fingerprints with which its key ends.
    """
    if settings.mixture:
        return None
    splits = {}
    for name in ("train", "validation", "test"):
        stored_key = stored_keys.get(name, "")
        if bounds := re.search(r"range\((\d+), (\d+)\)$", stored_key):
            files = match_files(settings.root, settings.train_pattern)
            splits[name] = Split(name, files, settings, range(*map(int, bounds.groups())))
        else:
            splits[name] = Split(
                name, match_files(settings.root, getattr(settings, name)), settings
            )
        if splits[name].key != stored_key:
            return None
    return Corpus(**splits)
