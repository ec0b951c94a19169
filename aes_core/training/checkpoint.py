"""The state of a training run, and its checkpoint: one safetensors file that resumes it exactly."""

import json
import math
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from aes_core.errors import InputError
from aes_core.model.migrations import CURRENT_FORMAT, require_supported_format
from aes_core.model.recipe import TrainingSettings
from aes_core.storage import write_atomically

_TENSOR_SECTIONS = ("weights", "best_weights", "optimizer", "random")


@dataclass
class TrainerState:
    """The progress of a run. Checkpoints store these field names.

    Attributes:
        step: The number of completed steps.
        seconds: The time in the training loop, including validation.
        passes: The number of epochs.
        validated_step: The step of the latest validation.
        best_step: The step of the best validation.
        best: The metrics of the best validation.
        is_stop_requested: Whether a callback has ended training.
    """

    step: int = 0
    seconds: float = 0.0
    passes: float = 0.0
    validated_step: int = 0
    best_step: int = 0
    best: dict[str, float] = field(default_factory=dict)
    is_stop_requested: bool = False

    def get_budget_fractions(self, settings: TrainingSettings) -> dict[str, float]:
        """Return the used fraction of each limit in `settings`, by its key."""
        used = {"max_steps": self.step, "max_passes": self.passes, "max_minutes": self.seconds / 60}
        return {key: value / (getattr(settings, key) or math.inf) for key, value in used.items()}

    def get_learning_rate_factor(self, settings: TrainingSettings) -> float:
        """Return the next step's fraction of the peak learning rate, by `settings`."""
        warmup_factor = (self.step + 1) / max(settings.warmup_steps, 1)
        remaining = 1 - max(self.get_budget_fractions(settings).values())
        decay_factors = {
            "constant": 1.0,
            "linear": remaining,
            "cosine": (1 - math.cos(math.pi * remaining)) / 2,
            "noam": warmup_factor**-0.5,
        }
        return min(warmup_factor, decay_factors[settings.schedule])

    def get_stop_reason(self, settings: TrainingSettings) -> str | None:
        """Return the key of `settings` that ends training at this step, or None."""
        if self.is_stop_requested:
            return "callbacks"
        for key, fraction in self.get_budget_fractions(settings).items():
            if fraction >= 1:
                return key
        steps_since_best = self.validated_step - self.best_step
        return (
            "patience" if steps_since_best >= settings.patience * settings.validate_every else None
        )

    def record_validation(self, metrics: dict[str, float], settings: TrainingSettings) -> bool:
        """Record `metrics`, and return whether they are the best so far by `settings.monitor`."""
        self.validated_step = self.step
        if self.best and settings.get_score(metrics) <= settings.get_score(self.best):
            return False
        self.best_step, self.best = self.step, metrics
        return True


@dataclass(frozen=True)
class Checkpoint:
    """Everything that a run needs to continue as if it had never stopped."""

    state: TrainerState
    vocabulary: list[str]
    weights: dict[str, Tensor]
    best_weights: dict[str, Tensor]
    optimizer: dict[str, Tensor]  # by "PARAMETER/STATE_NAME"
    random: dict[str, Tensor]  # generator states by device type
    values: dict[str, Any] = field(default_factory=dict)  # optimizer and callback state, as JSON


def save_checkpoint(checkpoint: Checkpoint, path: Path) -> None:
    """Write `checkpoint` to `path` atomically."""
    tensors = {
        f"{section}/{name}": tensor
        for section in _TENSOR_SECTIONS
        for name, tensor in getattr(checkpoint, section).items()
    }
    metadata = {
        "format": str(CURRENT_FORMAT),
        "progress": json.dumps(asdict(checkpoint.state)),
        "vocabulary": json.dumps(checkpoint.vocabulary),
        "values": json.dumps(checkpoint.values),
    }
    write_atomically(path, save(tensors, metadata))


def load_checkpoint(path: Path) -> Checkpoint:
    """Read the checkpoint `path`.

    Raises:
        InputError: It is corrupt, or from a later release.
    """
    sections: dict[str, dict[str, Tensor]] = defaultdict(dict)
    try:
        with safe_open(path, "pt") as file:
            metadata = file.metadata()
            require_supported_format(int(metadata["format"]), path)
            for key in file.keys():  # noqa: SIM118 - not a dict
                section, _, name = key.partition("/")
                sections[section][name] = file.get_tensor(key).clone()
        state = TrainerState(**json.loads(metadata["progress"]))
        vocabulary = json.loads(metadata["vocabulary"])
        values = json.loads(metadata.get("values", "{}"))
    except (SafetensorError, KeyError, TypeError, json.JSONDecodeError) as error:
        raise InputError(
            f"{path} is corrupt ({error}). Delete it, and --resume restarts the run."
        ) from None
    return Checkpoint(
        state, vocabulary, **{name: sections[name] for name in _TENSOR_SECTIONS}, values=values
    )
