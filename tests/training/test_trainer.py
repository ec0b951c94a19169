import json
import re
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest

from aes_core import InputError, Summarizer, run
from aes_core.data.corpus import find_corpus
from aes_core.evaluation.evaluate import evaluate_pairs
from aes_core.model.recipe import TrainingSettings
from aes_core.model.recipe_loading import load_recipe
from aes_core.training.checkpoint import TrainerState
from factories import ENCODERS, build_encoder_overrides

pytestmark = pytest.mark.usefixtures("project")


def read_weights(result):
    return (result.folder / "model" / "weights.safetensors").read_bytes()


@pytest.mark.parametrize("encoder", ENCODERS)
def test_each_architecture_learns_to_classify_pairs(encoder):
    settings = ["max_steps=200", "validate_every=50", "batch_size=16", "monitor=pair_accuracy"]
    result = run(
        "tiny.yaml",
        [*build_encoder_overrides(encoder), *(f"training.{setting}" for setting in settings)],
    )
    # One negative in six has the document's topic, so the maximum accuracy is about 0.92.
    assert result.metrics["validation"]["pair_accuracy"] > 0.8


def test_model_finds_the_key_sentence_without_labels(trained_run):
    systems = trained_run.metrics["systems"]
    assert systems["model"]["rouge1"] > systems["lead"]["rouge1"] + 10


@pytest.mark.parametrize("encoders", list(product(ENCODERS, repeat=2)), ids="-".join)
def test_any_sentence_encoder_trains_with_any_document_encoder(encoders):
    overrides = [*build_encoder_overrides(*encoders), "training.max_steps=2"]
    assert 0 < run("tiny.yaml", overrides).metrics["validation"]["loss"] < 10


def test_run_writes_its_scores_and_a_recipe_that_reproduces_it(aes, monkeypatch):
    result = aes("run", "tiny.yaml", "--output", "first")
    metrics = json.loads(Path("first/metrics.json").read_text())
    assert metrics["documents"] == 16
    for system, label in (("model", "model"), ("lead", "Lead-2")):
        system_scores = metrics["systems"][system]
        scores = [f"{system_scores[name]:.2f}" for name in ("rouge1", "rouge2", "rougeLsum")]
        assert re.search(r"[ ±\d.]* ".join([f"(?m)^{label}", *scores]), result.stdout)
    monkeypatch.chdir("first")
    assert read_weights(run("recipe.yaml")) == Path("model/weights.safetensors").read_bytes()
    assert (
        read_weights(run("recipe.yaml", ["seed=1"]))
        != Path("model/weights.safetensors").read_bytes()
    )


def test_early_stopping_keeps_the_best_weights():
    settings = ["max_steps=null", "patience=2", "validate_every=3"]
    result = run("tiny.yaml", [f"training.{setting}" for setting in settings])
    training = result.metrics["training"]
    assert training["stopped_by"] == "patience"
    assert training["steps"] - training["best_step"] == 6
    validation = find_corpus(load_recipe("tiny.yaml").data).validation
    scores = evaluate_pairs(Summarizer.load(result.folder), validation).scores.systems["model"]
    assert scores["rouge1"] == pytest.approx(result.metrics["validation"]["rouge1"])


def test_max_minutes_stops_training():
    result = run("tiny.yaml", ["training.max_steps=null", "training.max_minutes=1e-6"])
    assert result.metrics["training"].items() >= {"stopped_by": "max_minutes", "steps": 1}.items()


@pytest.mark.parametrize(
    ("schedule", "expected_factors"),
    [("constant", [0.25, 1, 1]), ("linear", [0.25, 0.85, 0.25]), ("noam", [0.25, 1, 0.5])],
)
def test_learning_rate_schedule(schedule, expected_factors):
    settings = TrainingSettings(schedule=schedule, learning_rate=1, warmup_steps=4, max_steps=20)
    factors = [TrainerState(step).get_learning_rate_factor(settings) for step in (0, 3, 15)]
    assert factors == pytest.approx(expected_factors)


def test_run_never_overwrites_a_directory():
    directory = run("tiny.yaml").folder
    assert run("tiny.yaml").folder != directory
    with pytest.raises(InputError, match="holds a run"):
        run("tiny.yaml", output=directory)
    with pytest.raises(InputError, match="is not empty"):
        run("tiny.yaml", output=".", resume=True)


def test_trains_and_summarizes_without_mlflow_gensim_and_ray():
    program = """
import sys
sys.modules.update(mlflow=None, gensim=None, ray=None)
from aes_core import Summarizer, run
print(Summarizer.load(run("tiny.yaml").folder).summarize("A pier."))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "A pier.\n"
