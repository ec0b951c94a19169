"""`aes sweep`: run the trials, then test and save the best one."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from tabulate import tabulate

from aes_core.console import log
from aes_core.errors import AesError
from aes_core.experiments.ray_session import (
    ray_session,
    require_supported_platform,
    resolve_address,
)
from aes_core.experiments.ray_workers import WorkerEnvironment
from aes_core.experiments.run import (
    RunResult,
    execute_tracked_run,
    finalize_run,
    get_run_name,
    track_results,
)
from aes_core.experiments.run_directory import write_settings
from aes_core.experiments.sweep_plan import SweepPlan
from aes_core.experiments.sweep_state import SweepState, format_sweep_parameters
from aes_core.experiments.trials import SweepDirectory, Trial, format_value, rank_trials
from aes_core.model.overrides import Overrides
from aes_core.tracking.tracker import RunMetadata, Tracker
from aes_core.training.plan import RunPlan
from aes_core.training.trainer import load_training_result, translate_resource_errors


@dataclass(frozen=True)
class SweepResult(RunResult):
    """The best trial's result, with all `trials` best first by the validation `metric`."""

    trials: list[Trial]
    metric: str

    def format_table(self) -> str:
        """Return one row per trial."""
        titles = {self.metric: self.metric, f"lead_{self.metric}": "Lead"}
        titles = {name: title for name, title in titles.items() if name in self.trials[0].best}
        rows = [
            [
                trial.number,
                *(f"{trial.best[name]:.3f}" if trial.best else "" for name in titles),
                f"{trial.steps:,}",
                trial.outcome,
                *map(format_value, trial.values.values()),
            ]
            for trial in self.trials
        ]
        headers = ["trial", *titles.values(), "steps", "outcome", *self.trials[0].values]
        return tabulate(rows, headers, disable_numparse=True)


@translate_resource_errors()
def sweep(
    source: str | Path,
    overrides: Overrides = (),
    *,
    sample: bool = False,
    output: str | Path | None = None,
    resume: bool = False,
    address: str | None = None,
) -> SweepResult:
    """Search a recipe's settings on Ray Tune, then test and save the best trial.

    Args:
        source: An installed sweep's name, or the path of a YAML file.
        overrides: Keys of the sweep or of its recipe, as for `run`.
        sample: Make short trials on the bundled sample corpus.
        output: The sweep's directory. By default it is a new one in ./runs.
        resume: Continue the sweep in `output`, or else the newest one of this name.
        address: A running Ray cluster. By default it is RAY_ADDRESS, or else a private one is
            started on loopback.

    Raises:
        InputError: The sweep, the corpus, `output` or `address` is invalid.
        AesError: Every trial failed.
    """
    address = resolve_address(address)
    require_supported_platform(address)
    name = get_run_name(f"sweep-{Path(source).stem}", sample)
    directory = SweepDirectory.from_options(name, output, resume)
    plan = SweepPlan(source, overrides, directory.get_run_options(sample, bool(address)))

    def run_sweep(tracker: Tracker, metadata: RunMetadata) -> None:
        directory.store_base_recipe(plan.base_plan)
        directory.checkpoint_path.mkdir(exist_ok=True)
        with closing(SweepState(plan, directory, tracker, metadata)) as state:
            if state.remaining_trial_count:
                run_remaining_trials(state, address)
            _finalize_best_trial(name, state, tracker)

    parameters = format_sweep_parameters(plan.sweep)
    execute_tracked_run(name, plan.base_plan, plan.sweep, parameters, directory, resume, run_sweep)
    trials = rank_trials(directory.read_trials(), plan.sweep)
    return SweepResult(directory.read_metrics(), directory.path, trials, plan.sweep.metric)


def run_remaining_trials(state: SweepState, address: str | None) -> None:
    """Train the unfinished trials of `state` on the Ray at `address`, or on a private one."""
    with ray_session(address, state.plan.base_plan.recipe.training.device):
        from aes_core.experiments.ray_tune import run_trials

        environment = WorkerEnvironment.for_training(address)
        if address:
            recipes = list(map(state.plan.build_recipe, state.plan.iter_boundary_values()))
            corpus = state.plan.base_plan.corpus
            environment.require_shared_storage(recipes, corpus, state.directory.path)
        run_trials(state, environment)
    if state.remaining_trial_count:  # Tune returns normally on Ctrl-C.
        log.warning(f"{state.remaining_trial_count} trials remain. Add --resume to continue.")
        raise KeyboardInterrupt


def _finalize_best_trial(name: str, state: SweepState, parent_tracker: Tracker) -> None:
    directory, trials = state.directory, rank_trials(state.trials, state.plan.sweep)
    best_trial = trials[0]
    if best_trial.outcome == "failed":
        raise AesError(f"Every trial failed. The first: {state.trials[0].error}")
    log.info(f"Testing the best trial, {best_trial.name}.")
    plan = RunPlan(state.plan.build_recipe(best_trial.values), state.plan.options)
    write_settings(directory.best_recipe_path, plan.recipe)
    result = load_training_result(plan, directory.get_trial_checkpoint_path(best_trial))
    finalize_run(name, plan, result, directory, state.ensure_tracker(best_trial))
    track_results(directory, parent_tracker)
    for tracker in (state.ensure_tracker(best_trial), parent_tracker):
        tracker.log_artifact(directory.best_recipe_path)
    state.track_ranking(trials, plan)
