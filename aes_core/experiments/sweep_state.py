"""Sweep state in the driver process, the only writer of `trials.json` and of MLflow runs."""

from dataclasses import dataclass

from aes_core.console import log, show_progress
from aes_core.data.corpus import find_corpus
from aes_core.errors import InputError
from aes_core.experiments.datasets import describe_datasets
from aes_core.experiments.run import format_parameters
from aes_core.experiments.search import TrialPruner, suggest_values
from aes_core.experiments.sweep_plan import Sweep, SweepPlan
from aes_core.experiments.trials import Outcome, SweepDirectory, Trial, format_value, rank_trials
from aes_core.model.recipe import Recipe
from aes_core.tables import format_table
from aes_core.tracking.tracker import (
    BEST_TRIAL_TAG,
    DESCRIPTION_TAG,
    RANK_TAG,
    RunMetadata,
    RunStatus,
    Tracker,
)
from aes_core.training.checkpoint import TrainerState
from aes_core.training.plan import SAMPLE_WARNING, RunPlan

_STATUS_BY_OUTCOME: dict[Outcome, RunStatus] = {
    "running": "RUNNING",
    "finished": "FINISHED",
    "stopped": "FINISHED",
    "failed": "FAILED",
}


def format_sweep_parameters(sweep: Sweep) -> dict[str, str]:
    """Return the MLflow parameters that the parent run of `sweep` starts with.

    They exclude `description` and `set`, which `--sample` and overrides make untrue.
    """
    values = {
        key: value for key, value in sweep.dump().items() if key not in ("description", "set")
    }
    return {f"sweep.{key}": str(value) for key, value in values.items()}


@dataclass(frozen=True)
class TrialReport:
    """What a worker sends after each validation.

    Attributes:
        state: The trainer's state.
        logged_metrics: The (step, metrics) that the trainer logged since the previous report.
        is_final: Whether training has reached its end.
    """

    state: TrainerState
    logged_metrics: list[tuple[int, dict[str, float]]]
    is_final: bool


