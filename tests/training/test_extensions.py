import copy
from pathlib import Path

import pytest
import torch

from aes_core import InputError, Summarizer, register, run
from aes_core.errors import PluginError
from aes_core.model.recipe import TrainingSettings
from aes_core.plugin import Callback, Metric, Optimizer, Scorer
from aes_core.training.checkpoint import TrainerState
from aes_core.training.step import TrainingStep
from factories import (
    ARTICLE,
    build_encoder_overrides,
    build_host_batch,
    build_random_model,
    generate_rows,
)

pytestmark = pytest.mark.usefixtures("project")


class LengthMetric(Metric):
    name = "characters"
    direction = "minimize"

    def score(self, predictions):
        return [len(prediction.summary) for prediction in predictions]


class CountingSGD(torch.optim.Optimizer):
    """Its step size depends on state that is not a tensor."""

    def __init__(self, groups):
        super().__init__(groups, {"call_count": 0})

    @torch.no_grad()
    def step(self):
        for group in self.param_groups:
            group["call_count"] += 1
            for parameter in (p for p in group["params"] if p.grad is not None):
                count = self.state[parameter]["count"] = self.state[parameter].get("count", 0) + 1
                parameter.sub_(parameter.grad, alpha=group["lr"] / (count + group["call_count"]))


class CountingOptimizer(Optimizer):
    name = "counting"

    def create_optimizer(self, parameter_groups, weight_decay):
        return CountingSGD(parameter_groups)


class LongestScorer(Scorer):
    name = "longest"

    def score(self, signals):
        return torch.tensor([float(len(s.text)) for s in signals.batch.original_sentences])


def test_installed_metric_selects_the_best_weights():
    register(LengthMetric)
    result = run("tiny.yaml", {"training.monitor": "characters"})
    assert result.metrics["validation"]["characters"] > 10
    assert "direction: minimize" in (result.folder / "recipe.yaml").read_text()


def test_metric_needs_a_direction():
    with pytest.raises(PluginError, match="direction"):
        register(type("Undirected", (LengthMetric,), {"direction": "up"}))


def test_resuming_restores_optimizer_and_callback_state():
    final_counts, failing_steps = [], [13]

    class StepCounter(Callback):
        name = "step_counter"
        count = 0

        def on_step_end(self, context):
            self.count += 1
            if context.step in failing_steps:
                failing_steps.clear()
                raise OSError("simulated crash")

        def on_train_end(self, context):
            final_counts.append(self.count)

        def get_state(self):
            return {"count": self.count}

        def load_state(self, state):
            self.count = state["count"]

    register(StepCounter)
    register(CountingOptimizer)
    overrides = {
        "optimizer": "counting",
        "callbacks": ["step_counter"],
        "training.checkpoint_every": 5,
        "training.accumulation": 2,
        "training.monitor": "loss",
    }
    with pytest.raises(OSError, match="simulated"):
        run("tiny.yaml", overrides, output="resumed")
    resumed = run("tiny.yaml", overrides, output="resumed", resume=True)
    assert resumed.metrics["validation"] == run("tiny.yaml", overrides).metrics["validation"]
    assert final_counts == [20, 20]


def test_callback_stops_training():
    result = run("tiny.yaml", ["callbacks=[gradient_norm, {type: stop_at_margin, margin: -100}]"])
    assert result.metrics["training"]["steps"] == 10
    assert result.metrics["training"]["stopped_by"] == "callbacks"


def test_accumulation_averages_gradients():
    model = build_random_model(*build_encoder_overrides("cnn"), "optimizer=sgd")
    batches = [
        model.prepare_pairs(
            *(
                build_host_batch(model, [row[side] for row in generate_rows(4, seed)])
                for side in ("text", "summary")
            )
        )
        for seed in range(2)
    ]

    def compute_gradient(*step_batches):
        step = TrainingStep(copy.deepcopy(model), model.architecture)
        gradients = []
        step.gradient_hooks.append(lambda: gradients.append(step.model.embedder.table.grad.clone()))
        for batch in step_batches[:-1]:
            step.accumulate_gradients(batch)
        step.update_weights(step_batches[-1])
        return gradients[0]

    expected = (compute_gradient(batches[0]) + compute_gradient(batches[1])) / 2
    torch.testing.assert_close(compute_gradient(*batches), expected)


def test_cosine_schedule_decays_to_zero():
    settings = TrainingSettings(schedule="cosine", max_steps=30)
    factors = [TrainerState(step).get_learning_rate_factor(settings) for step in (0, 10, 15, 30)]
    assert factors == pytest.approx([1, 0.75, 0.5, 0])


def test_scorer_without_network_is_a_model():
    register(LongestScorer)
    Path("longest.yaml").write_text(
        "scorer: longest\nbudget: {sentences: 1}\ntracking: {enabled: false}\n"
        "data: {train: train.jsonl}\n"
    )
    result = run("longest.yaml")
    assert result.metrics["training"]["steps"] == 0
    for source in ("longest.yaml", result.folder):
        assert Summarizer.load(source).summarize(ARTICLE).text.startswith("Zoë Renée")


def test_untrained_recipe_is_not_a_model():
    with pytest.raises(InputError, match="has a network to train"):
        Summarizer.load("tiny.yaml")
