"""The conformance checks of metrics, optimizers and callbacks, which are not part of a model.

Each docstring is shown to the user as the usual fix for a failure.
"""

import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from aes_core.components.optimizers import AdamWOptimizer
from aes_core.errors import PluginError
from aes_core.evaluation.metrics import apply_metric
from aes_core.interfaces.experiment import Callback, Metric, Optimizer, Prediction, TrainingContext
from aes_core.interfaces.metadata import inspect_component
from aes_core.model.component_spec import ComponentSpec
from aes_core.model.recipe import Recipe, TrainingSettings
from aes_core.plugin_tools.harness import ComponentTestHarness, generate_texts
from aes_core.training.step import TrainingStep

_DOCUMENT = "The old ferry left at noon.\nRain fell on the pier.\nZoë watched the gulls."
_PREDICTIONS = [
    Prediction("The old ferry left at noon.", ["A ferry left in the rain."], _DOCUMENT),
    Prediction(_DOCUMENT, ["Zoë saw gulls.\nIt rained.", "The ferry is old."], _DOCUMENT),
    Prediction("Rain fell on the pier.", ["Rain fell on the pier."], _DOCUMENT),
]
_MINIMAL_PREDICTIONS = [
    Prediction("", ["A ferry left."], _DOCUMENT),
    Prediction("Pier", ["Pier"], "Pier"),
    Prediction("?", ["码头"], "?"),
]
_TEXTS = generate_texts([2, 3, 1], [5, 4, 6], [6, 4])
_STEP_COUNT, _CHECKPOINT_STEP = 6, 3


def check_metric_values(spec: ComponentSpec[Metric]) -> None:
    """Return a list with one finite number for each prediction, in their order."""
    apply_metric(spec.build_component(0), _PREDICTIONS)


def check_metric_independence(spec: ComponentSpec[Metric]) -> None:
    """Compute each value from its own prediction: no statistics of the list, no random numbers
    and no state between calls. Paired tests compare the values of single documents.
    """
    metric = spec.build_component(0)
    batched = apply_metric(metric, _PREDICTIONS)
    alone = np.concatenate([apply_metric(metric, [prediction]) for prediction in _PREDICTIONS])
    if not np.allclose(alone, batched, rtol=1e-4, atol=1e-4):
        raise PluginError(f"The values are {batched} in one call, and {alone} in separate calls.")


def check_metric_minimal_input(spec: ComponentSpec[Metric]) -> None:
    """A summary may be empty or have no word. Do not divide by its length."""
    apply_metric(spec.build_component(0), _MINIMAL_PREDICTIONS)


def check_optimizer_updates(spec: ComponentSpec[Optimizer]) -> None:
    """Pass parameter_groups to the torch optimizer. Its step must read each group's "lr", which
    the schedule changes, and skip parameters whose gradient is None.
    """
    session = _TrainingSession(spec)
    initial_weights = session.harness.model.copy_weights()
    groups = session.step.optimizer.param_groups
    learning_rates = [group["lr"] for group in groups]
    for group in groups:
        group["lr"] = 0.0
    session.run_steps(1)
    if not _are_weights_equal(initial_weights, session.harness.model.copy_weights()):
        raise PluginError('A step changed the weights although "lr" was 0.')
    for group, learning_rate in zip(groups, learning_rates, strict=True):
        group["lr"] = learning_rate
    session.run_steps(_STEP_COUNT)
    if not session.step.has_finite_weights():
        raise PluginError("There is NaN or infinity in the weights.")
    if _are_weights_equal(initial_weights, session.harness.model.copy_weights()):
        raise PluginError(f"{_STEP_COUNT} steps changed no weight.")


def check_callback_hooks(spec: ComponentSpec[Callback]) -> None:
    """A parameter's gradient may be None. Pass log_metrics a mapping from names to numbers."""
    session = _TrainingSession(spec)
    session.call_hook("on_train_start")
    session.run_steps(_STEP_COUNT)
    session.call_hook("on_train_end")