class SweepState:
    """The trials of the sweep `plan` in `directory`, tracked as children of `parent_tracker`.

    `parent_metadata` describes that parent run.
    """

    def __init__(
        self,
        plan: SweepPlan,
        directory: SweepDirectory,
        parent_tracker: Tracker,
        parent_metadata: RunMetadata,
    ) -> None:
        self.plan, self.directory, self.trials = plan, directory, directory.read_trials()
        self._parent_tracker, self._parent_metadata = parent_tracker, parent_metadata
        self._interrupted_trials = [trial for trial in self.trials if trial.outcome == "running"]
        self._trackers: dict[int, Tracker] = {}
        validate_every = plan.base_plan.recipe.training.validate_every
        self._pruner = TrialPruner(plan.sweep, validate_every, self.trials)
        self._progress_bar = show_progress(range(plan.sweep.trials), "Sweeping", "trials")
        self._progress_bar.update(plan.sweep.trials - self.remaining_trial_count)

    @property
    def remaining_trial_count(self) -> int:
        return self.plan.sweep.trials - sum(trial.outcome != "running" for trial in self.trials)

    def start_trial(self) -> tuple[Trial, Recipe] | None:
        """Return the next trial and its recipe, or None. A trial with an invalid recipe fails."""
        while self._interrupted_trials or len(self.trials) < self.plan.sweep.trials:
            if self._interrupted_trials:
                trial = self._interrupted_trials.pop(0)
            else:
                values = suggest_values(
                    self.plan.sweep, self.trials, self.plan.base_plan.recipe.seed
                )
                self.trials.append(trial := Trial(len(self.trials) + 1, values))
                self.directory.write_trials(self.trials)
            try:
                recipe = self.plan.build_recipe(trial.values)
                self.ensure_tracker(trial, recipe)
            except InputError as error:
                self.end_trial(trial, "failed", str(error))
            else:
                return trial, recipe
        return None

    def record_trial_result(self, trial: Trial, report: TrialReport) -> bool:
        """Store and track the `report` of `trial`. Return whether to stop the trial early."""
        tracker, state = self.ensure_tracker(trial), report.state
        for step, metrics in report.logged_metrics:
            tracker.log(step, metrics)
        tracker.flush()
        value = state.best[self.plan.sweep.metric]
        if state.step > trial.steps or not trial.best:  # Without a network, the step stays 0.
            trial.steps, trial.seconds, trial.best = state.step, state.seconds, state.best
            trial.curve.append((state.step, value))
            self.directory.write_trials(self.trials)
            self._progress_bar.set_postfix_str(
                f"trial {trial.number}: {self._format_best_metric(trial)}"
            )
        return self._pruner.should_prune(trial.number, state.step, value) and not report.is_final

    def end_trial(self, trial: Trial, outcome: Outcome, error: str = "") -> None:
        """Record the `outcome` of `trial`, with the `error` of a failure."""
        trial.outcome, trial.error = outcome, error
        tracker = self.ensure_tracker(trial)
        tracker.log(trial.steps, trial.best, prefix="best/")
        tracker.set_status(_STATUS_BY_OUTCOME[outcome])
        tracker.set_tags({"aes.outcome": outcome} | ({"aes.error": error[:2000]} if error else {}))
        self.directory.write_trials(self.trials)
        # Of the ended trials, only the best one's weights can still be needed.
        ended_trials = [other for other in self.trials if other.outcome != "running"]
        if not self.plan.keeps_all_checkpoints:
            for other in rank_trials(ended_trials, self.plan.sweep)[1:]:
                self.directory.get_trial_checkpoint_path(other).unlink(missing_ok=True)
        log.info(f"{trial.name}: {outcome}. {error or self._format_best_metric(trial)}")
        self._progress_bar.update()

    def track_ranking(self, ranked_trials: list[Trial], best_plan: RunPlan) -> None:
        """Tag each trial with its rank, and make the parent run describe the best one.

        Args:
            ranked_trials: All trials, best first.
            best_plan: The plan of the best trial.
        """
        for rank, trial in enumerate(ranked_trials, start=1):
            self.ensure_tracker(trial).set_tags({RANK_TAG: str(rank)})
        best_trial, parent = ranked_trials[0], self._parent_tracker
        rows = [
            ["best trial", "validation"],
            [best_trial.name, self._format_best_metric(best_trial)],
        ]
        paragraphs = [
            f"This run has the parameters, scores and model of the best of {len(ranked_trials)} "
            "trials.",
            format_table(rows, "markdown"),
        ]
        if best_plan.options.is_sample:
            paragraphs.append(SAMPLE_WARNING)
        parent.set_tags({BEST_TRIAL_TAG: best_trial.name, DESCRIPTION_TAG: "\n\n".join(paragraphs)})
        parent.log_parameters(format_parameters(best_plan.recipe))
        parent.log_datasets(describe_datasets(best_plan.corpus))

    def close(self) -> None:
        """Mark the MLflow runs of unfinished trials as interrupted."""
        self._progress_bar.close()
        for trial in self.trials:
            if trial.outcome == "running" and trial.number in self._trackers:
                self.ensure_tracker(trial).set_status("KILLED")

    def ensure_tracker(self, trial: Trial, recipe: Recipe | None = None) -> Tracker:
        """Return the tracker of `trial`. A new MLflow run gets the settings of `recipe`."""
        if trial.number not in self._trackers:
            parameters = format_parameters(recipe) if recipe else {}
            parameters |= {key: format_value(value) for key, value in trial.values.items()}
            parent = self._parent_metadata
            metadata = RunMetadata(
                f"{parent.key}-{trial.number}", trial.name, parameters, parent.tags
            )
            status = _STATUS_BY_OUTCOME[trial.outcome]
            self._trackers[trial.number] = self._parent_tracker.start_child(metadata, status)
            if recipe:
                base_plan = self.plan.base_plan
                has_base_data = recipe.data == base_plan.recipe.data
                corpus = base_plan.corpus if has_base_data else find_corpus(recipe.data)
                self._trackers[trial.number].log_datasets(describe_datasets(corpus))
        return self._trackers[trial.number]

    def _format_best_metric(self, trial: Trial) -> str:
        metric = self.plan.sweep.metric
        lead = trial.best.get(f"lead_{metric}")
        baseline = "" if lead is None else f" (Lead {lead:.2f})"
        return f"{metric} {trial.best[metric]:.3f}{baseline} after {trial.steps:,} steps"
