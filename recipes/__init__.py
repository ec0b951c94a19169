"""The recipes that come with aes, installed as the package `aes_recipes`."""

from pathlib import Path

from aes_core import hookimpl


@hookimpl
def aes_recipes() -> list[Path]:
    return sorted(Path(__file__).parent.glob("*.yaml"))


@hookimpl
def aes_sweeps() -> list[Path]:
    return sorted(Path(__file__).parent.glob("sweeps/*.yaml"))
