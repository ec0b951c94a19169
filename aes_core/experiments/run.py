"""`aes run`: train a recipe, then test, save and track its model."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

from aes_core.console import log, show_progress
from aes_core.data.memory import store_pairs
from aes_core.evaluation.evaluate import evaluate_pairs
from aes_core.evaluation.report import write_report
from aes_core.evaluation.scores import STARTING_SYSTEM, Scores, merge_with_lead
from aes_core.experiments.data_parallel import train_on_workers
from aes_core.experiments.datasets import describe_datasets
from aes_core.experiments.model_card import format_model_card
from aes_core.experiments.ray_session import require_supported_platform, resolve_address
from aes_core.experiments.run_directory import RunDirectory
from aes_core.inference.summarizer import Summarizer
from aes_core.model.directory import save_model
from aes_core.model.overrides import Overrides, flatten_config, nest_overrides, parse_overrides
from aes_core.model.recipe import Recipe
from aes_core.settings import Settings
from aes_core.storage import remove_path, write_json
from aes_core.tracking.tracker import RECIPE_TAG, RunMetadata, Tracker, open_tracker
from aes_core.training.plan import SAMPLE_WARNING, RunPlan, resolve_recipe
from aes_core.training.trainer import TrainingResult, train_recipe, translate_resource_errors


@dataclass(frozen=True)
class RunResult:
    """A finished run.

    Attributes:
        metrics: The content of its `metrics.json`.
        folder: The run directory, which `Summarizer.load` accepts.
    """

    metrics: dict[str, Any]
    folder: Path

    @property
    def scores(self) -> Scores:
        """The scores on the test split."""
        names = {field.name for field in fields(Scores)}
        return Scores(**{name: value for name, value in self.metrics.items() if name in names})


@translate_resource_errors()
def run(
    recipe: str | Path,
    overrides: Overrides = (),
    *,
    sample: bool = False,
    output: str | Path | None = None,
    resume: bool = False,
    address: str | None = None,
    train: Any = None,
    validation: Any = None,
    test: Any = None,
) -> RunResult:
    """Train a model, test it, save it and track it in MLflow.

    Args:
        recipe: An installed recipe's name, or the path of a YAML file.
        overrides: `key=value` strings, or values by dotted key.
        sample: Make a short run on the bundled sample corpus.
        output: The run directory. By default it is a new one in ./runs.
        resume: Continue the run in `output`, or else the recipe's newest run.
        address: Train on this Ray cluster. With `training.workers` above 1, the default is
            RAY_ADDRESS, or else a private Ray on loopback.
        train: Pairs in place of the recipe's corpus: an iterable of (document, summary) tuples or
            of mappings, a DataFrame, or a Hugging Face `Dataset`.
        validation: Pairs as for `train`. With `train` alone, they are held out from it.
        test: The same, for the final scores.

    Raises:
        InputError: The recipe, the corpus, `output` or `address` is invalid.
    """
    name = get_run_name(Path(recipe).stem, sample)
    directory = RunDirectory.from_options(name, output, resume)
    options = directory.get_run_options(sample)
    splits = {"train": train, "validation": validation, "test": test}
    data_overrides = {
        f"data.{name}": None if pairs is None else str(store_pairs(pairs, name))
        for name, pairs in splits.items()
        if pairs is not None or train is not None
    }
    if train is not None:
        data_overrides |= {"data.root": ".", "data.terms": ""}
    overrides = nest_overrides([*data_overrides.items(), *parse_overrides(overrides)])
    settings = resolve_recipe(recipe, overrides, options)
    if uses_ray := settings.has_network and bool(address or settings.training.workers > 1):
        address = resolve_address(address)
        require_supported_platform(address)
    plan = RunPlan(settings, replace(options, uses_cluster=bool(address)))

    def train_and_test(tracker: Tracker, _: RunMetadata) -> None:
        tracker.log_datasets(describe_datasets(plan.corpus))
        if uses_ray:
            result = train_on_workers(plan, directory.checkpoint_path, tracker, address)
        else:
            result = train_recipe(plan, directory.checkpoint_path, tracker)
        if reason := result.state.get_stop_reason(plan.recipe.training):
            cause = "a callback" if result.state.is_stop_requested else f"training.{reason}"
            log.info(f"Stopped by {cause}. Testing the weights of step {result.state.best_step:,}.")
        finalize_run(name, plan, result, directory, tracker)

    parameters = format_parameters(plan.recipe)
    execute_tracked_run(name, plan, plan.recipe, parameters, directory, resume, train_and_test)
    return RunResult(directory.read_metrics(), directory.path)


def get_run_name(base_name: str, is_sample: bool) -> str:
    """Return the prefix of a new run directory: `base_name`, marked if it `is_sample`."""
    return f"{base_name}-sample" if is_sample else base_name


def format_parameters(recipe: Recipe) -> dict[str, str]:
    """Return `recipe` as MLflow parameters, without the description, which overrides falsify."""
    values = flatten_config(recipe.dump())
    if mixture := recipe.data.mixture:
        values["data.train"] = ", ".join(
            entry.name if entry.weight is None else f"{entry.name} x{entry.weight:g}"
            for entry in mixture
        )
    return {path: str(value) for path, value in values.items() if path != "description"}


def execute_tracked_run(
    name: str,
    plan: RunPlan,
    settings: Settings,
    parameters: dict[str, str],
    directory: RunDirectory,
    resume: bool,
    train_and_save: Callable[[Tracker, RunMetadata], None],
) -> None:
    """Set up the directory and MLflow run of a run or sweep, and call `train_and_save` in them.

    Everything that can fail early does so before the directory is created.

    Args:
        name: The recipe's or sweep's name.
        plan: The run's plan, or that of a sweep's first trial.
        settings: The recipe or sweep, which is stored and must not change on resuming.
        parameters: The MLflow run's parameters.
        directory: The output directory.
        resume: Continue the run in `directory`.
        train_and_save: Trains and writes the results. It is not called if the run has finished.
    """
    directory.require_usable(settings, resume)
    if resume and not directory.has_run:
        log.warning(f"There is nothing to resume in {directory.path}, so a new run starts.")
    split_keys = plan.corpus.get_split_keys()
    tracker = open_tracker(plan.recipe.tracking.experiment, plan.recipe.tracking.enabled)
    if plan.options.is_sample:
        log.warning(SAMPLE_WARNING)
    else:
        log.info(plan.corpus.describe_sources())
    plan.validate_inputs(directory.has_run)
    with directory.acquire_lock():
        directory.require_usable(settings, resume)  # Another process may have been first.
        run_id = directory.initialize_run(settings, split_keys)
        if directory.is_finished:
            log.info(f"The run in {directory.path} had already finished.")
            return
        log.info(f"The run directory is {directory.path}.")
        path = directory.path.resolve()
        tags = {RECIPE_TAG: name, "aes.folder": str(path)}
        metadata = RunMetadata(run_id, plan.recipe.tracking.name or path.name, parameters, tags)
        with tracker.track_run(directory.path, metadata):
            tracker.log_artifact(directory.settings_path)
            train_and_save(tracker, metadata)
        remove_path(directory.checkpoint_path)


def finalize_run(
    name: str, plan: RunPlan, result: TrainingResult, directory: RunDirectory, tracker: Tracker
) -> None:
    """Test the `result` of `plan`, save it to `directory` and log it to `tracker` as `name`."""
    pairs = show_progress(plan.corpus.test, "Testing", "documents", total=plan.data.test_pair_count)
    systems = {"model": Summarizer(result.model)}
    if plan.base_model:
        systems[STARTING_SYSTEM] = Summarizer(plan.base_model.to(plan.device))
    evaluation = evaluate_pairs(systems, pairs, plan.recipe.budget, plan.recipe.build_metrics())
    card = format_model_card(name, plan, result.state, evaluation.scores)
    save_model(result.model, directory.model_path, card)
    write_report(directory.report_path, f"{name} on its test pairs", evaluation)
    evaluation.write_predictions(directory.predictions_path)
    state = result.state
    metrics = evaluation.scores.dump() | {
        "validation": state.best,
        "training": {
            "steps": state.step,
            "seconds": state.seconds,
            "best_step": state.best_step,
            "stopped_by": state.get_stop_reason(plan.recipe.training)
            or ("asha" if state.step else None),
            "parameters": sum(parameter.numel() for parameter in result.model.parameters()),
        },
        "sample": plan.options.is_sample,
        "mlflow_run": tracker.run_id,
    }
    write_json(directory.metrics_path, metrics)
    track_results(directory, tracker)
    tracker.publish_model(directory.model_path)


def track_results(directory: RunDirectory, tracker: Tracker) -> None:
    """Send the final metrics, report and model in `directory` to `tracker`."""
    metrics = directory.read_metrics()
    test_scores = merge_with_lead(metrics["systems"]["model"], metrics["systems"]["lead"])
    # MLflow compares runs by a curve's last point, so the best point gets its own name.
    tracker.log(metrics["training"]["steps"], metrics["validation"], prefix="best/")
    tracker.log(metrics["training"]["steps"], test_scores, prefix="test/")
    tracker.log_artifact(directory.metrics_path)
    tracker.log_artifact(directory.report_path)
    tracker.log_model(directory.model_path)
