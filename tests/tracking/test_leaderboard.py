"""What runs and sweeps record, and how `aes runs` and the leaderboard show it."""

import csv
import json
import shutil
from contextlib import chdir
from importlib import import_module
from pathlib import Path

import pytest
from mlflow import MlflowClient

from aes_core import Summarizer, run, sweep
from aes_core.experiments.sweep_state import TrialReport
from aes_core.tracking.leaderboard import build_view, publish_leaderboard
from aes_core.tracking.search import find_differing_settings, search_tracked_runs
from aes_core.tracking.store import create_client, get_store_uri
from aes_core.tracking.tracker import RunMetadata, open_tracker
from aes_core.training.plan import RunPlan
from aes_core.training.trainer import train_recipe
from factories import ARTICLE, write_project

RUN_NAME = "=wide_1.5 & 50%"
SWEEP = """
description: On CNN/DailyMail
recipe: tiny.yaml
set: {tracking: {enabled: true, name: rates}, training.max_steps: 4500, description: CNN/DailyMail}
trials: 2
metric: loss
space: {training.learning_rate: [1.0e-6, 0.01]}
"""


def run_trials_without_ray(state, address):
    while started_trial := state.start_trial():
        trial, recipe = started_trial
        plan = RunPlan(recipe, state.plan.options)
        checkpoint_path = state.directory.get_trial_checkpoint_path(trial)
        result = train_recipe(plan, checkpoint_path, state.ensure_tracker(trial))
        state.record_trial_result(trial, TrialReport(result.state, [], is_final=True))
        state.end_trial(trial, "finished")


@pytest.fixture(scope="module")
def store_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("corpus", numbered=False)
    write_project(directory)
    (directory / "sweep.yaml").write_text(SWEEP)
    with chdir(directory), pytest.MonkeyPatch.context() as patch:
        overrides = {"tracking.enabled": True, "tracking.name": RUN_NAME}
        run("tiny.yaml", overrides | {"sentence_encoder.dim": 32})
        module = import_module("aes_core.experiments.sweep")
        patch.setattr(module, "run_remaining_trials", run_trials_without_ray)
        sweep("sweep.yaml", ["training.max_steps=4"], sample=True)
    return directory


@pytest.fixture
def client(store_directory, monkeypatch):
    monkeypatch.chdir(store_directory)
    return create_client(get_store_uri())


@pytest.fixture
def runs_by_name(client):
    return {run.info.run_name: run for run in search_tracked_runs(client)}


def get_dataset_names(tracked_run):
    return {entry.tags[0].value: entry.dataset.name for entry in tracked_run.inputs.dataset_inputs}


def test_run_records_its_splits(runs_by_name):
    assert get_dataset_names(runs_by_name[RUN_NAME]) == {
        "training": "corpus/train.jsonl",
        "validation": "corpus/validation.jsonl",
        "testing": "corpus/test.jsonl",
    }


def test_sweep_parent_has_the_parameters_of_its_best_trial(runs_by_name):
    parent = runs_by_name["rates"]
    best_trial = runs_by_name[parent.data.tags["aes.best_trial"]]
    assert best_trial.data.tags["aes.rank"] == "1"
    assert best_trial.data.params.items() <= parent.data.params.items()
    assert best_trial.info.run_name in parent.data.tags["mlflow.note.content"]


def test_sample_sweep_describes_what_ran(runs_by_name):
    del runs_by_name[RUN_NAME]
    for tracked_run in runs_by_name.values():
        assert tracked_run.data.params["training.max_steps"] == "4"
        assert get_dataset_names(tracked_run)["training"] == "sample/train.jsonl"
        assert "DailyMail" not in str(tracked_run.data.params)
    assert "sweep.set" not in runs_by_name["rates"].data.params


def test_run_and_best_trial_are_listed_under_models(client, runs_by_name):
    models = {model.name: model for model in client.search_logged_models(["1"])}
    best_trial_name = runs_by_name["rates"].data.tags["aes.best_trial"].replace(".", "_")
    assert models.keys() == {"=wide_1_5 & 50_", f"rates {best_trial_name}"}
    model, tracked_run = models["=wide_1_5 & 50_"], runs_by_name[RUN_NAME]
    assert model.status == "READY"
    scores = {metric.key: metric.value for metric in model.metrics}
    assert scores["test/rouge1"] == tracked_run.data.metrics["test/rouge1"]
    assert len(client.get_metric_history(tracked_run.info.run_id, "test/rouge1")) == 1
    assert Summarizer.load(model.model_uri).summarize(ARTICLE).sentences


