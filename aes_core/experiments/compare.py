"""`aes compare`: train recipes with several seeds, and test every run beside the baselines."""

from collections.abc import Iterable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from aes_core.console import log, show_progress
from aes_core.data.split import MixedSplit
from aes_core.errors import AesError
from aes_core.evaluation.evaluate import evaluate_pairs, find_lead_budget, merge_lead_labels
from aes_core.evaluation.scores import MeanScores
from aes_core.experiments.comparison_plan import ComparisonPlan
from aes_core.experiments.comparison_result import ComparisonResult, aggregate_runs
from aes_core.experiments.ray_session import require_supported_platform, resolve_address
from aes_core.experiments.run import execute_tracked_run, finalize_run, get_run_name
from aes_core.experiments.run_directory import RunDirectory
from aes_core.experiments.sweep import run_remaining_trials
from aes_core.experiments.sweep_state import SweepState
from aes_core.experiments.trials import SweepDirectory, Trial
from aes_core.inference.summarizer import Summarizer
from aes_core.interfaces.registry import get_registry
from aes_core.model.overrides import Overrides
from aes_core.storage import remove_partial_writes, remove_path, write_json
from aes_core.tracking.tracker import RunMetadata, Tracker
from aes_core.training.plan import RunPlan
from aes_core.training.trainer import load_training_result, translate_resource_errors

_MAX_NAME_LENGTH = 80


