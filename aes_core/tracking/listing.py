"""The tracked runs as a table or as JSON."""

import json
import math
from collections import defaultdict
from typing import TYPE_CHECKING, Any, Literal

from aes_core.console import log
from aes_core.tables import TableStyle, format_table
from aes_core.tracking.search import find_differing_settings, search_tracked_runs
from aes_core.tracking.store import create_client, get_store_uri, mlflow_context
from aes_core.tracking.tracker import (
    PARENT_TAG,
    RANK_TAG,
    RECIPE_TAG,
    SCORE_PREFIXES,
    sanitize_key,
)

if TYPE_CHECKING:
    from mlflow.entities import Run

METRIC_TITLES = {
    "best/rouge1": "validation R-1",
    "best/lead_rouge1": "validation Lead",
    "test/rouge1": "test R-1",
    "test/lead_rouge1": "test Lead",
}
_MAX_TERMINAL_SETTINGS = 5
_MAX_TERMINAL_CELL_LENGTH = 40


def format_runs(run_count: int, style: TableStyle | Literal["json"] = "table") -> str:
    """Return the newest runs and sweeps, oldest first, with the settings in which they differ.

    Args:
        run_count: The maximum number of runs and sweeps. A sweep's trials follow it, best first.
        style: "json", or a style of `format_table`.

    Raises:
        AesError: The store does not exist or cannot be read.
    """
    runs = _read_newest_runs(run_count)
    if style == "table":
        return _format_terminal_table(runs)
    keys = find_differing_settings([run.data.params for run in runs])
    if style == "json":
        return json.dumps([_build_record(run, keys) for run in runs], indent=2)
    names_by_id = {run.info.run_id: run.info.run_name for run in runs}
    titles = _get_metric_titles(runs)
    rows = [["run", "sweep", "recipe", "status", *titles.values(), *keys, "id"]]
    for run in runs:
        sweep_name = names_by_id.get(run.data.tags.get(PARENT_TAG), "")
        recipe = run.data.tags.get(RECIPE_TAG, "")
        rows.append([run.info.run_name, sweep_name, recipe, *_format_cells(run, titles, keys)])
    return format_table(rows, style)


def _read_newest_runs(run_count: int) -> list["Run"]:
    runs_by_parent = defaultdict(list)
    with mlflow_context("Cannot read the MLflow store"):
        for run in search_tracked_runs(create_client(get_store_uri())):
            runs_by_parent[run.data.tags.get(PARENT_TAG)].append(run)
    runs = []
    for run in runs_by_parent[None][-run_count:]:
        trials = runs_by_parent[run.info.run_id]
        runs += [run, *sorted(trials, key=lambda trial: _get_rank(trial) or math.inf)]
    return runs


def _format_terminal_table(runs: list["Run"]) -> str:
    """Trials add no columns, because their names already contain the swept values."""
    keys = find_differing_settings(
        [run.data.params for run in runs if PARENT_TAG not in run.data.tags]
    )
    if omitted_count := len(keys[_MAX_TERMINAL_SETTINGS:]):
        log.info(f"{omitted_count} more settings differ. Any other --format includes them.")
    keys, titles = keys[:_MAX_TERMINAL_SETTINGS], _get_metric_titles(runs)
    short_titles = ["Lead" if title.endswith(" Lead") else title for title in titles.values()]
    rows = [["run", "recipe", "status", *short_titles, *keys, "id"]]
    for run in runs:
        if PARENT_TAG in run.data.tags:
            labels = [f"└ {run.info.run_name}", ""]
        else:
            labels = [run.info.run_name, run.data.tags.get(RECIPE_TAG, "")]
        rows.append([*labels, *map(_truncate_cell, _format_cells(run, titles, keys))])
    return format_table(rows)


def _truncate_cell(text: str) -> str:
    """Keep both ends of a long `text`, since paths and lists may differ at either."""
    half = _MAX_TERMINAL_CELL_LENGTH // 2
    return text if len(text) <= 2 * half else f"{text[: half - 1]}…{text[-half:]}"


def _get_metric_titles(runs: list["Run"]) -> dict[str, str]:
    """Return the column title by metric key, including each metric that a sweep ranks by."""
    names = filter(None, (run.data.params.get("sweep.metric") for run in runs))
    titles = dict(METRIC_TITLES)
    for name in names:
        titles.setdefault(sanitize_key(f"best/{name}"), f"validation {name}")
    return titles


def _format_cells(run: "Run", metric_titles: dict[str, str], setting_keys: list[str]) -> list[str]:
    metrics = run.data.metrics
    return [
        _get_status(run) + (" (best)" if _get_rank(run) == 1 else ""),
        *(f"{metrics[key]:.2f}" if key in metrics else "" for key in metric_titles),
        *(run.data.params.get(key, "") for key in setting_keys),
        run.info.run_id,
    ]


def _build_record(run: "Run", setting_keys: list[str]) -> dict[str, Any]:
    return {
        "id": run.info.run_id,
        "name": run.info.run_name,
        "parent_id": run.data.tags.get(PARENT_TAG),
        "rank": _get_rank(run),
        "recipe": run.data.tags.get(RECIPE_TAG),
        "status": _get_status(run),
        "metrics": {
            key: value if math.isfinite(value) else None
            for key, value in sorted(run.data.metrics.items())
            if key.startswith(SCORE_PREFIXES)
        },
        "settings": {key: run.data.params.get(key) for key in setting_keys},
    }


def _get_status(run: "Run") -> str:
    return str(run.data.tags.get("aes.outcome", run.info.status.lower()))


def _get_rank(trial: "Run") -> int | None:
    return int(rank) if (rank := trial.data.tags.get(RANK_TAG)) else None
