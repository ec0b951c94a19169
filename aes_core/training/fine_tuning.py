"""`start_from`: taking a trained model's architecture, vocabulary and weights."""

from torch import nn

from aes_core.errors import InputError
from aes_core.model.component_spec import expand_short_form, find_missing_signals, is_spec_of
from aes_core.model.network import Model, build_model
from aes_core.model.overrides import describe_changes
from aes_core.model.recipe import Architecture, Recipe
from aes_core.settings import ConfigDictionary

_INHERITED_KEYS = ("embedder", "features", "sentence_encoder", "document_encoder", "classifier")
# Any other option may change what the weights mean, even if their shapes stay the same.
_MUTABLE_OPTIONS = ("dropout", "text_dropout", "frozen", "path", "rate_factor")


def inherit_architecture(config: ConfigDictionary, base: Architecture) -> ConfigDictionary:
    """Return the recipe `config` with the components of the trained architecture `base`.

    The recipe keeps its regularization options and, if their signals exist, its objectives,
    scorer and selector. The objective behind `match`, if `base` has one, is kept too.
    """
    base_config = base.dump()
    inherited = config | {key: base_config[key] for key in (*_INHERITED_KEYS, "stemmer")}
    for key in _INHERITED_KEYS:
        if isinstance(options := config.get(key), dict):
            names = [
                name for name in _MUTABLE_OPTIONS if name in options and name in base_config[key]
            ]
            inherited[key] = base_config[key] | {name: options[name] for name in names}
    base_objectives = {spec["type"]: spec for spec in base_config["objectives"]}
    if isinstance(config.get("objectives"), list):
        inherited["objectives"] = [
            base_objectives.get(spec.get("type"), {}) | spec if isinstance(spec, dict) else spec
            for spec in map(expand_short_form, config["objectives"])
        ]
        inherited["objectives"] += [
            spec.dump()
            for spec in base.objectives
            if spec.component.matches_texts
            and not any(is_spec_of(other, spec.metadata.name) for other in config["objectives"])
        ]
    if "scorer" not in config or any(find_missing_signals(inherited)):
        inherited |= {key: base_config[key] for key in ("objectives", "scorer", "selector")}
    return inherited


def load_initial_weights(recipe: Recipe, base_model: Model) -> Model:
    """Build the model of `recipe` with the vocabulary and weights of `base_model`.

    An objective that `base_model` lacks is initialized randomly.

    Raises:
        InputError: `recipe` changes an option that the weights depend on.
    """
    old_config, new_config = (
        {key: architecture.dump()[key] for key in _INHERITED_KEYS}
        for architecture in (base_model.architecture, recipe)
    )
    changes = [
        description
        for path, description in describe_changes(old_config, new_config)
        if path.rpartition(".")[2] not in _MUTABLE_OPTIONS
    ]
    if changes:
        raise _make_mismatch_error(recipe, changes)
    model = build_model(recipe, base_model.vocabulary, base_model.files_root)
    base_modules = _get_modules_by_label(base_model)
    for label, module in _get_modules_by_label(model).items():
        try:
            module.load_state_dict(base_modules.get(label, module).state_dict())
        except RuntimeError:
            raise _make_mismatch_error(recipe, [f"the size of {label} has changed"]) from None
    return model


def _get_modules_by_label(model: Model) -> dict[str, nn.Module]:
    objectives = {f"the objective {objective.name}": objective for objective in model.objectives}
    return {key: model.get_submodule(key) for key in _INHERITED_KEYS} | objectives


def _make_mismatch_error(recipe: Recipe, changes: list[str]) -> InputError:
    heading = f"start_from: the weights of {recipe.start_from} do not match this recipe."
    return InputError("\n  ".join([heading, *changes]))
