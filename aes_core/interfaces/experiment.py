"""The base classes of the components that control and measure training. A model saves none.

They have no input, so their `input_dim` is 0.
"""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import nn

from aes_core.interfaces.components import Component
from aes_core.settings import Direction


@dataclass(frozen=True)
class Prediction:
    """A system's `summary` of `document`, with its `references`. Each has a sentence per line."""

    summary: str
    references: Sequence[str]
    document: str


class Metric(Component):
    """Measures summaries. Its name is valid in `training.monitor`, in sweeps and in tables.

    Attributes:
        direction: The direction in which it improves.
    """

    direction: ClassVar[Direction]

    @abstractmethod
    def score(self, predictions: Sequence[Prediction]) -> Sequence[float]:
        """Return one finite value for each of `predictions`. A summary may be empty."""


class Optimizer(Component):
    """Creates the torch optimizer. Checkpoints keep its tensors and its JSON-serializable state."""

    @abstractmethod
    def create_optimizer(
        self, parameter_groups: list[dict[str, Any]], weight_decay: float
    ) -> torch.optim.Optimizer:
        """Return an optimizer of `parameter_groups`, which have "lr", with `weight_decay`."""


@dataclass(frozen=True)
class TrainingContext:
    """What a callback may use.

    Attributes:
        model: The network, on its device.
        optimizer: Its optimizer.
        step: The number of completed steps.
        log_metrics: Sends values by name to the tracker, at this step.
        request_stop: Ends training after this step, with a last validation.
        rank: With `training.workers` above 1, every worker runs the callbacks, and this is its
            index. `log_metrics` and `request_stop` take effect on rank 0 only.
    """

    model: nn.Module
    optimizer: torch.optim.Optimizer
    step: int
    log_metrics: Callable[[Mapping[str, float]], None]
    request_stop: Callable[[], None]
    rank: int = 0


class Callback(Component):
    """Observes or changes training. Every method is optional."""

    def on_train_start(self, context: TrainingContext) -> None:
        """Called with `context` before the first step, also of a resumed run."""

    def on_gradients(self, context: TrainingContext) -> None:
        """Called with `context` when a step's gradients are complete, before they are clipped."""

    def on_step_end(self, context: TrainingContext) -> None:
        """Called with `context` after the weights are updated."""

    def on_validation(self, context: TrainingContext, metrics: Mapping[str, float]) -> None:
        """Called with `context` and the `metrics` of each validation."""

    def on_train_end(self, context: TrainingContext) -> None:
        """Called with `context` after the last step, unless the run was interrupted."""

    def get_state(self) -> dict[str, Any]:
        """Return JSON-serializable values for the checkpoint."""
        return {}

    def load_state(self, state: dict[str, Any]) -> None:
        """Restore `state`, a result of `get_state`, when a run resumes."""