def check_resuming(spec: ComponentSpec[Any]) -> None:
    """Keep an optimizer's state in its `state` and `param_groups`, as tensors or JSON-serializable
    values. Return a callback's state from get_state, as JSON-serializable values, restore it in
    load_state, and do not reset it in on_train_start.
    """
    original, resumed = _TrainingSession(spec), _TrainingSession(spec)
    original.call_hook("on_train_start")
    original.run_steps(_CHECKPOINT_STEP)
    resumed.restore_state(original)
    resumed.call_hook("on_train_start")
    for session in (original, resumed):
        session.events.clear()
        session.run_steps(_STEP_COUNT - _CHECKPOINT_STEP)
    weights = [session.harness.model.copy_weights() for session in (original, resumed)]
    if not _are_weights_equal(*weights):
        raise PluginError("A resumed run ends with different weights.")
    if original.events != resumed.events:
        raise PluginError("A resumed run logs other metric names, or stops at another step.")


EXPERIMENT_CHECKS: dict[str, dict[str, Callable[[ComponentSpec[Any]], None]]] = {
    "metric": {
        "values": check_metric_values,
        "alone and in a batch": check_metric_independence,
        "empty summary": check_metric_minimal_input,
    },
    "optimizer": {"updates": check_optimizer_updates, "resuming": check_resuming},
    "callback": {"hooks": check_callback_hooks, "resuming": check_resuming},
}
"""The checks by kind and name. The others are skipped unless a kind's first check passes."""


class _TrainingSession:
    """Trains a small model with the optimizer or callback `spec`.

    Attributes:
        events: The step and name of each logged metric and stop request. Values are left out,
            because they may measure time.
    """

    def __init__(self, spec: ComponentSpec[Any]) -> None:
        (metadata,) = inspect_component(AdamWOptimizer)
        default_spec: ComponentSpec[Any] = ComponentSpec("", metadata, metadata.Config())
        is_callback = spec.metadata.kind == "callback"
        self.harness = ComponentTestHarness(spec)
        config: dict[str, Any] = {
            "optimizer": default_spec if is_callback else spec,
            "training": TrainingSettings(precision="float32", learning_rate=0.01),
        }
        self.step = TrainingStep(self.harness.model, Recipe.model_construct(**config))
        self.step.gradient_hooks.append(lambda: self.call_hook("on_gradients"))
        self.callbacks: list[Callback] = [spec.build_component(0)] if is_callback else []
        self.events: list[tuple[int, str]] = []
        self.step_count = 0

    def call_hook(self, method_name: str, *arguments: object) -> None:
        """Call the callback's method `method_name` with a context and `arguments`."""
        context = TrainingContext(
            self.harness.model,
            self.step.optimizer,
            self.step_count,
            self._record_metrics,
            lambda: self.events.append((self.step_count, "request_stop")),
        )
        for callback in self.callbacks:
            getattr(callback, method_name)(context, *arguments)

    def _record_metrics(self, metrics: Mapping[str, float]) -> None:
        for name, value in metrics.items():
            float(value)  # As the tracker does, this rejects other types.
            self.events.append((self.step_count, name))

    def run_steps(self, count: int) -> None:
        """Run `count` steps, each followed by a validation with synthetic ROUGE scores."""
        rouge_names = ("rouge1", "rouge2", "rougeLsum")
        for _ in range(count):
            torch.manual_seed(self.step_count)
            losses = self.step.update_weights(self.harness.prepare_pairs(_TEXTS))
            self.step_count += 1
            self.call_hook("on_step_end")
            metrics = {name: float(value) for name, value in losses.items()}
            metrics |= dict.fromkeys(rouge_names, 20.0 + self.step_count)
            metrics |= {f"lead_{name}": 25.0 for name in rouge_names}
            self.call_hook("on_validation", metrics)

    def restore_state(self, source: "_TrainingSession") -> None:
        """Copy from `source` what a checkpoint stores."""
        self.step_count = source.step_count
        self.harness.model.load_state_dict(source.harness.model.state_dict())
        tensors, values = source.step.get_optimizer_state()
        self.step.load_optimizer_state(
            {key: tensor.clone() for key, tensor in tensors.items()}, json.loads(json.dumps(values))
        )
        for callback, source_callback in zip(self.callbacks, source.callbacks, strict=True):
            callback.load_state(json.loads(json.dumps(source_callback.get_state())))


def _are_weights_equal(first: Mapping[str, Tensor], second: Mapping[str, Tensor]) -> bool:
    return all(torch.allclose(first[name], second[name], rtol=0, atol=1e-7) for name in first)
