"""The speed of aes and of its baselines, as a Markdown table. Linux only.

python benchmarks/speed CNNDM [PART ...]

CNNDM is a directory with the train, validation and test files of CNN/DailyMail.
"""

from dataclasses import astuple
from importlib import import_module
from pathlib import Path

import click
from tabulate import tabulate

# Commands come first: a child's peak memory starts from its parent's, which the others raise.
_BENCHMARKS = {
    "starts": ("commands", "measure_startup"),
    "quality": ("commands", "measure_quality"),
    "workers": ("commands", "measure_workers"),
    "servers": ("servers", "measure_servers"),
    "summarizing": ("summarizing", "measure_summarizing"),
    "training": ("training", "measure_training"),
    "host": ("training", "measure_host_time"),
    "gpu": ("training", "measure_gpu"),
}


@click.command(help=__doc__)
@click.argument("root", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.argument("parts", nargs=-1, type=click.Choice(list(_BENCHMARKS)))
def main(root: Path, parts: tuple[str, ...]) -> None:
    table = []
    names = parts or _BENCHMARKS.keys() - {"gpu"}
    for module, function in (_BENCHMARKS[name] for name in _BENCHMARKS if name in names):
        for row in getattr(import_module(module), function)(root):
            click.echo(f"{row.job}: {row.aes}; {row.baseline}; {row.result}", err=True)
            table.append(astuple(row))
    headers = ["Job", "aes", "Baseline", "Result", "Target"]
    click.echo(tabulate(table, headers, "github", disable_numparse=True))


if __name__ == "__main__":
    main()
