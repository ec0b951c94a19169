"""Merging of nested settings: a recipe over its parents, and overrides over a recipe."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from aes_core.data.formats.yaml import parse_yaml
from aes_core.errors import InputError
from aes_core.interfaces.metadata import BASE_CLASS_BY_KIND, LIST_VALUED_KEYS
from aes_core.model.component_spec import expand_short_form
from aes_core.settings import ConfigDictionary

Overrides = Mapping[str, Any] | Iterable[str]
"""Values by dotted path, or `path=value` strings as on the command line."""

_LITERALS = {"null": None, "true": True, "false": False}


def parse_overrides(overrides: Overrides) -> list[tuple[str, Any]]:
    """Return `overrides` as (dotted path, value) pairs, in order."""
    if isinstance(overrides, Mapping):
        return list(overrides.items())
    return list(map(_parse_override, [overrides] if isinstance(overrides, str) else overrides))


def _parse_override(override: str) -> tuple[str, Any]:
    path, equals_sign, text = map(str.strip, override.partition("="))
    if not (path and equals_sign):
        raise InputError(f'"{override}" should be key=value, as in training.max_steps=100.')
    if text.startswith(("[", "{")):
        return path, parse_yaml(text, f'"{override}"')
    # Other text stays a string, so that a path or glob is never parsed as YAML. Validation
    # converts it to the key's type.
    return path, _LITERALS.get(text, text)


def nest_overrides(overrides: Iterable[tuple[str, Any]]) -> ConfigDictionary:
    """Return the (dotted path, value) pairs `overrides` as nested mappings."""
    config: ConfigDictionary = {}
    for path, value in overrides:
        *section_names, key = path.split(".")
        section = config
        for name in section_names:
            child = expand_short_form(section.get(name, {}))
            if not isinstance(child, dict):
                raise InputError(f"{path}: {name} has already been set as a whole.")
            section[name] = dict(child)
            section = section[name]
        section[key] = _combine_values(section.get(key), value)
    return config


def _combine_values(earlier: Any, later: Any) -> Any:
    """Merge two overrides of one key, unless they name different component types."""
    options = expand_short_form(later)
    if not (isinstance(earlier, dict) and isinstance(options, dict)):
        return later
    types = {spec["type"] for spec in (earlier, options) if isinstance(spec.get("type"), str)}
    return earlier | options if len(types) < 2 else later


def merge_configs(base: Any, update: Any, path: str = "") -> Any:
    """Return `base` with `update` applied. `path` is their dotted path in a recipe.

    Mappings merge by key, and a list merges with a mapping whose keys are indices. A component
    that changes its type drops its old options, and a budget drops its old unit.
    """
    if path in BASE_CLASS_BY_KIND or path.rpartition(".")[0] in LIST_VALUED_KEYS:
        base, update = expand_short_form(base), expand_short_form(update)
    if not isinstance(update, dict) or path == "budget":
        return update
    if isinstance(base, list):
        entries = {str(index): entry for index, entry in enumerate(base)}
        update = {str(key): value for key, value in update.items()}
        if unknown := [key for key in update if key not in entries]:
            raise InputError(f"{path}.{unknown[0]}: this list has entries 0 to {len(base) - 1}.")
        return list(merge_configs(entries, update, path).values())
    if not isinstance(base, dict) or update.get("type", base.get("type")) != base.get("type"):
        return update
    return base | {
        key: merge_configs(base.get(key), value, _join_path(path, key))
        for key, value in update.items()
    }


def flatten_config(config: Any, path: str = "") -> dict[str, Any]:
    """Return the leaf values of `config` by dotted path, each prefixed by `path`."""
    if not (isinstance(config, dict) or (path in LIST_VALUED_KEYS and isinstance(config, list))):
        return {path: config}
    leaves = {}
    for key, value in config.items() if isinstance(config, dict) else enumerate(config):
        leaves.update(flatten_config(value, _join_path(path, key)))
    return leaves


def describe_changes(old_config: Any, new_config: Any) -> Iterator[tuple[str, str]]:
    """Yield the path and a description of each difference of `new_config` from `old_config`."""
    old, new = flatten_config(old_config), flatten_config(new_config)
    for path in old | new:
        if old.get(path) != new.get(path):
            yield path, f"{path} was {old.get(path)} and is now {new.get(path)}"


def _join_path(path: str, key: object) -> str:
    return f"{path}.{key}" if path else str(key)
