from pathlib import Path

from aes_core.plugin import Component, hookimpl

from .component import GatedEncoder


@hookimpl
def aes_components() -> list[type[Component]]:
    return [GatedEncoder]


@hookimpl
def aes_recipes() -> list[Path]:
    return sorted(Path(__file__).parent.glob("recipes/*.yaml"))
