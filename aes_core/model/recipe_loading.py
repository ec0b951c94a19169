"""Finding a recipe file, and resolving what it extends."""

from functools import reduce
from pathlib import Path

from aes_core.data.formats.yaml import read_yaml
from aes_core.errors import InputError, suggest_choices
from aes_core.interfaces.registry import Catalog, get_registry
from aes_core.model.migrations import CURRENT_FORMAT, find_released_recipe
from aes_core.model.overrides import Overrides, merge_configs, nest_overrides, parse_overrides
from aes_core.model.recipe import Recipe
from aes_core.settings import ConfigDictionary

# What every recipe implicitly extends.
_BASE_CONFIG = {"classifier": "difference", "objectives": ["pair"], "selector": "top_k"}


def load_recipe(source: str | Path, overrides: Overrides = ()) -> Recipe:
    """Return the recipe with the name or path `source`, with `overrides` applied.

    Raises:
        InputError: The recipe is missing or invalid.
    """
    config = merge_configs(read_recipe_config(source), nest_overrides(parse_overrides(overrides)))
    return Recipe.parse(config, str(source))


def read_recipe_config(source: str | Path, stored_format: int = CURRENT_FORMAT) -> ConfigDictionary:
    """Return the unvalidated recipe `source`, merged over the recipes that it extends.

    Args:
        source: An installed recipe's name, or a path.
        stored_format: When resuming, the format of the run.
    """
    path = locate_file(str(source), Path(), get_registry().recipes)
    config: ConfigDictionary = reduce(
        merge_configs, _read_layers(path, (), stored_format), _BASE_CONFIG
    )
    return config


def _read_layers(
    path: Path, descendants: tuple[Path, ...], stored_format: int
) -> list[ConfigDictionary]:
    """Return the configs of the ancestors of `path` and then its own, in merge order."""
    if path in descendants:
        raise InputError(f"{path} extends itself, through {descendants[-1]}.")
    config = read_yaml(find_released_recipe(path, stored_format))
    parents = config.pop("extends", None) or []
    layers = []
    for parent in parents if isinstance(parents, list) else [parents]:
        parent_path = locate_file(str(parent), path.parent, get_registry().recipes)
        layers += _read_layers(parent_path, (*descendants, path), stored_format)
    return [*layers, config]


def locate_file(name: str, directory: Path, catalog: Catalog[Path]) -> Path:
    """Return the file `name` relative to `directory`, or else the entry `name` of `catalog`."""
    if (path := directory / Path(name).expanduser()).is_file():
        return path.resolve()
    if (full_name := catalog.prefix + name.removeprefix(catalog.prefix)) in catalog.entries:
        return catalog[full_name].value
    raise InputError(
        f"{path} is neither a file nor an installed {catalog.noun}. "
        f"{suggest_choices(path.stem, catalog.entries)}"
    )
