"""Recording of runs in MLflow. Results that cannot be sent are queued in the run directory."""

import json
import os
import re
import shlex
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, ConfigDict, ValidationError

from aes_core.console import log
from aes_core.errors import AesError, InputError
from aes_core.storage import write_atomically
from aes_core.tracking.models import create_logged_model, write_mlflow_metadata
from aes_core.tracking.store import (
    create_client,
    get_store_uri,
    iter_search_results,
    mlflow_context,
    open_experiment,
)

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

RUN_KEY_TAG = "aes.run"
PARENT_TAG = "mlflow.parentRunId"
RECIPE_TAG = "aes.recipe"
RANK_TAG = "aes.rank"
BEST_TRIAL_TAG = "aes.best_trial"
DESCRIPTION_TAG = "mlflow.note.content"
QUEUE_DIRECTORY_NAME = "mlflow_unsent"
SCORE_PREFIXES = ("best/", "test/")
"""The prefixes of the metrics of a run's saved model, as opposed to its curves."""

_FLUSH_INTERVAL_SECONDS = 5
# A failure that took this long counts as a timeout.
_SLOW_FAILURE_SECONDS = 3
# After a timeout, requests pause for this multiple of its duration.
_BACKOFF_FACTOR = 10
_MAX_KEY_LENGTH = 250
_MAX_DATASET_NAME_LENGTH = 500
_INVALID_KEY_CHARACTER = re.compile(r"[^\w./ -]" if os.name == "nt" else r"[^\w./ :-]")
_START_ERROR = (
    "Cannot begin a run in MLflow",
    "Check MLFLOW_TRACKING_URI, or run with tracking.enabled=false.",
)

type RunStatus = Literal["RUNNING", "FINISHED", "FAILED", "KILLED"]


@dataclass(frozen=True)
class RunMetadata:
    """What a run is created with.

    Attributes:
        key: Unique and stable identifier. A run with the same key is continued.
        name: Display name.
        parameters: Hyperparameters, logged only if the run has none yet.
        tags: Initial tags.
    """

    key: str
    name: str
    parameters: dict[str, str]
    tags: dict[str, str]


@dataclass(frozen=True)
class DatasetMetadata:
    """A data set that a run reads.

    Attributes:
        name: Display name.
        digest: Identifies its content.
        source: Its location.
        context: What the run uses it for, such as "training".
    """

    name: str
    digest: str
    source: str
    context: str


class Tracker:
    """The tracking interface. This base class records nothing, for `tracking.enabled=false`."""

    @property
    def run_id(self) -> str | None:
        """MLflow's id of the run, or None if the store does not have the run."""
        return None

    @contextmanager
    def track_run(self, run_directory: Path, metadata: RunMetadata) -> Iterator[None]:
        """Start or continue a run, and set its final status from how the block exits.

        Args:
            run_directory: Contains the run's artifacts, and receives its unsent results.
            metadata: Identifies and describes the run.

        Raises:
            AesError: The run cannot be started. Later store failures only log a warning.
        """
        yield

    def start_child(self, metadata: RunMetadata, status: RunStatus = "RUNNING") -> "Tracker":
        """Start or continue the child run `metadata` with `status`, and return its tracker."""
        return Tracker()

    def log(self, step: int, metrics: dict[str, float], prefix: str = "") -> None:
        """Buffer `metrics` for training step `step`, with `prefix` before each name."""

    def flush(self) -> None:
        """Send the buffered results, or queue them on disk if that fails."""

    def set_tags(self, tags: Mapping[str, str]) -> None:
        """Add `tags` to the run, which may have ended."""

    def log_parameters(self, parameters: Mapping[str, str]) -> None:
        """Add those of `parameters` that the run lacks. MLflow cannot change a parameter."""

    def log_datasets(self, datasets: list[DatasetMetadata]) -> None:
        """Record that the run reads `datasets`."""

    def set_status(self, status: RunStatus) -> None:
        """Change the run's status to `status`."""

    def log_artifact(self, path: Path) -> None:
        """Upload the file or directory `path`, which is inside the run directory."""

    def log_model(self, model_directory: Path) -> None:
        """Upload the model saved in `model_directory` as an MLflow model."""

    def publish_model(self, model_directory: Path) -> None:
        """After `log_model`, list `model_directory` under Models, with the run's scores."""


