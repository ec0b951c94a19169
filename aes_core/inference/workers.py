"""An ordered, lazy map over local worker processes."""

import logging
import multiprocessing
import os
import pickle
import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import torch

from aes_core.console import log
from aes_core.errors import AesError, InputError
from aes_core.interfaces.registry import get_registry

# A forked worker shares the loaded model and needs no imports, but only Linux forks safely.
_START_METHOD = "fork" if sys.platform == "linux" else "spawn"
# One task runs while the next one waits, so a worker is never idle.
_PENDING_TASKS_PER_WORKER = 2

# The initializer sets it in each worker process. The parent process never does.
_worker_function: Callable[[Any], Any]


def map_in_workers[T, R](
    function: Callable[[T], R], items: Iterable[T], worker_count: int
) -> Iterator[R]:
    """Yield `function` of each of `items`, in order, with the log messages of each call.

    Args:
        function: It is sent to each worker once. Except on Linux, it must be picklable.
        items: They are read a bounded number ahead. If that raises an exception, the results of
            the earlier items are yielded first.
        worker_count: The number of processes, each with one torch thread. It is limited to the
            number of CPUs.

    Raises:
        AesError: A worker process terminated.
    """
    worker_count = min(worker_count, os.cpu_count() or 1)
    executor = ProcessPoolExecutor(
        worker_count,
        multiprocessing.get_context(_START_METHOD),
        _initialize_worker,
        (_serialize_function(function), get_registry().plugin_files),
    )
    pending: deque[Future[bytes]] = deque()
    try:
        for future in _submit_tasks(executor, items):
            pending.append(future)
            if len(pending) > _PENDING_TASKS_PER_WORKER * worker_count:
                yield _receive_result(pending.popleft())
        yield from map(_receive_result, pending)
    except BrokenProcessPool:
        raise AesError(
            "A worker process terminated, possibly for lack of memory. Use fewer jobs."
        ) from None
    finally:
        executor.shutdown(cancel_futures=True)


def _serialize_function(function: Callable[[Any], Any]) -> Callable[[Any], Any] | bytes:
    """Pickle `function` for a spawned worker, which has to load the plugin files first."""
    if _START_METHOD == "fork":
        return function
    try:
        return pickle.dumps(function)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise InputError(
            f"With jobs above 1, define length_function and components at module level. {error}"
        ) from None


def _submit_tasks(executor: ProcessPoolExecutor, items: Iterable[Any]) -> Iterator[Future[bytes]]:
    """Yield a future per item. An exception from `items` becomes a last, failed future."""
    try:
        for item in items:
            yield executor.submit(_run_task, item)
    except Exception as error:
        failure: Future[bytes] = Future()
        failure.set_exception(error)
        yield failure


def _receive_result(future: Future[bytes]) -> Any:
    result, messages = pickle.loads(future.result())
    for level, message in messages:
        log.log(level, message)
    return result


def _initialize_worker(function: Callable[[Any], Any] | bytes, plugin_files: list[Path]) -> None:
    global _worker_function
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent handles Ctrl-C.
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    torch.set_num_threads(1)
    for path in plugin_files:
        get_registry().add_plugin_file(path)
    _worker_function = pickle.loads(function) if isinstance(function, bytes) else function


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run_task(item: Any) -> bytes:
    handler = BufferingHandler(sys.maxsize)
    log.handlers, log.propagate = [handler], False
    log.setLevel(logging.INFO)
    result = _worker_function(item)
    # The executor's own pickler would open a shared memory file for each tensor.
    return pickle.dumps((result, [(entry.levelno, entry.getMessage()) for entry in handler.buffer]))
