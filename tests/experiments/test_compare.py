"""Comparisons. The tutorial runs on Ray; the other tests train their trials in this process."""

import csv
import json
import re
import shlex
from importlib import import_module
from io import StringIO
from pathlib import Path

import numpy as np
import pytest
from mlflow import MlflowClient

from aes_core import InputError, compare, run
from aes_core.experiments.sweep_state import TrialReport
from aes_core.interfaces.registry import Registry
from aes_core.tracking.tracker import Tracker
from aes_core.training.plan import RunPlan
from aes_core.training.trainer import train_recipe
from factories import ROOT, generate_rows, write_jsonl

SHORT_RUN = ["training.max_steps=2", "training.validation_documents=4"]


class LocalTrialRunner:
    """Replaces Ray Tune. `outcomes` makes a trial fail or be interrupted, once, by its number."""

    def __init__(self):
        self.started_numbers, self.outcomes = [], {}

    def __call__(self, state, address):
        while started := state.start_trial():
            trial, recipe = started
            outcome = self.outcomes.pop(trial.number, "finished")
            if outcome == "interrupted":
                raise KeyboardInterrupt
            self.started_numbers.append(trial.number)
            if outcome == "finished":
                path = state.directory.get_trial_checkpoint_path(trial)
                result = train_recipe(RunPlan(recipe, state.plan.options), path, Tracker())
                state.record_trial_result(trial, TrialReport(result.state, [], is_final=True))
            state.end_trial(trial, outcome, "test failure" if outcome == "failed" else "")


@pytest.fixture
def runner(project, monkeypatch):
    runner = LocalTrialRunner()
    monkeypatch.setattr(import_module(compare.__module__), "run_remaining_trials", runner)
    monkeypatch.setattr("aes_core.experiments.run.write_report", lambda *_: None)
    Path("weightless.yaml").write_text(
        "scorer: textrank\nbudget: {sentences: 2}\ntracking: {enabled: false}\n"
        "data: {train: train.jsonl, validation: validation.jsonl, test: test.jsonl}"
    )
    return runner


def test_table_has_the_statistics_of_separate_runs(runner):
    overrides = [*SHORT_RUN, "training.monitor=loss", "metrics=[redundancy]"]
    result = compare(["tiny.yaml"], overrides, seeds=2)
    runs = [run("tiny.yaml", [*overrides, f"seed={seed}"]).metrics for seed in range(2)]
    scores = [metrics["systems"]["model"]["rouge1"] for metrics in runs]
    assert scores[0] != scores[1]
    assert f"{np.mean(scores):.2f} ± {np.std(scores, ddof=1):.2f}" in result.format_table()
    assert f"{runs[0]['training']['parameters']:,}" in result.format_table()
    assert result.metrics["baselines"]["Lead-2"] == pytest.approx(runs[0]["systems"]["lead"])


def test_recipe_without_a_network_runs_once_and_equals_its_installed_model(runner):
    metrics = compare(["weightless.yaml", "textrank"], seeds=3).metrics
    assert not runner.started_numbers
    assert len(metrics["recipes"]["weightless"]["runs"]) == 1
    assert list(metrics["baselines"]) == ["lexrank", "textrank", "Lead-2"]
    assert metrics["recipes"]["weightless"]["mean"] == pytest.approx(
        metrics["baselines"]["textrank"]
    )


def test_comparison_as_a_model_suggests_one_of_its_runs(runner, aes):
    compare(["weightless.yaml"], output="out")
    result = aes("summarize", "test.jsonl", "--model", "out")
    assert "such as out/1-weightless-seed0" in result.stderr


def test_baselines_have_a_row_for_each_budget(runner):
    Path("short.yaml").write_text("extends: weightless.yaml\nbudget: {sentences: 1}")
    assert list(compare(["weightless.yaml", "short.yaml"]).metrics["baselines"]) == [
        "lexrank, as long as Lead-2",
        "Lead-2",
        "lexrank, as long as Lead-1",
        "Lead-1",
    ]


