"""Each architecture reproduces the losses and the test score in `fixtures/regression.json`.

A change that is meant to alter them updates that file, and says so in the changelog.
"""

import json

import pytest

from aes_core import run
from aes_core.training.step import TrainingStep
from factories import FIXTURES

EXPECTED_BY_RECIPE = json.loads((FIXTURES / "regression.json").read_bytes())
OVERRIDES = [
    "training.device=cpu",
    "training.precision=float32",
    "training.max_steps=4",
    "training.max_minutes=null",
    "training.warmup_steps=2",
    "training.batch_size=4",
    "tracking.enabled=false",
]


@pytest.fixture
def step_losses(monkeypatch):
    """Receives the loss of every step. A run itself logs only means over several steps."""
    losses = []
    update_weights = TrainingStep.update_weights

    def record_loss(*arguments, **options):
        metrics = update_weights(*arguments, **options)
        losses.append(metrics["loss"].item())
        return metrics

    monkeypatch.setattr(TrainingStep, "update_weights", record_loss)
    return losses


@pytest.mark.parametrize("recipe", EXPECTED_BY_RECIPE)
def test_sample_run_matches_recorded_results(recipe, step_losses):
    expected = EXPECTED_BY_RECIPE[recipe]
    metrics = run(recipe, OVERRIDES, sample=True).metrics
    # A looser tolerance would miss SHA-NN's first update, which changes its loss by 3e-4.
    assert step_losses == pytest.approx(expected["losses"], rel=1e-4)
    assert metrics["systems"]["model"]["rouge1"] == pytest.approx(expected["test_rouge1"], abs=0.01)
