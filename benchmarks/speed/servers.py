"""`aes ui` and `aes serve`, through loopback HTTP."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import Request, urlopen

from aes_core.tracking.server import LOOPBACK_ADDRESS, open_listener
from articles import iter_batches
from timing import AES_COMMAND, Row, time_command


def measure_servers(root: Path) -> Iterator[Row]:
    with TemporaryDirectory() as directory, chdir(directory):
        time_command([*AES_COMMAND, "run", "shte_newsroom", "--sample", "training.max_steps=2"])
        with _start_server("ui") as (_, seconds):
            yield Row("`aes ui` to its first response", f"{seconds:.1f} s", "", "", "under 5 s")
        with _start_server("serve") as (url, seconds):
            yield Row("`aes serve` to its first response", f"{seconds:.1f} s", "", "", "")
            batches = iter_batches("many", root)
            _time_requests(url, next(batches), 300)
            for request_size in (1, 300):
                texts = next(batches)
                rate = len(texts) / _time_requests(url, texts, request_size)
                yield Row(
                    f"`aes serve`, articles in requests of {request_size}",
                    f"{rate:.0f}/s",
                    "",
                    "",
                    "",
                )


def _time_requests(url: str, texts: list[str], texts_per_request: int) -> float:
    start = time.perf_counter()
    for group in batched(texts, texts_per_request, strict=False):
        body, headers = json.dumps({"inputs": group}), {"Content-Type": "application/json"}
        with urlopen(Request(f"{url}/invocations", body.encode(), headers)) as response:
            response.read()
    return time.perf_counter() - start


@contextmanager
def _start_server(command: str) -> Iterator[tuple[str, float]]:
    """Yield the URL of the server that `command` starts, and the seconds until it responded."""
    with open_listener(0) as listener:
        port = listener.getsockname()[1]
    url, start = f"http://{LOOPBACK_ADDRESS}:{port}", time.perf_counter()
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    arguments = [*AES_COMMAND, command, "--port", str(port)]
    with subprocess.Popen(arguments, start_new_session=True, **streams) as process:
        try:
            while not _is_responding(url):
                if process.poll() is not None:
                    raise RuntimeError(f"aes {command} exited with status {process.returncode}.")
                time.sleep(0.05)
            yield url, time.perf_counter() - start
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def _is_responding(url: str) -> bool:
    with suppress(OSError), urlopen(f"{url}/health"):
        return True
    return False
