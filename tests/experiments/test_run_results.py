"""The predictions, test scores and model card that a run saves."""

import json
from pathlib import Path
from statistics import fmean

import pytest

from aes_core import run
from factories import write_jsonl


def test_per_document_scores_average_to_the_test_scores(trained_run):
    lines = (trained_run.folder / "predictions.jsonl").read_text().splitlines()
    for system, means in trained_run.metrics["systems"].items():
        actual = fmean(json.loads(line)["scores"][system]["rouge2"] for line in lines)
        assert actual == pytest.approx(means["rouge2"])


def test_saved_predictions_reproduce_the_test_scores(aes, trained_run):
    corpus, path = (
        trained_run.folder.parent / "test.jsonl",
        trained_run.folder / "predictions.jsonl",
    )
    metrics = json.loads(aes("evaluate", corpus, "--predictions", path, "--json").stdout)
    assert metrics["systems"][str(path)] == trained_run.metrics["systems"]["model"]


def test_fine_tuning_reports_the_starting_model_and_the_metrics(aes, project, trained_run):
    overrides = [f"start_from={trained_run.folder}", "training.max_steps=1", "metrics=[redundancy]"]
    output = aes("run", "tiny.yaml", *overrides, "--output", "tuned").stdout
    systems = json.loads(Path("tuned/metrics.json").read_bytes())["systems"]
    assert systems["start_from"].pop("redundancy") >= 0
    assert systems["start_from"] == pytest.approx(trained_run.metrics["systems"]["model"])
    for text in (output, Path("tuned/model/README.md").read_text(encoding="utf-8")):
        assert "model - starting model" in text
        assert "redundancy" in text


def test_model_card_names_the_languages(project):
    texts = [
        "Die Stadt will den alten Hafen schließen. Das ist für die Fischer nicht gut.",
        "The town is going to close the old harbour. That is not good for the fishermen.",
    ]
    rows = [{"text": f"{texts[index > 3]} {index}", "summary": "Hafen."} for index in range(6)]
    write_jsonl("validation.jsonl", rows)
    result = run("tiny.yaml", ["training.max_steps=1"])
    assert "| de, en " in (result.folder / "model/README.md").read_text(encoding="utf-8")
