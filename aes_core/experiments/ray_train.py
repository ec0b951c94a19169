"""Data-parallel training on Ray Train. Import this module only inside `ray_session`.

Ray Train places and watches the workers, and each one calls `train_recipe`. Rank 0 sends its
metrics and log messages to the driver, which is the only process that writes to MLflow.
"""

import logging
import socket
import threading
import traceback
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from ipaddress import ip_address
from itertools import count
from pathlib import Path
from uuid import uuid4

import ray
import torch
import torch.distributed as dist
from ray import train
from ray.train.collective import broadcast_from_rank_zero
from ray.train.torch import get_device
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
from ray.util.queue import Empty, Queue
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from aes_core.console import log, show_progress
from aes_core.environment import override_environment
from aes_core.errors import AesError, InputError
from aes_core.experiments.ray_backend import GpuSharingConfig
from aes_core.experiments.ray_workers import (
    MAX_WORKER_RESTARTS,
    TrainingTask,
    WorkerEnvironment,
    WorkerResources,
)
from aes_core.storage import remove_path
from aes_core.tracking.tracker import Tracker
from aes_core.training.trainer import defer_interrupts, train_recipe, translate_resource_errors
from aes_core.training.worker_group import DistributedWorkerGroup, WorkerGroup, WorkerLostError

_POLL_INTERVAL_SECONDS = 1
# It must exceed a validation on rank 0. Ray Train detects a dead worker much sooner.
_COLLECTIVE_TIMEOUT = timedelta(hours=2)


@dataclass(frozen=True)
class _LoggedMetrics:
    step: int
    metrics: dict[str, float]


@dataclass(frozen=True)
class _LogMessage:
    level: int
    text: str


class _FlushRequest:
    """Sent before each checkpoint."""


@dataclass(frozen=True)
class _Attempt:
    """What the workers of one start or restart receive.

    Attributes:
        scratch_directory: Shared by all nodes. It holds Ray Train's files and the rendezvous file.
        messages: To the driver: instances of the classes above, or the `AesError` of a failure.
        interrupts: To rank 0: any item ends training after the current step, with a checkpoint.
    """

    task: TrainingTask
    environment: WorkerEnvironment
    resources: WorkerResources
    scratch_directory: Path
    messages: Queue
    interrupts: Queue


# In the driver.


def run_workers(
    task: TrainingTask, environment: WorkerEnvironment, resources: WorkerResources, tracker: Tracker
) -> None:
    """Train `task` to its end. If a worker dies, restart all of them from the checkpoint.

    Args:
        task: Its checkpoint holds the result.
        environment: The driver's state, for the workers.
        resources: The number of workers, and what each one reserves.
        tracker: Receives the metrics.

    Raises:
        KeyboardInterrupt: On Ctrl-C or SIGTERM, after saving a checkpoint if training has started.
        AesError: A worker raised an exception, or workers died repeatedly without progress.
    """
    logging.getLogger("ray.train").setLevel(logging.CRITICAL)
    failure_count, checkpoint_time = 0, _get_modification_time(task.checkpoint_path)
    while True:
        with _open_attempt(task, environment, resources) as attempt:
            cause = _run_attempt(attempt, tracker)
        if cause is None:
            return
        previous_time = checkpoint_time
        checkpoint_time = _get_modification_time(task.checkpoint_path)
        failure_count = failure_count + 1 if checkpoint_time == previous_time else 1
        if failure_count > MAX_WORKER_RESTARTS:
            raise AesError(
                f"A worker died {failure_count} times without a new checkpoint. {cause} "
                "Add --resume to try again."
            )
        log.warning("A worker died. All workers restart from the last checkpoint.")


def _get_modification_time(path: Path) -> int | None:
    return path.stat().st_mtime_ns if path.exists() else None


@contextmanager
def _open_attempt(
    task: TrainingTask, environment: WorkerEnvironment, resources: WorkerResources
) -> Iterator[_Attempt]:
    node_id = ray.get_runtime_context().get_node_id()  # The queues must outlive a worker's node.
    options = {"num_cpus": 0, "scheduling_strategy": NodeAffinitySchedulingStrategy(node_id, False)}
    directory = task.checkpoint_path.with_name(".workers")
    with ExitStack() as stack:
        remove_path(directory)  # A killed driver leaves it behind.
        directory.mkdir()
        stack.callback(remove_path, directory)
        messages, interrupts = Queue(actor_options=options), Queue(actor_options=options)
        stack.callback(messages.shutdown, force=True)
        stack.callback(interrupts.shutdown, force=True)
        yield _Attempt(task, environment, resources, directory, messages, interrupts)