class _UnsentResults(BaseModel):
    """The content of a queue file: whatever the store has not yet received of one run."""

    model_config = ConfigDict(ser_json_inf_nan="constants")

    format: Literal[1] = 1
    experiment: str
    metadata: RunMetadata
    run_id: str | None = None
    metrics: list[tuple[str, float, int, int]] = []  # key, value, timestamp in ms, step
    tags: dict[str, str] = {}
    artifacts: list[Path] = []  # relative to the run directory
    status: tuple[RunStatus, int] | None = None  # with its timestamp in ms
    parameters: dict[str, str] = {}
    datasets: list[DatasetMetadata] = []
    models: dict[str, Path] = {}  # by name; relative to the run directory

    @property
    def is_empty(self) -> bool:
        results: list[object] = [self.metrics, self.tags, self.artifacts, self.status]
        results += [self.parameters, self.datasets, self.models]
        return bool(self.run_id) and not any(results)


@dataclass
class _Connection:
    """A client with a circuit breaker, shared by a run and its children."""

    client: "MlflowClient"
    experiment_name: str
    experiment_id: str
    last_error: AesError | None = None
    # Artifacts can be on another server, so their timeouts do not pause the other requests.
    _retry_times: dict[bool, float] = field(default_factory=lambda: {False: 0.0, True: 0.0})

    def try_request(self, request: Callable[[], None], is_upload: bool = False) -> None:
        """Call `request` unless a recent one timed out. Only the first failure logs a warning."""
        start_time = time.monotonic()
        if start_time < max(self._retry_times[False], self._retry_times[is_upload]):
            return
        try:
            with mlflow_context():
                request()
        except AesError as error:
            duration = time.monotonic() - start_time
            if duration >= _SLOW_FAILURE_SECONDS:
                self._retry_times[is_upload] = time.monotonic() + _BACKOFF_FACTOR * duration
            if not self.last_error:
                log.warning(f"{error}\nUnsent results are kept in the run directory.")
            self.last_error = error


