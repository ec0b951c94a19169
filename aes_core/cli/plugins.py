"""`aes plugins` and `aes recipes`: what the installed plugins provide."""

import json
from itertools import groupby
from operator import attrgetter
from pathlib import Path

import click

from aes_core.cli import options
from aes_core.console import log
from aes_core.errors import InputError, PluginError


@click.group("plugins", invoke_without_command=True)
@click.option("--reference", is_flag=True, help="Print every component in full, as Markdown.")
@options.plugin
@click.pass_context
def list_plugins(context: click.Context, reference: bool) -> None:
    """List the installed components; show, check or create one."""
    if context.invoked_subcommand:
        return
    from tabulate import tabulate

    from aes_core.interfaces.registry import get_registry
    from aes_core.plugin_tools.reference import format_reference_page, get_description

    entries = get_registry().list_components()
    if reference:
        click.echo(format_reference_page(entries), nl=False)
    else:
        rows = [
            [
                entry.value.kind,
                entry.value.name,
                entry.plugin,
                get_description(entry.value.component).split("\n")[0],
            ]
            for entry in entries
        ]
        click.echo(tabulate(rows, ["kind", "name", "plugin", "description"]))
    for conflict in get_registry().find_name_conflicts():
        log.warning(f"Not usable: {conflict}")


@list_plugins.command("show")
@click.argument("name")
@options.plugin
def show_component(name: str) -> None:
    """Show a component's signals and options, or those of all in a plugin."""
    from aes_core.interfaces.registry import get_registry
    from aes_core.plugin_tools.reference import format_components

    click.echo("\n".join(format_components(get_registry().find_components(name))), nl=False)


@list_plugins.command("check")
@click.argument("name")
@options.overrides
@options.plugin
def check_conformance(name: str, overrides: tuple[str, ...]) -> None:
    """Run the conformance checks on a component or a plugin. KEY=VALUE sets an option."""
    from aes_core.model.overrides import nest_overrides, parse_overrides
    from aes_core.plugin_tools.conformance import run_checks

    failure_count = 0
    all_results = run_checks(name, nest_overrides(parse_overrides(overrides)))
    for subject, results in groupby(all_results, attrgetter("subject")):
        click.echo(subject)
        for result in results:
            click.echo(result)
            failure_count += bool(result.error)
    if failure_count:
        raise PluginError(f"{failure_count} of the checks failed.")


@list_plugins.command("new")
@click.argument("name")
@click.option(
    "--kind",
    default="sentence_encoder",
    show_default=True,
    help="Any kind that `aes plugins` lists, such as document_encoder or scorer.",
)
def create_plugin(name: str, kind: str) -> None:
    """Write ./aes-NAME/: a package with one working component, a recipe and a test."""
    from aes_core.plugin_tools.scaffold import write_plugin

    directory = write_plugin(name, kind, Path())
    click.echo(
        f"Wrote {directory}. Edit {next(directory.glob('*/component.py'))}, then:\n"
        f"  pip install --editable ./{directory}\n"
        f"  aes plugins check {name}\n"
        f"  aes run {name} --sample"
    )


@click.command("recipes")
@click.argument("name", required=False)
@click.option("--schema", is_flag=True, help="Print a JSON Schema of recipes, for an editor.")
@options.plugin
def show_recipes(name: str | None, schema: bool) -> None:
    """List the installed recipes and sweeps, or print one in full."""
    if not (name or schema):
        click.echo(_format_recipe_list())
        return
    from aes_core.data.formats.yaml import dump_yaml
    from aes_core.interfaces.registry import get_registry
    from aes_core.model.recipe_loading import load_recipe
    from aes_core.plugin_tools.reference import build_recipe_schema

    sweeps = get_registry().sweeps
    if schema:
        click.echo(json.dumps(build_recipe_schema(), indent=2))
    elif name in sweeps.entries:
        click.echo(sweeps[name].value.read_text("utf-8"), nl=False)
    elif name:
        click.echo(dump_yaml(load_recipe(name).dump()), nl=False)


def _format_recipe_list() -> str:
    """Read only each file's description, because validating a recipe imports torch."""
    from aes_core.data.formats.yaml import read_yaml
    from aes_core.interfaces.registry import create_registry
    from aes_core.tables import format_table

    registry = create_registry()
    registry.discover_plugins()
    rows = [["recipe", "description"]]
    for catalog in (registry.recipes, registry.sweeps):
        for name in sorted(catalog.entries):
            try:
                rows.append([name, str(read_yaml(catalog[name].value).get("description", ""))])
            except InputError as error:
                log.warning(error)
    return format_table(rows)
