"""`aes compare`."""

import json
from typing import Any, Literal

import click

from aes_core.cli import options
from aes_core.console import log
from aes_core.errors import AesError
from aes_core.tables import TableStyle


@click.command("compare")
@click.argument("arguments", nargs=-1, required=True, metavar="RECIPE... [KEY=VALUE]...")
@click.option("--seeds", type=int, metavar="N", help="Runs of each recipe.  [default: 3]")
@options.table_format
@options.training
@options.address
@options.plugin
def compare_recipes(
    arguments: tuple[str, ...],
    output_format: TableStyle | Literal["json"],
    device: str | None,
    **run_options: Any,
) -> None:
    """Train recipes with several seeds, and tabulate their test scores beside the baselines.

    RECIPE is a YAML file, a name from `aes recipes`, or an installed model to add as a baseline.
    KEY=VALUE changes every recipe, as in data.root=corpus. concurrent=N limits the concurrent runs.
    """
    from aes_core.experiments.compare import compare

    recipes, overrides = options.split_arguments(arguments)
    run_options = {name: value for name, value in run_options.items() if value is not None}
    result = compare(recipes, options.add_device_override(overrides, device), **run_options)
    click.echo(
        json.dumps(result.metrics)
        if output_format == "json"
        else result.format_table(output_format)
    )
    log.info(f"\nScores are means over seeds, with standard deviations. See {result.directory}.")
    if failures := result.metrics["failures"]:
        lines = [f"  {name}: {error}" for name, error in failures.items()]
        raise AesError("\n".join(["These runs failed. Add --resume to retry them.", *lines]))
