"""Running a sweep's trials on Ray Tune. Import this module only inside `ray_session`.

Tune schedules the trials and restarts dead workers. `SweepState` makes every other decision.
"""

import logging
import pickle
from typing import Any

from ray import tune
from ray.tune.search import Searcher

from aes_core.console import log
from aes_core.errors import AesError
from aes_core.experiments.ray_workers import (
    MAX_WORKER_RESTARTS,
    TrainingTask,
    WorkerEnvironment,
    allocate_trial_resources,
    list_worker_nodes,
)
from aes_core.experiments.sweep_state import SweepState, TrialReport
from aes_core.experiments.trials import Trial
from aes_core.tracking.tracker import Tracker
from aes_core.training.checkpoint import TrainerState
from aes_core.training.trainer import train_recipe, translate_resource_errors

# In the driver.


def run_trials(state: SweepState, environment: WorkerEnvironment) -> None:
    """Run the remaining trials of `state` on workers that have the driver's `environment`."""
    trial_count, settings = state.remaining_trial_count, state.plan.base_plan.recipe.training
    if settings.workers > 1:
        log.warning(f"Ignoring training.workers={settings.workers}: each trial is one process.")
    resources = allocate_trial_resources(
        [node["Resources"] for node in list_worker_nodes()],
        trial_count,
        state.plan.sweep.concurrent,
        use_gpu=settings.device.startswith(("auto", "cuda")),
        can_grow=state.plan.options.uses_cluster,
    )
    gpu = f" and {resources.gpu_fraction:.0%} of a GPU" if resources.gpu_fraction else ""
    log.info(
        f"{trial_count} trials, {resources.concurrent_count} at once, "
        f"each on {resources.cpu_count} CPU{gpu}."
    )
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    trainable = tune.with_parameters(
        run_trial, environment=environment, thread_count=resources.cpu_count
    )
    callback = _TrialCallback(state)
    tune.Tuner(
        tune.with_resources(trainable, {"cpu": resources.cpu_count, "gpu": resources.gpu_fraction}),
        tune_config=tune.TuneConfig(
            search_alg=_TrialSearcher(state, callback.trial_by_id),
            num_samples=trial_count,
            max_concurrent_trials=resources.concurrent_count,
            reuse_actors=True,
            trial_dirname_creator=lambda tune_trial: tune_trial.trial_id,
        ),
        run_config=tune.RunConfig(
            storage_path=str(state.directory.checkpoint_path.resolve()),
            callbacks=[callback],
            stop=_TrialStopper(state, callback.trial_by_id),
            failure_config=tune.FailureConfig(max_failures=MAX_WORKER_RESTARTS),
            verbose=0,
        ),
    ).fit()


class _SweepStateAdapter:
    """Gives one of Tune's extension points the sweep's `state`, and each trial by Tune's id."""

    def __init__(self, state: SweepState, trial_by_id: dict[str, Trial] | None = None) -> None:
        super().__init__()
        self._state = state
        self.trial_by_id = {} if trial_by_id is None else trial_by_id

    def __getstate__(self) -> dict[str, Any]:
        # Tune pickles these objects periodically, but a sweep resumes from `trials.json`.
        return {}


class _TrialSearcher(_SweepStateAdapter, Searcher):
    def suggest(self, trial_id: str) -> Any:
        if not (started := self._state.start_trial()):
            return Searcher.FINISHED
        trial, recipe = started
        self.trial_by_id[trial_id] = trial
        checkpoint_path = self._state.directory.get_trial_checkpoint_path(trial).resolve()
        return {"task": TrainingTask(recipe.dump(), self._state.plan.options, checkpoint_path)}

    def on_trial_complete(self, *_: Any, **__: Any) -> None:
        pass

    def save(self, checkpoint_path: str) -> None:
        pass


class _TrialStopper(_SweepStateAdapter, tune.Stopper):
    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        # Tune repeats a trial's last result when its function returns.
        if "report" not in result or result.get("done"):
            return False
        report = pickle.loads(result["report"])
        return self._state.record_trial_result(self.trial_by_id[trial_id], report)

    def stop_all(self) -> bool:
        return False


class _TrialCallback(_SweepStateAdapter, tune.Callback):
    def on_trial_complete(self, *, trial: Any, **_: Any) -> None:
        sweep_trial, result = self.trial_by_id[trial.trial_id], trial.last_result
        if "failure" in result:
            self._state.end_trial(sweep_trial, "failed", result["failure"])
        else:
            is_final = pickle.loads(result["report"]).is_final
            self._state.end_trial(sweep_trial, "finished" if is_final else "stopped")

    def on_trial_error(self, *, trial: Any, **_: Any) -> None:
        cause = str(trial.get_error()).strip().splitlines()[-1]
        error = f"Its worker died {MAX_WORKER_RESTARTS + 1} times. {cause}"
        self._state.end_trial(self.trial_by_id[trial.trial_id], "failed", error)


# In a worker.


def run_trial(
    config: dict[str, TrainingTask], environment: WorkerEnvironment, thread_count: int
) -> None:
    """Train `config["task"]` in the driver's `environment`, on `thread_count` threads."""
    try:
        with environment.apply_to_worker(thread_count), translate_resource_errors():
            _train_trial(config["task"])
    except AesError as error:
        tune.report({"failure": str(error)})
    except Exception as error:
        tune.report({"failure": f"{type(error).__name__}: {error}"})


def _train_trial(task: TrainingTask) -> None:
    plan = task.build_plan()
    tracker = _BufferedTracker()

    def send_report(state: TrainerState) -> None:
        is_final = not plan.recipe.has_network or bool(state.get_stop_reason(plan.recipe.training))
        report = TrialReport(state, tracker.logged_metrics, is_final)
        tracker.logged_metrics = []
        # Pickled, because Tune flattens nested results. To stop the trial, it raises SystemExit.
        tune.report({"report": pickle.dumps(report)})

    train_recipe(plan, task.checkpoint_path, tracker, send_report)


class _BufferedTracker(Tracker):
    """Keeps metrics for the next report, since only the driver writes to MLflow."""

    def __init__(self) -> None:
        self.logged_metrics: list[tuple[int, dict[str, float]]] = []

    def log(self, step: int, metrics: dict[str, float], prefix: str = "") -> None:
        self.logged_metrics.append((step, {prefix + name: metrics[name] for name in metrics}))
