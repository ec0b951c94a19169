"""Options that several commands share."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import click

from aes_core.tables import TABLE_STYLES


def _combine_decorators[F: Callable[..., Any]](
    *decorators: Callable[[Any], Any],
) -> Callable[[F], F]:
    def apply_decorators(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply_decorators


def _load_plugin_files(
    context: click.Context, option: click.Parameter, paths: tuple[Path, ...]
) -> None:
    for path in paths:
        from aes_core.interfaces.registry import get_registry

        get_registry().add_plugin_file(path)


def get_load_options(
    query_scorer: str | None, language: str | None, abbreviations: Path | None
) -> dict[str, Any]:
    """Return the arguments of `Summarizer.load` for the options of the same names."""
    from aes_core.data.formats.files import read_text

    return {
        "overrides": [f"query_scorer={query_scorer}"] if query_scorer else [],
        "language": language,
        "abbreviations": read_text(abbreviations).splitlines() if abbreviations else [],
    }


plugin = click.option(
    "--plugin",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    callback=_load_plugin_files,
    expose_value=False,
    help="A Python file that defines components.",
)
model = click.option(
    "--model",
    metavar="M",
    help="A model or run directory, an installed model or an MLflow URI.  [default: bundled]",
)
device = click.option(
    "--device", metavar="D", help="cpu, cuda, cuda:N or mps.  [default: the first usable one]"
)
language = _combine_decorators(
    click.option("--language", metavar="CODE", help="An ISO 639-1 code.  [default: detected]"),
    click.option(
        "--abbreviations",
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="A file with one abbreviation per line, after which no sentence ends.",
    ),
)
query_scorer = click.option(
    "--query-scorer",
    metavar="NAME",
    help="A query scorer from `aes plugins`.  [default: the model's]",
)
length = _combine_decorators(
    click.option("--sentences", type=int, metavar="K", help="Select exactly K sentences."),
    click.option("--words", type=int, metavar="N", help="Select at most N words."),
    click.option("--ratio", type=float, metavar="R", help="Select this fraction of the sentences."),
)
overrides = click.argument("overrides", nargs=-1, metavar="[KEY=VALUE]...")
training = _combine_decorators(
    device,
    click.option("--sample", is_flag=True, help="Make a short run on the bundled sample corpus."),
    click.option("--output", metavar="DIR", help="The output directory.  [default: new, in runs/]"),
    click.option("--resume", is_flag=True, help="Continue the run in DIR, or the latest one."),
)
address = click.option("--address", metavar="RAY_ADDRESS", help="Use this Ray cluster.")
table_format = click.option(
    "--format",
    "output_format",
    type=click.Choice([*TABLE_STYLES, "json"]),
    default="table",
    show_default=True,
    help="How to print the results.",
)


def split_arguments(arguments: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """Return the names or paths among `arguments`, and the KEY=VALUE overrides."""
    overrides = [
        argument
        for argument in arguments
        if "=" in argument and not os.path.exists(argument)  # noqa: PTH110
    ]
    return [argument for argument in arguments if argument not in overrides], overrides


def add_device_override(overrides: Sequence[str], device: str | None) -> list[str]:
    """Return `overrides`, followed by the override for the value `device` of --device, if any."""
    return [*overrides, f"training.device={device}"] if device else list(overrides)
