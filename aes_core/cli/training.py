"""`aes run`, `aes sweep`, `aes check` and `aes install-gensim`."""

import shlex
from typing import TYPE_CHECKING, Any

import click

from aes_core.cli import options
from aes_core.console import escape_control_characters, log

if TYPE_CHECKING:
    from aes_core.experiments.run import RunResult


@click.command("run")
@click.argument("recipe")
@options.overrides
@options.training
@options.address
@options.plugin
def run_recipe(
    recipe: str, overrides: tuple[str, ...], device: str | None, **run_options: Any
) -> None:
    """Train, evaluate, track and save a model.

    RECIPE is a YAML file, or a name from `aes recipes`. KEY=VALUE changes any of its keys, as in
    training.max_minutes=5.
    """
    from aes_core.experiments.run import run

    _print_result(run(recipe, options.add_device_override(overrides, device), **run_options))


@click.command("sweep")
@click.argument("source", metavar="SWEEP")
@options.overrides
@options.training
@options.address
@options.plugin
def run_sweep(
    source: str, overrides: tuple[str, ...], device: str | None, **run_options: Any
) -> None:
    """Search for the best settings of a recipe, on Ray Tune.

    SWEEP is a YAML file, or a name from `aes recipes`. KEY=VALUE changes a key of the sweep, as
    in trials=8, or of its recipe, as in data.root=corpus.
    """
    from aes_core.experiments.sweep import sweep

    result = sweep(source, options.add_device_override(overrides, device), **run_options)
    click.echo(escape_control_characters(result.format_table()))
    click.echo(f"\nTrial {result.trials[0].number} on the test pairs:")
    _print_result(result)
    log.info(f"Train it again: {_format_command('run', result.folder / 'best.yaml')}")


@click.command("check")
@click.argument("recipe")
@options.overrides
@options.plugin
def check_recipe(recipe: str, overrides: tuple[str, ...]) -> None:
    """Validate a recipe and report on its data, without training."""
    from aes_core.experiments.inspection import inspect_corpus
    from aes_core.training.plan import RunOptions, RunPlan, resolve_recipe

    plan = RunPlan(resolve_recipe(recipe, overrides, RunOptions()), RunOptions())
    if plan.recipe.embedder and not plan.base_model:
        plan.recipe.embedder.component.check_requirements()
    log.info(f"The recipe is valid, and would train on {plan.device}.")
    click.echo(escape_control_characters(inspect_corpus(plan)))
    log.info(f"A run would train on {len(plan.data.train):,} pairs.")


@click.command("install-gensim")
def install_gensim() -> None:
    """Compile gensim, for the embedders skipgram and word2vec.

    gensim has no wheel for Python 3.14. This needs a C++ compiler.
    """
    from aes_core.components import gensim_install

    if not gensim_install.has_gensim():
        gensim_install.install_gensim()
    log.info("gensim is installed.")


def _print_result(result: "RunResult") -> None:
    from aes_core.tracking.tracker import has_unsent_results
    from aes_core.training.plan import SAMPLE_WARNING

    click.echo(result.scores.format_main_table())
    if result.scores.corpora:
        click.echo(f"\n{result.scores.format_corpus_table()}")
    if result.metrics["sample"]:
        click.echo(f"\n{SAMPLE_WARNING}")
    log.info(f"\nUse the model: {_format_command('summarize', 'FILE', '--model', result.folder)}")
    if has_unsent_results(result.folder):
        command = shlex.join(["aes", "sync", str(result.folder)])
        log.warning(f"The MLflow run is incomplete until you run: {command}")
    elif run_id := result.metrics["mlflow_run"]:
        log.info(f"MLflow run: {run_id}. `aes runs` and `aes ui` compare it with others.")


def _format_command(*arguments: object) -> str:
    from aes_core.interfaces.registry import get_registry

    plugin_options = (f"--plugin={path}" for path in get_registry().plugin_files)
    return shlex.join(["aes", *map(str, arguments), *plugin_options])