def test_queued_model_is_synced_once(store_directory, aes, monkeypatch):
    def raise_connection_error(*args):
        raise ConnectionError("unavailable")

    directory = Path(shutil.copytree(next(store_directory.glob("runs/tiny-*")), "run"))
    tracker = open_tracker("aes")
    with monkeypatch.context() as patch:
        patch.setattr(MlflowClient, "finalize_logged_model", raise_connection_error)
        with tracker.track_run(directory, RunMetadata("key", "name", {"seed": "0"}, {})):
            tracker.log_parameters({"seed": "1", "added": "2"})
            tracker.publish_model(directory / "model")
    assert aes("sync", directory).exit_code == 0
    client = create_client(get_store_uri())
    (model,) = client.search_logged_models(["1"])
    assert model.status == "READY"
    assert model.params == {"seed": "0", "added": "2"}


def test_table_marks_the_best_trial_and_shows_differing_settings(client, aes):
    header, _, *rows = aes("runs").stdout.splitlines()
    assert "sentence_encoder.dim" in header
    assert "document_encoder" not in header
    assert ["(best)" in row for row in rows] == [False, False, True, False]


def test_csv_and_json_agree(client, aes):
    rows = list(csv.DictReader(aes("runs", "--format", "csv").stdout.splitlines()))
    records = json.loads(aes("runs", "--format", "json").stdout)
    assert [row["sweep"] for row in rows] == ["", "", "rates", "rates"]
    assert rows[0]["run"] == f"'{RUN_NAME}"
    for row, record in zip(rows, records, strict=True):
        assert row["id"] == record["id"]
        assert row["validation loss"] == f"{record['metrics']['best/loss']:.2f}"
        assert row["training.learning_rate"] == record["settings"]["training.learning_rate"]


@pytest.mark.parametrize(
    ("style", "expected"), [("latex", r"=wide\_1.5 \& 50\%"), ("markdown", r"| =wide_1.5 \& 50%")]
)
def test_exported_names_stay_text(client, aes, style, expected):
    assert expected in aes("runs", "--format", style).stdout


def test_leaderboard_is_ordered_by_the_newest_sweeps_metric(client):
    assert publish_leaderboard(get_store_uri()).startswith("#/experiments/1/runs?viewState")
    view = json.loads(client.get_experiment("1").tags["mlflow.sharedViewState.aes-leaderboard"])
    assert (view["orderByKey"], view["orderByAsc"]) == ("metrics.`best/loss`", True)
    assert view["compareRunCharts"][0]["metricKey"] == "validation/loss"
    assert "params.`sentence_encoder.dim`" in view["selectedColumns"]


def test_leaderboard_of_single_runs_is_ordered_by_rouge(runs_by_name):
    view = build_view([runs_by_name[RUN_NAME]])
    assert (view["orderByKey"], view["orderByAsc"]) == ("metrics.`best/rouge1`", False)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({"seed": "0"}, {"seed": "0", "key_of_a_later_release": "1"}, []),
        ({"tracking.name": "a", "data.terms": "a"}, {"tracking.name": "b", "data.terms": "b"}, []),
        ({"x.type": "cnn", "x.dim": "8"}, {"x.type": "blstm", "x.dim": "9"}, ["x.type"]),
        ({"x.type": "cnn", "x.dim": "8"}, {"x.type": "cnn", "x.dim": "9"}, ["x.dim"]),
        ({"a": "1"}, {"a": "2", "features.0.type": "shape"}, ["features.0.type", "a"]),
    ],
)
def test_find_differing_settings(first, second, expected):
    recipes = [parameters | {"scorer.type": "lead"} for parameters in (first, second)]
    unfinished_sweep = {"sweep.trials": "2"}
    assert find_differing_settings([*recipes, unfinished_sweep]) == expected