def _run_attempt(attempt: _Attempt, tracker: Tracker) -> str | None:
    """Relay the workers' messages until they end. Return the cause if one of them died."""
    has_started = False
    failures: list[AesError] = []
    with (
        defer_interrupts(threading.Event()) as interrupted,
        show_progress(count(), "Training", "steps") as progress_bar,
    ):
        outcome = _start_ray_trainer(attempt)
        while not (outcome.done() and attempt.messages.empty()):
            if interrupted.is_set() and not has_started:
                raise KeyboardInterrupt
            if interrupted.is_set() and attempt.interrupts.empty():
                attempt.interrupts.put(True)
            try:
                message = attempt.messages.get(timeout=_POLL_INTERVAL_SECONDS)
            except Empty:
                continue
            has_started = True
            match message:
                case _LoggedMetrics(step, metrics):
                    tracker.log(step, metrics)
                    progress_bar.update(step - progress_bar.n)
                case _LogMessage(level, text):
                    log.log(level, text)
                case _FlushRequest():
                    tracker.flush()
                case _:
                    failures.append(message)
    if failures:
        raise failures[0]
    if interrupted.is_set():
        raise KeyboardInterrupt
    try:
        outcome.result()
    except train.TrainingFailedError as error:
        return str(error).strip().splitlines()[-1]
    return None


def _start_ray_trainer(attempt: _Attempt) -> Future[None]:
    """Run `fit` in a thread. In the main thread it would abort on Ctrl-C, without a checkpoint."""
    resources = attempt.resources
    trainer = DataParallelTrainer(
        partial(_run_worker, attempt),
        backend_config=GpuSharingConfig(),
        scaling_config=train.ScalingConfig(
            num_workers=resources.worker_count,
            use_gpu=resources.use_gpu,
            resources_per_worker={"CPU": resources.cpu_count},
        ),
        run_config=train.RunConfig(name="ray", storage_path=str(attempt.scratch_directory)),
    )
    outcome: Future[None] = Future()

    def fit_trainer() -> None:
        try:
            trainer.fit()
        except BaseException as error:
            outcome.set_exception(error)
        else:
            outcome.set_result(None)

    threading.Thread(target=fit_trainer, daemon=True).start()
    return outcome


# In a worker.


def _run_worker(attempt: _Attempt) -> None:
    thread_count = max(1, int(attempt.resources.cpu_count))
    try:
        with attempt.environment.apply_to_worker(thread_count), translate_resource_errors():
            _train_shard(attempt)
    except KeyboardInterrupt:
        pass  # The driver requested it, and the checkpoint is saved.
    except WorkerLostError:
        raise
    except Exception as error:
        # A restart would fail in the same way, so the driver raises this instead.
        if isinstance(error, AesError):
            failure_type = InputError if isinstance(error, InputError) else AesError
            attempt.messages.put(failure_type(str(error)))
        else:
            attempt.messages.put(AesError(f"A worker failed.\n{traceback.format_exc()}"))
        raise


def _train_shard(attempt: _Attempt) -> None:
    device = get_device() if attempt.resources.use_gpu else torch.device("cpu")
    plan = attempt.task.build_plan(str(device))
    plan.load_data()  # The driver has logged this call's messages, so they are not forwarded.
    with _join_worker_group(attempt.scratch_directory, device) as group:
        tracker, interrupted = Tracker(), threading.Event()
        if group.rank == 0:
            tracker = _QueueTracker(attempt.messages)
            log.setLevel(logging.INFO)
            log.addHandler(_QueueLogHandler(attempt.messages))
            arguments = attempt.interrupts, interrupted
            threading.Thread(target=_wait_for_interrupt, args=arguments, daemon=True).start()
        path = attempt.task.checkpoint_path
        train_recipe(plan, path, tracker, group=group, interrupted=interrupted)


@contextmanager
def _join_worker_group(scratch_directory: Path, device: torch.device) -> Iterator[WorkerGroup]:
    context = train.get_context()
    if device.type == "cuda":
        torch.cuda.set_device(device)
    store_path = scratch_directory / broadcast_from_rank_zero(uuid4().hex)
    store = dist.FileStore(str(store_path), context.get_world_size())  # type: ignore[attr-defined]
    with override_environment(_get_interface_variables()):
        dist.init_process_group(
            "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo",
            store=store,
            rank=context.get_world_rank(),
            world_size=context.get_world_size(),
            timeout=_COLLECTIVE_TIMEOUT,
        )
        yield DistributedWorkerGroup()
        dist.destroy_process_group()


def _get_interface_variables() -> dict[str, str]:
    """Keep Gloo and NCCL on loopback if Ray is. By default they listen on the network address."""
    if not ip_address(ray.util.get_node_ip_address()).is_loopback:
        return {}
    return dict.fromkeys(("GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"), socket.if_indextoname(1))


def _wait_for_interrupt(interrupts: Queue, interrupted: threading.Event) -> None:
    with suppress(ray.exceptions.RayError):  # The driver ends the queue's actor.
        interrupts.get()
        interrupted.set()


class _QueueTracker(Tracker):
    def __init__(self, messages: Queue) -> None:
        self._messages = messages

    def log(self, step: int, metrics: dict[str, float], prefix: str = "") -> None:
        self._messages.put(_LoggedMetrics(step, {prefix + name: metrics[name] for name in metrics}))

    def flush(self) -> None:
        self._messages.put(_FlushRequest())


class _QueueLogHandler(logging.Handler):
    def __init__(self, messages: Queue) -> None:
        super().__init__()
        self._messages = messages

    def emit(self, record: logging.LogRecord) -> None:
        self._messages.put(_LogMessage(record.levelno, record.getMessage()))
