"""The landing page of MLflow's UI: a saved view of an experiment's runs, best first."""

import json
from typing import TYPE_CHECKING, Any

from aes_core.console import log
from aes_core.errors import AesError
from aes_core.tracking.listing import METRIC_TITLES
from aes_core.tracking.search import find_differing_settings, search_tracked_runs
from aes_core.tracking.store import create_client, mlflow_context
from aes_core.tracking.tracker import BEST_TRIAL_TAG, PARENT_TAG, sanitize_key

if TYPE_CHECKING:
    from mlflow.entities import Run

_VIEW_KEY = "aes-leaderboard"
_CURVE_NAMES = ("rouge1", "rouge2", "rougeLsum", "loss")
# This keeps the view within the 5,000 characters of an experiment tag.
_MAX_SETTING_COLUMNS = 10
_NAME_COLUMN = "attributes.`Run Name`"
_DATASET_COLUMN = "attributes.`Dataset`"
_NAME_COLUMN_WIDTH = 260


def publish_leaderboard(store_uri: str) -> str:
    """Save the leaderboard of the newest run's experiment, and return its URL fragment.

    If the store at `store_uri` has no run, or cannot be read or written, the fragment is that of
    the list of experiments.
    """
    try:
        with mlflow_context("Cannot save the leaderboard in MLflow"):
            client = create_client(store_uri)
            if runs := search_tracked_runs(client):
                experiment_id = runs[-1].info.experiment_id
                view = build_view([run for run in runs if run.info.experiment_id == experiment_id])
                tag = f"mlflow.sharedViewState.{_VIEW_KEY}"
                client.set_experiment_tag(experiment_id, tag, json.dumps(view))
                query = f"viewStateShareKey={_VIEW_KEY}&workflowType=machine_learning"
                return f"#/experiments/{experiment_id}/runs?{query}"
    except AesError as error:
        log.warning(error)
    return "#/experiments?workflowType=machine_learning"


def build_view(runs: list["Run"]) -> dict[str, Any]:
    """Return the UI's view state for `runs`, which are in one experiment, oldest first.

    The order is by validation ROUGE-1 or, if the newest run is a sweep, by that sweep's metric.
    In an order by metric, the UI shows trials as rows of their own.
    """
    newest_run = next((run for run in reversed(runs) if PARENT_TAG not in run.data.tags), runs[-1])
    metric = sanitize_key(newest_run.data.params.get("sweep.metric", "rouge1"))
    logged_keys = {key for run in runs for key in run.data.metrics}
    score_keys = dict.fromkeys([f"best/{metric}", *METRIC_TITLES])
    score_columns = [f"metrics.`{key}`" for key in score_keys]
    setting_keys = find_differing_settings([run.data.params for run in runs])
    columns = [
        *score_columns,
        *(f"params.`{key}`" for key in setting_keys[:_MAX_SETTING_COLUMNS]),
    ]
    if any(BEST_TRIAL_TAG in run.data.tags for run in runs):
        columns.append(f"tags.`{BEST_TRIAL_TAG}`")
    columns.append(_DATASET_COLUMN)
    curve_keys = [f"validation/{name}" for name in dict.fromkeys([metric, *_CURVE_NAMES])]
    return {
        "selectedColumns": columns,
        "columnOrder": [_NAME_COLUMN, *columns],
        "columnWidths": {_NAME_COLUMN: _NAME_COLUMN_WIDTH}
        | {column: _get_column_width(column) for column in columns if column != _DATASET_COLUMN},
        "orderByKey": score_columns[0],
        "orderByAsc": newest_run.data.params.get("sweep.direction") == "minimize",
        # The UI appends a chart for every other metric.
        "compareRunCharts": [_build_chart(key) for key in curve_keys if key in logged_keys],
        "compareRunSections": [
            {"uuid": name, "name": name, "display": True, "isReordered": True}
            for name in ("validation", "train", "best", "test")
        ],
        "isAccordionReordered": True,
    }


def _get_column_width(column: str) -> int:
    """Return the pixels that the title of `column` needs."""
    return 30 + 7 * len(column.split("`")[1])


def _build_chart(metric_key: str) -> dict[str, Any]:
    return {
        "uuid": metric_key,
        "type": "LINE",
        "metricKey": metric_key,
        "metricSectionId": "validation",
        "xAxisKey": "step",
        "scaleType": "linear",
        "lineSmoothness": 0,
        "runsCountToCompare": 10,
        "xAxisScaleType": "linear",
        "yAxisKey": "metric",
        "yAxisExpressions": [],
        "range": {},
    }
