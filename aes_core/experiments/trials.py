"""A sweep's trials, and the directory that stores them."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from aes_core.experiments.run_directory import RunDirectory, get_resume_invariants, write_settings
from aes_core.experiments.sweep_plan import Sweep, TrialValues
from aes_core.model.migrations import CURRENT_FORMAT, hash_format_1_recipe, require_supported_format
from aes_core.storage import write_json
from aes_core.training.plan import RunPlan

Outcome = Literal["running", "finished", "stopped", "failed"]


@dataclass
class Trial:
    """One trial. `trials.json` stores these field names.

    Attributes:
        number: Counts from 1.
        values: Its point in the search space.
        outcome: "stopped" means stopped early by ASHA.
        steps: Its completed steps.
        seconds: Its time in the training loop, including validation.
        best: The metrics of its best validation.
        curve: For each validation, the step and the best value of the sweep's metric so far.
        error: Why it failed.
    """

    number: int
    values: TrialValues
    outcome: Outcome = "running"
    steps: int = 0
    seconds: float = 0.0
    best: dict[str, float] = field(default_factory=dict)
    curve: list[tuple[int, float]] = field(default_factory=list)
    error: str = ""

    @property
    def name(self) -> str:
        """The number and the values. A key is shortened to its last part if that is unique."""
        short_keys = [key.rpartition(".")[2] for key in self.values]
        assignments = (
            f"{short_key if short_keys.count(short_key) == 1 else key}={format_value(value)}"
            for short_key, (key, value) in zip(short_keys, self.values.items(), strict=True)
        )
        return " ".join([f"trial-{self.number}", *assignments])[:150]


def format_value(value: Any) -> str:
    """Return a swept `value` compactly. A component is its type and then its options."""
    if isinstance(value, dict):
        name = str(value.get("type", ""))
        options = [f"{key}={format_value(item)}" for key, item in value.items() if key != "type"]
        return f"{name}({','.join(options)})" if options else name
    return f"[{','.join(map(format_value, value))}]" if isinstance(value, list) else str(value)


def rank_trials(trials: Iterable[Trial], sweep: Sweep) -> list[Trial]:
    """Return `trials` best first by the metric of `sweep`, with the failed ones last."""

    def get_sort_key(trial: Trial) -> tuple[bool, float]:
        return trial.outcome == "failed", -sweep.sign * trial.best.get(sweep.metric, 0)

    return sorted(trials, key=get_sort_key)


class SweepDirectory(RunDirectory):
    """The files of the sweep in `path`. It ends as the run directory of the best trial."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.settings_path = path / "sweep.yaml"
        self.best_recipe_path = path / "best.yaml"
        self.checkpoint_path = path / "checkpoints"
        self._base_recipe_path = path / "base.yaml"
        self._trials_path = path / "trials.json"

    def get_trial_checkpoint_path(self, trial: Trial) -> Path:
        """Return the path of the checkpoint of `trial`."""
        return self.checkpoint_path / f"{trial.number}.safetensors"

    def store_base_recipe(self, plan: RunPlan) -> None:
        """Store the recipe of `plan`, which the trials start from, or verify the stored one."""
        stored_hash = plan.options.stored_split_keys.get("recipe")  # Only format 1 has one.
        if self._base_recipe_path.exists():
            self.require_same_settings(self._base_recipe_path, plan.recipe)
        elif stored_hash and stored_hash != hash_format_1_recipe(
            get_resume_invariants(plan.recipe)
        ):
            raise self.make_resume_error(["the recipe that the trials start from has changed"])
        else:
            write_settings(self._base_recipe_path, plan.recipe)

    def read_trials(self) -> list[Trial]:
        """Return the stored trials, in the order of their numbers."""
        if not self._trials_path.exists():
            return []
        stored = json.loads(self._trials_path.read_bytes())
        require_supported_format(stored["format"], self._trials_path)
        return [Trial(**trial) for trial in stored["trials"]]

    def write_trials(self, trials: list[Trial]) -> None:
        """Replace the stored trials by `trials`."""
        write_json(
            self._trials_path, {"format": CURRENT_FORMAT, "trials": list(map(asdict, trials))}
        )
