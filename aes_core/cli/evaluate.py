"""`aes evaluate`."""

import json
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import click

from aes_core.cli import options
from aes_core.console import log, show_progress
from aes_core.errors import InputError
from aes_core.tables import TableStyle

if TYPE_CHECKING:
    from aes_core.evaluation.evaluate import Systems


@click.command("evaluate")
@click.argument("arguments", nargs=-1, required=True, metavar="CORPUS... [KEY=VALUE]...")
@click.option(
    "--model",
    "models",
    multiple=True,
    metavar="M",
    help="A model or run directory, an installed model or a URI. Repeat it to compare models.  "
    "[default: bundled]",
)
@click.option(
    "--predictions",
    "prediction_files",
    multiple=True,
    metavar="FILE",
    type=click.Path(exists=True, dir_okay=False),
    help="Another system's summaries: JSON lines, CSV, Parquet, or one per line. Repeatable.",
)
@click.option(
    "--metric",
    "metric_specs",
    multiple=True,
    metavar="NAME",
    help="An installed metric, besides ROUGE. Repeatable.",
)
@options.length
@options.device
@options.table_format
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
@click.option(
    "--report",
    "report_directory",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Also write DIR/report.html.",
)
@options.plugin
def evaluate_model(
    arguments: tuple[str, ...],
    models: tuple[str, ...],
    prediction_files: tuple[str, ...],
    metric_specs: tuple[str, ...],
    sentences: int | None,
    words: int | None,
    ratio: float | None,
    device: str | None,
    output_format: TableStyle | Literal["json"],
    as_json: bool,
    report_directory: Path | None,
) -> None:
    """Score systems on pairs or clusters, beside Lead, random sentences and the oracle.

    KEY=VALUE replaces the scorer, selector or combiner, as in selector=mmr, or names an unusual
    field, as in data.summary_field=title.
    """
    from aes_core.data.clusters import has_clusters, read_clusters
    from aes_core.data.pairs import read_pairs
    from aes_core.data.rows import list_corpus_files
    from aes_core.data.settings import FieldSettings
    from aes_core.evaluation.evaluate import evaluate_clusters, evaluate_pairs
    from aes_core.evaluation.metrics import build_metrics
    from aes_core.evaluation.report import write_report
    from aes_core.interfaces.registry import get_registry
    from aes_core.model.overrides import nest_overrides, parse_overrides
    from aes_core.text.selection import Budget

    corpora, overrides = options.split_arguments(arguments)
    if not (paths := list(map(Path, corpora))):
        raise InputError("Name a corpus to evaluate on.")
    if as_json and output_format not in ("table", "json"):
        raise InputError(f"--json conflicts with --format {output_format}.")
    changes = nest_overrides(parse_overrides(overrides))
    fields = FieldSettings.parse_options(changes.pop("data", {}), "data.")
    budget = Budget.from_arguments(sentences, words, ratio)
    metrics = build_metrics(metric_specs)
    systems = _load_systems(models, prediction_files, changes, device or "auto")
    if report_directory:
        report_directory.mkdir(parents=True, exist_ok=True)
    if has_clusters(paths[0], fields):
        clusters = show_progress(read_clusters(paths, fields), "Evaluating", "clusters")
        evaluation = evaluate_clusters(systems, clusters, budget, metrics)
    else:
        pairs = chain.from_iterable(read_pairs(path, fields) for path in list_corpus_files(paths))
        evaluation = evaluate_pairs(
            systems, show_progress(pairs, "Evaluating", "documents"), budget, metrics
        )
    if as_json or output_format == "json":
        click.echo(json.dumps(evaluation.scores.dump()))
    else:
        click.echo(evaluation.scores.format_tables(output_format))
    if report_directory:
        names = ", ".join(Path(name).name for name in (*models, *prediction_files))
        corpus_names = ", ".join(path.name for path in paths)
        title = " ".join(
            [names or get_registry().get_default_model(), "on", corpus_names, *overrides]
        )
        write_report(report_directory / "report.html", title, evaluation)
        log.info(f"The report is {report_directory / 'report.html'}.")


def _load_systems(
    models: tuple[str, ...], prediction_files: tuple[str, ...], changes: dict[str, Any], device: str
) -> "Systems":
    """Return each system under the name that was typed, or a single model as "model"."""
    from aes_core.evaluation.predictions import PredictionFile
    from aes_core.inference.summarizer import Summarizer

    names = [*models, *prediction_files]
    if duplicates := [name for name in names if names.count(name) > 1]:
        raise InputError(f"{duplicates[0]} is given twice. Name each system once.")
    if len(models) <= 1 and not prediction_files:
        return {"model": Summarizer.load(models[0] if models else None, changes, device=device)}
    if changes and not models:
        raise InputError(f"{next(iter(changes))} changes a model, and no --model is given.")
    files = {name: PredictionFile(Path(name)) for name in prediction_files}
    return {name: Summarizer.load(name, changes, device=device) for name in models} | files