def test_lead_alone_matches_a_run_on_a_mixture_with_a_free_budget(runner, monkeypatch):
    monkeypatch.setattr(Registry, "list_baseline_models", lambda _: [])
    rows = generate_rows(60, seed=7)
    write_jsonl("copied.jsonl", (row | {"summary": row["text"].partition(".")[0]} for row in rows))
    result = compare(["weightless.yaml"], ["budget={}", "data.train=[train.jsonl, copied.jsonl]"])
    expected = json.loads((result.directory / "1-weightless-seed0/metrics.json").read_bytes())
    assert result.metrics["baselines"] == {
        expected["lead"]: pytest.approx(expected["systems"]["lead"])
    }


def test_resume_repeats_only_interrupted_and_failed_runs(runner, aes):
    runner.outcomes = {2: "interrupted", 3: "failed"}
    arguments = ["compare", "tiny.yaml", *SHORT_RUN, "--resume", "--format=csv"]
    assert "Aborted" in aes(*arguments).stderr
    result = aes(*arguments)
    assert result.exit_code == 1
    assert "3-tiny-seed2: test failure" in result.stderr
    assert next(csv.DictReader(StringIO(result.stdout)))["seeds"] == "2"
    result = aes(*arguments)
    assert next(csv.DictReader(StringIO(result.stdout)))["seeds"] == "3"
    assert aes(*arguments).stdout == result.stdout
    assert runner.started_numbers == [1, 2, 3, 3]


def test_resume_rejects_a_change_to_any_recipe(runner):
    Path("other.yaml").write_text("extends: weightless.yaml")
    compare(["weightless.yaml", "other.yaml"], output="results")
    Path("other.yaml").write_text("extends: weightless.yaml\nscorer: lexrank")
    with pytest.raises(InputError, match="was textrank and is now lexrank"):
        compare(["weightless.yaml", "other.yaml"], output="results", resume=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("tiny.yaml other.yaml", "other on other pairs"),
        ("tiny.yaml tiny.yaml", "given twice"),
        ("tiny.yaml absent", "neither a file nor an installed recipe"),
        ("tiny.yaml --seeds 0", "seeds"),
        ("lexrank seed=1", "Name a recipe"),
    ],
)
def test_invalid_comparison_exits_2_and_creates_no_directory(runner, aes, arguments, message):
    Path("other.yaml").write_text("extends: tiny.yaml\ndata: {test: validation.jsonl}")
    result = aes("compare", *arguments.split())
    assert result.exit_code == 2
    assert message in result.stderr
    assert not Path("runs").exists()


def test_tutorial_ends_with_a_three_seed_table(loopback_namespace, aes):
    """Run its commands in order, with one training step."""
    with Path("pairs.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["text", "summary"], *map(dict.values, generate_rows(4))])
    tutorial = (ROOT / "docs/tutorial-comparing.md").read_text(encoding="utf-8")
    outputs = []
    for language, block in re.findall(r"(?ms)^```(\w+)\n(.*?)^```", tutorial):
        if language != "sh":
            Path("centroid.py" if language == "python" else "centroid.yaml").write_text(block)
            continue
        for _, *arguments in map(shlex.split, block.splitlines()):
            if arguments[0] == "compare":
                arguments += [*SHORT_RUN, "training.max_steps=1", "training.batch_size=2"]
                arguments += ["concurrent=1", "embedder={type: scratch, dim: 16}"]
            result = aes(*arguments)
            assert result.exit_code == 0, result.output
            outputs.append(result.stdout)
    *_, latex_table, csv_table, paired_tests = outputs
    names = ["centroid", "shte_cnndm", "summarunner_cnndm", "lexrank", "Lead-3"]
    assert [row["system"] for row in csv.DictReader(StringIO(csv_table))] == names
    assert len(re.findall(r"(?m)^.*\\pm.*&\s+3 &.* s &", latex_table)) == 3
    assert "results/1-centroid-seed0 - results/4-shte_cnndm-seed0" in paired_tests
    client = MlflowClient(f"sqlite:///{Path.cwd()}/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("aes").experiment_id])
    assert sum("test/rouge1" in tracked_run.data.metrics for tracked_run in runs) == 9