class MlflowTracker(Tracker):
    """Records one run. Create it with `open_tracker` or `start_child`."""

    _run_directory: Path
    _unsent: _UnsentResults

    def __init__(self, connection: _Connection) -> None:
        self._connection, self._client = connection, connection.client
        self._children: list[MlflowTracker] = []
        self._next_flush_time = 0.0
        self._parent_name = ""

    @property
    def run_id(self) -> str | None:
        return self._unsent.run_id

    @contextmanager
    def track_run(self, run_directory: Path, metadata: RunMetadata) -> Iterator[None]:
        self._load_queue(run_directory, metadata)
        with mlflow_context(*_START_ERROR):
            self._find_or_create_run()
        status: RunStatus = "FAILED"
        try:
            self.set_status("RUNNING")
            yield
            status = "FINISHED"
        except KeyboardInterrupt:
            status = "KILLED"
            raise
        finally:
            self.set_status(status)
            for child in self._children:
                child.flush()
            if has_unsent_results(run_directory):
                command = shlex.join(["aes", "sync", str(run_directory)])
                log.warning(f"MLflow has not received all results. Send them with: {command}")

    def start_child(self, metadata: RunMetadata, status: RunStatus = "RUNNING") -> Tracker:
        tags = metadata.tags | {PARENT_TAG: str(self.run_id)}
        child = MlflowTracker(self._connection)
        child._load_queue(self._run_directory, replace(metadata, tags=tags))
        child._parent_name = self._unsent.metadata.name
        self._children.append(child)
        child.set_status(status)
        return child

    def log(self, step: int, metrics: dict[str, float], prefix: str = "") -> None:
        timestamp = _get_timestamp()
        self._unsent.metrics += [
            (sanitize_key(prefix + name), float(value), timestamp, step)
            for name, value in metrics.items()
        ]
        if time.monotonic() >= self._next_flush_time:
            self.flush()

    def set_tags(self, tags: Mapping[str, str]) -> None:
        self._unsent.tags.update(tags)
        self.flush()

    def log_parameters(self, parameters: Mapping[str, str]) -> None:
        self._unsent.parameters.update(parameters)
        self.flush()

    def log_datasets(self, datasets: list[DatasetMetadata]) -> None:
        self._unsent.datasets += datasets
        self.flush()

    def set_status(self, status: RunStatus) -> None:
        self._unsent.status = status, _get_timestamp()
        self.flush()

    def log_artifact(self, path: Path) -> None:
        relative_path = path.absolute().relative_to(self._run_directory)
        if relative_path not in self._unsent.artifacts:
            self._unsent.artifacts.append(relative_path)
        self.flush()

    def log_model(self, model_directory: Path) -> None:
        write_mlflow_metadata(model_directory)
        self.log_artifact(model_directory)

    def publish_model(self, model_directory: Path) -> None:
        name = f"{self._parent_name} {self._unsent.metadata.name}".strip()
        self._unsent.models[name] = model_directory.absolute().relative_to(self._run_directory)
        self.flush()

    def flush(self) -> None:
        try:
            self._send_results()
        finally:
            self._save_queue()
            self._next_flush_time = time.monotonic() + _FLUSH_INTERVAL_SECONDS

    def _send_results(self) -> None:
        """Use independent requests, so that one that is rejected does not block the others."""
        unsent, try_request = self._unsent, self._connection.try_request
        if not unsent.run_id:
            try_request(self._find_or_create_run)
        if not (run_id := unsent.run_id):
            return
        if unsent.metrics:
            try_request(partial(self._send_metrics, run_id))
        if unsent.tags:
            try_request(partial(self._send_tags, run_id))
        if unsent.parameters:
            try_request(partial(self._send_parameters, run_id))
        if unsent.datasets:
            try_request(partial(self._send_datasets, run_id))
        for path in list(unsent.artifacts):
            try_request(partial(self._send_artifact, run_id, path), is_upload=True)
        if not unsent.metrics:  # A model copies its scores from the stored run.
            for name in list(unsent.models):
                try_request(partial(self._send_model, run_id, name), is_upload=True)
        if unsent.status:
            try_request(partial(self._send_status, run_id, *unsent.status))

    def _find_or_create_run(self) -> None:
        metadata, experiment_id = self._unsent.metadata, self._connection.experiment_id
        condition = f"tags.`{RUN_KEY_TAG}` = '{metadata.key}'"
        run = next(iter_search_results(self._client.search_runs, [experiment_id], condition), None)
        if run is None:
            tags = metadata.tags | {RUN_KEY_TAG: metadata.key}
            run = self._client.create_run(experiment_id, tags=tags, run_name=metadata.name)
        if not run.data.params:
            self._add_missing_parameters(run, metadata.parameters)
        self._unsent.run_id = run.info.run_id

    def _add_missing_parameters(self, run: "Run", parameters: dict[str, str]) -> None:
        from mlflow.entities import Param

        parameters = {sanitize_key(key): value for key, value in parameters.items()}
        params = [Param(*item) for item in parameters.items() if item[0] not in run.data.params]
        self._client.log_batch(run.info.run_id, params=params, synchronous=True)

    def _send_parameters(self, run_id: str) -> None:
        self._add_missing_parameters(self._client.get_run(run_id), self._unsent.parameters)
        self._unsent.parameters.clear()

    def _send_datasets(self, run_id: str) -> None:
        from mlflow.entities import Dataset, DatasetInput, InputTag

        inputs = []
        for dataset in self._unsent.datasets:
            name = dataset.name[:_MAX_DATASET_NAME_LENGTH]
            entity = Dataset(name, dataset.digest, "local", json.dumps({"uri": dataset.source}))
            inputs.append(DatasetInput(entity, [InputTag("mlflow.data.context", dataset.context)]))
        self._client.log_inputs(run_id, inputs)
        self._unsent.datasets.clear()

    def _send_model(self, run_id: str, name: str) -> None:
        run = self._client.get_run(run_id)
        directory = self._run_directory / self._unsent.models[name]
        score_keys = [key for key in run.data.metrics if key.startswith(SCORE_PREFIXES)]
        create_logged_model(self._client, run, name, directory, score_keys)
        del self._unsent.models[name]

    def _send_metrics(self, run_id: str) -> None:
        from mlflow.entities import Metric

        metrics = [Metric(*fields) for fields in self._unsent.metrics]
        self._client.log_batch(run_id, metrics, synchronous=True)
        self._unsent.metrics.clear()

    def _send_tags(self, run_id: str) -> None:
        for name, value in self._unsent.tags.items():
            self._client.set_tag(run_id, name, value, synchronous=True)
        self._unsent.tags.clear()

    def _send_artifact(self, run_id: str, relative_path: Path) -> None:
        self._client.log_artifact(run_id, str(self._run_directory / relative_path))
        self._unsent.artifacts.remove(relative_path)

    def _send_status(self, run_id: str, status: RunStatus, timestamp: int) -> None:
        # Setting the same status again would change the end time of a reopened trial.
        if self._client.get_run(run_id).info.status != status:
            if status == "RUNNING":
                self._client.update_run(run_id, status)
            else:
                self._client.set_terminated(run_id, status, timestamp)
        self._unsent.status = None

    def _load_queue(self, run_directory: Path, metadata: RunMetadata) -> None:
        """Take over what an earlier process did not send, possibly to another store."""
        self._run_directory = run_directory.absolute()
        experiment = self._connection.experiment_name
        self._unsent = _UnsentResults(experiment=experiment, metadata=metadata)
        if self._queue_path.exists():
            queued = _read_queue_file(self._queue_path)
            metadata = replace(
                metadata, parameters=metadata.parameters | queued.metadata.parameters
            )
            update = {"experiment": experiment, "metadata": metadata, "run_id": None}
            self._unsent = queued.model_copy(update=update)

    def _save_queue(self) -> None:
        if self._unsent.is_empty:
            self._queue_path.unlink(missing_ok=True)
            with suppress(OSError):  # Other runs of a sweep can still have files in it.
                self._queue_path.parent.rmdir()
        else:
            self._queue_path.parent.mkdir(exist_ok=True)
            write_atomically(self._queue_path, self._unsent.model_dump_json().encode())

    @property
    def _queue_path(self) -> Path:
        return self._run_directory / QUEUE_DIRECTORY_NAME / f"{self._unsent.metadata.key}.json"