class ComparisonDirectory(SweepDirectory):
    """The files of the comparison in `path`, with a run directory for each trial."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.settings_path = path / "comparison.yaml"

    @property
    def is_finished(self) -> bool:
        """False if a trial failed, so that resuming retries it."""
        return super().is_finished and not self.read_metrics()["failures"]

    def get_run_directory(self, trial: Trial) -> RunDirectory:
        """Return the run directory of `trial`."""
        stem = Path(trial.values["recipe"]).name.removesuffix(".yaml")
        return RunDirectory(self.path / f"{trial.number}-{stem}-seed{trial.values['seed']}")


@translate_resource_errors()
def compare(
    recipes: Iterable[str | Path],
    overrides: Overrides = (),
    *,
    seeds: int = 3,
    sample: bool = False,
    output: str | Path | None = None,
    resume: bool = False,
    address: str | None = None,
) -> ComparisonResult:
    """Train every recipe with every seed on Ray Tune, and test each run beside the baselines.

    Args:
        recipes: Installed recipes' names, or paths of YAML files, all with the same test pairs.
            An installed model that is no recipe is added to the baselines.
        overrides: Keys of every recipe, as for `run`, and `concurrent`, as for `sweep`.
        seeds: The number of consecutive seeds, starting at each recipe's `seed`. A recipe without
            a network runs once.
        sample: Make short runs on the bundled sample corpus.
        output: The comparison's directory. By default it is a new one in ./runs.
        resume: Continue the comparison in `output`, or else the newest one of these recipes.
        address: A running Ray cluster. By default a private one is started on loopback.

    Returns:
        The statistics of the runs that finished, and the errors of those that failed.

    Raises:
        InputError: A recipe, the corpus, `seeds`, `output` or `address` is invalid.
        AesError: Every run failed.
    """
    sources = list(map(str, [recipes] if isinstance(recipes, str | Path) else recipes))
    stems = "+".join(Path(source).stem for source in sources)
    name = get_run_name(f"compare-{stems}"[:_MAX_NAME_LENGTH], sample)
    directory = ComparisonDirectory.from_options(name, output, resume)
    address = resolve_address(address)
    options = directory.get_run_options(sample, bool(address))
    plan = ComparisonPlan(sources, overrides, seeds, options)
    if plan.base_plan.recipe.has_network:
        require_supported_platform(address)
    baselines = {
        model: Summarizer.load(model, device=str(plan.base_plan.device))
        for model in dict.fromkeys(
            [*get_registry().list_baseline_models(), *plan.comparison.models]
        )
    }
    _validate_inputs(plan, directory, resume)

    def run_comparison(tracker: Tracker, metadata: RunMetadata) -> None:
        _initialize_trials(plan, directory)
        with closing(SweepState(plan, directory, tracker, metadata)) as state:
            if state.remaining_trial_count:
                run_remaining_trials(state, address)
            if all(trial.outcome == "failed" for trial in state.trials):
                raise AesError(f"Every run failed. The first: {state.trials[0].error}")
            for trial in state.trials:
                _finalize_trial(state, trial, directory.get_run_directory(trial))
        write_json(directory.metrics_path, _collect_metrics(plan, directory, baselines, tracker))
        tracker.log_artifact(directory.metrics_path)

    settings = plan.comparison
    parameters = {f"compare.{key}": str(value) for key, value in settings.dump().items()}
    execute_tracked_run(
        name, plan.base_plan, settings, parameters, directory, resume, run_comparison
    )
    return ComparisonResult(directory.read_metrics(), directory.path)


def _list_new_trials(plan: ComparisonPlan) -> list[Trial]:
    """A trial without a network has nothing to train, so it is finished from the start."""
    return [
        Trial(number, values, "running" if plan.build_recipe(values).has_network else "finished")
        for number, values in enumerate(plan.trial_values, start=1)
    ]


def _validate_inputs(plan: ComparisonPlan, directory: ComparisonDirectory, resume: bool) -> None:
    """Find the errors of every recipe before the first one trains. This also fills the caches."""
    directory.require_usable(plan.comparison, resume)
    for trial in directory.read_trials():
        recipe = plan.build_recipe(trial.values)
        directory.get_run_directory(trial).require_usable(recipe, resume=True)
    plan.require_same_test_pairs()
    for run_plan in plan.run_plans.values():
        run_plan.validate_inputs(directory.has_run)
    if len({run_plan.recipe.budget for run_plan in plan.run_plans.values()}) > 1:
        log.warning(
            "The recipes have different budgets, so the baselines have a row for each. For equal "
            "lengths, set budget.sentences or budget.words."
        )


def _initialize_trials(plan: ComparisonPlan, directory: ComparisonDirectory) -> None:
    """Store all trials at once. `SweepState` starts the unfinished ones, and searches nothing."""
    kept_trials = {
        trial.number: trial for trial in directory.read_trials() if trial.outcome != "failed"
    }
    trials = [kept_trials.get(trial.number, trial) for trial in _list_new_trials(plan)]
    split_keys = {
        name: run_plan.corpus.get_split_keys() for name, run_plan in plan.run_plans.items()
    }
    for trial in trials:
        run_directory = directory.get_run_directory(trial)
        run_directory.path.mkdir(exist_ok=True)
        remove_partial_writes(run_directory.path)
        recipe = plan.build_recipe(trial.values)
        run_directory.initialize_run(recipe, split_keys[trial.values["recipe"]])
    directory.checkpoint_path.mkdir(exist_ok=True)
    directory.write_trials(trials)


def _finalize_trial(state: SweepState, trial: Trial, run_directory: RunDirectory) -> None:
    checkpoint_path = state.directory.get_trial_checkpoint_path(trial)
    if trial.outcome == "failed" or (run_directory.is_finished and not checkpoint_path.exists()):
        return
    log.info(f"Testing {trial.name}.")
    plan = RunPlan(state.plan.build_recipe(trial.values), state.plan.options)
    result = load_training_result(plan, checkpoint_path)
    tracker = state.ensure_tracker(trial, plan.recipe)
    finalize_run(Path(trial.values["recipe"]).name, plan, result, run_directory, tracker)
    remove_path(checkpoint_path)


def _collect_metrics(
    plan: ComparisonPlan,
    directory: ComparisonDirectory,
    baselines: Mapping[str, Summarizer],
    tracker: Tracker,
) -> dict[str, Any]:
    runs_by_recipe: dict[str, list[dict[str, Any]]] = {name: [] for name in plan.run_plans}
    failures = {}
    for trial in directory.read_trials():
        run_directory = directory.get_run_directory(trial)
        if trial.outcome == "failed":
            failures[run_directory.path.name] = trial.error
            continue
        metrics = run_directory.read_metrics()
        runs_by_recipe[trial.values["recipe"]].append(
            {
                "seed": trial.values["seed"],
                "directory": run_directory.path.name,
                "scores": metrics["systems"]["model"],
                "seconds": metrics["training"]["seconds"],
                "parameters": metrics["training"]["parameters"],
            }
        )
    return {
        "documents": plan.base_plan.data.test_pair_count,
        "recipes": {name: aggregate_runs(runs) for name, runs in runs_by_recipe.items()},
        "baselines": _evaluate_baselines(plan, baselines),
        "failures": failures,
        "sample": plan.options.is_sample,
        "mlflow_run": tracker.run_id,
    }


def _evaluate_baselines(
    plan: ComparisonPlan, baselines: Mapping[str, Summarizer]
) -> dict[str, MeanScores]:
    """Return the scores of Lead and `baselines` by label, at each budget of the recipes."""
    recipes = [run_plan.recipe for run_plan in plan.run_plans.values()]
    specs = {spec.metadata.name: spec for recipe in recipes for spec in recipe.metrics}
    metrics = [spec.build_component(0) for spec in specs.values()]
    split = plan.base_plan.corpus.test
    corpora = list(split.parts.values()) if isinstance(split, MixedSplit) else [split]
    # For a free budget, the baselines get the length of the best Lead-k on each corpus.
    budget_sets = dict.fromkeys(
        tuple(find_lead_budget(corpus, budget) for corpus in corpora)
        for budget in dict.fromkeys(recipe.budget for recipe in recipes)
    )
    means_by_label = {}
    for budgets in budget_sets:
        all_scores = [
            evaluate_pairs(
                baselines, show_progress(corpus, "Baselines", "documents"), budget, metrics
            ).scores
            for corpus, budget in zip(corpora, budgets, strict=True)
        ]
        lead_label, weights = (
            merge_lead_labels(budgets),
            [scores.documents for scores in all_scores],
        )
        suffix = f", as long as {lead_label}" if len(budget_sets) > 1 else ""
        labels = [*(name + suffix for name in baselines), lead_label]
        for label, system in zip(labels, all_scores[0].compared_systems, strict=True):
            values = [list(scores.systems[system].values()) for scores in all_scores]
            means = np.average(values, axis=0, weights=weights).tolist()
            means_by_label[label] = dict(zip(all_scores[0].measures, means, strict=True))
    return means_by_label
