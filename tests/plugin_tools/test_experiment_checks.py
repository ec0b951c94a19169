"""Each check of a metric, an optimizer or a callback detects its own defect."""

import numpy as np
import pytest
import torch

from aes_core.plugin import Callback, Metric, Optimizer
from aes_core.plugin_tools.conformance import run_checks


class ValidMetric(Metric):
    name = "valid"
    direction = "maximize"

    def score(self, predictions):
        return [len(prediction.summary) for prediction in predictions]


class SingleValueMetric(ValidMetric):
    def score(self, predictions):
        return [np.mean(super().score(predictions))]


class BatchDependentMetric(ValidMetric):
    def score(self, predictions):
        return np.array(super().score(predictions)) / len(predictions)


class ReciprocalLengthMetric(ValidMetric):
    def score(self, predictions):
        return [1 / length for length in super().score(predictions)]


class UnsavedCountSGD(torch.optim.SGD):
    call_count = 0

    def step(self):
        self.call_count += 1
        if self.call_count > 1:
            super().step()


class UnsavedStateOptimizer(Optimizer):
    name = "unsaved_state"

    def create_optimizer(self, parameter_groups, weight_decay):
        return UnsavedCountSGD(parameter_groups)


class FixedRateSGD(torch.optim.SGD):
    def step(self):
        self.param_groups[0]["lr"] = 0.1
        super().step()


class FixedRateOptimizer(Optimizer):
    name = "fixed_rate"

    def create_optimizer(self, parameter_groups, weight_decay):
        return FixedRateSGD(parameter_groups)


class TextLoggingCallback(Callback):
    name = "text_logging"

    def on_train_end(self, context):
        context.log_metrics({"status": "finished"})


class UnsavedStateCallback(Callback):
    name = "unsaved_state"
    count = 0

    def on_step_end(self, context):
        self.count += 1
        if self.count == 5:
            context.request_stop()


class TensorStateCallback(Callback):
    name = "tensor_state"

    def get_state(self):
        return {"total": torch.zeros(1)}


@pytest.mark.parametrize(
    ("component", "check_name", "message"),
    [
        (SingleValueMetric, "values", "one finite number per summary"),
        (BatchDependentMetric, "alone and in a batch", "separate calls"),
        (ReciprocalLengthMetric, "empty summary", "ZeroDivisionError"),
        (FixedRateOptimizer, "updates", '"lr" was 0'),
        (UnsavedStateOptimizer, "resuming", "different weights"),
        (TextLoggingCallback, "hooks", "finished"),
        (UnsavedStateCallback, "resuming", "stops at another step"),
        (TensorStateCallback, "resuming", "not JSON serializable"),
    ],
)
def test_defect_fails_exactly_one_check(component, check_name, message):
    (failure,) = (result for result in run_checks(component, {}) if result.error)
    assert failure.name == check_name, failure
    assert message in failure.error