def open_tracker(experiment: str, enabled: bool = True) -> Tracker:
    """Connect to the store, so that a misconfiguration is reported before any expensive work.

    Args:
        experiment: Name of the MLflow experiment, which is created if necessary.
        enabled: If false, return a tracker that records nothing and does not import MLflow.

    Raises:
        AesError: The store cannot be opened.
    """
    if not enabled:
        return Tracker()
    with mlflow_context(*_START_ERROR):
        client, experiment_id = open_experiment(experiment)
    return MlflowTracker(_Connection(client, experiment, experiment_id))


def has_unsent_results(run_directory: Path) -> bool:
    """Return whether the run or sweep in `run_directory` has results that MLflow lacks."""
    return bool(_list_queue_files(run_directory))


def send_unsent_results(run_directory: Path) -> int:
    """Send the results queued in `run_directory`, and return the number of runs they belong to.

    No other process may be writing to `run_directory`.

    Raises:
        AesError: The store is not the run's store, or some results are still unsent.
    """
    paths = _list_queue_files(run_directory)
    message = f"Cannot send the results of {run_directory}"
    advice = "Use the working directory and the MLFLOW_TRACKING_URI that the run was started with."
    connection = None
    for path in paths:
        unsent = _read_queue_file(path)
        if connection is None:
            with mlflow_context(message, advice):
                client = create_client(get_store_uri())
                run = client.get_run(unsent.run_id or unsent.metadata.tags[PARENT_TAG])
            connection = _Connection(client, unsent.experiment, run.info.experiment_id)
        tracker = MlflowTracker(connection)
        tracker._run_directory, tracker._unsent = run_directory.absolute(), unsent
        tracker.flush()
    if connection and connection.last_error:
        raise AesError(f"{message}. {connection.last_error}")
    return len(paths)


def _list_queue_files(run_directory: Path) -> list[Path]:
    return sorted((run_directory / QUEUE_DIRECTORY_NAME).glob("[!.]*.json"))


def _read_queue_file(path: Path) -> _UnsentResults:
    advice = "Delete it to discard its unsent results."
    try:
        unsent = _UnsentResults.model_validate_json(path.read_bytes())
    except ValidationError:
        raise InputError(f"{path} is corrupt or from a newer version of aes. {advice}") from None
    has_external_path = any(
        artifact.anchor or ".." in artifact.parts
        for artifact in [*unsent.artifacts, *unsent.models.values()]
    )
    if has_external_path or unsent.metadata.key != path.stem:
        raise InputError(f"{path} refers to files outside its run directory. {advice}")
    return unsent


def sanitize_key(key: str) -> str:
    """Return `key` in a form that MLflow accepts: it rejects a whole batch for one invalid key."""
    key = _INVALID_KEY_CHARACTER.sub("_", key.replace("@", "_at_"))[:_MAX_KEY_LENGTH]
    segments = [segment if segment.strip(".") else "_" for segment in key.split("/")]
    return "/".join(segments)[:_MAX_KEY_LENGTH]


def _get_timestamp() -> int:
    return time.time_ns() // 1_000_000
