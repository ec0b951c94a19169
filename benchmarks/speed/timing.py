"""Interleaved timing of workloads, each in a separate process to isolate its peak memory."""

import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path

AES_COMMAND = [sys.executable, "-m", "aes_core"]

Workload = Callable[[], int]
"""Runs one round, and returns the number of units that it processed."""

_workload: Workload


@dataclass(frozen=True)
class Timing:
    rates: list[float]  # units per second, for each round
    megabytes: float

    @property
    def rate(self) -> float:
        return statistics.median(self.rates)

    def format_rate(self) -> str:
        return f"{self.rate:,.{int(self.rate < 100)}f}/s {self._format_spread_and_memory()}"

    def format_seconds(self) -> str:
        return f"{1 / self.rate:.3g} s {self._format_spread_and_memory()}"

    def _format_spread_and_memory(self) -> str:
        spread = (max(self.rates) - min(self.rates)) / 2 / self.rate
        return f"±{spread:.0%}, {self.megabytes:,.0f} MB"


@dataclass(frozen=True)
class Row:
    job: str
    aes: str
    baseline: str
    result: str
    target: str


def format_speedup(timing: Timing, baseline: Timing) -> str:
    return f"{timing.rate / baseline.rate:.1f}x"


def run_interleaved(setups: Sequence[Callable[[], Workload]], rounds: int) -> list[Timing]:
    """Time the workload that each of `setups` returns: one warm-up round, then `rounds` rounds."""
    with ExitStack() as stack:
        pools = [stack.enter_context(ProcessPoolExecutor(1, get_context("spawn"))) for _ in setups]
        for pool, setup in zip(pools, setups, strict=True):
            pool.submit(_warm_up, setup).result()
        rates = [[pool.submit(_time_round).result() for pool in pools] for _ in range(rounds)]
        peaks = [pool.submit(get_peak_megabytes).result() for pool in pools]
    return [
        Timing(list(round_rates), peak)
        for round_rates, peak in zip(zip(*rates, strict=True), peaks, strict=True)
    ]


def time_command(
    arguments: Sequence[object], until: str | None = None, **environment: str
) -> Timing:
    """Time the process `arguments` until it exits, or logs a line that starts with `until`."""
    start = time.perf_counter()
    pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    with subprocess.Popen(
        list(map(str, arguments)), env=os.environ | environment, **pipes
    ) as process:
        log_lines = []
        for line in process.stderr:
            log_lines.append(line.decode())
            if until and log_lines[-1].startswith(until):
                process.kill()
                break
        _, status, usage = os.wait4(process.pid, 0)
    if status and not (until and log_lines[-1].startswith(until)):
        raise RuntimeError("".join(log_lines))
    return Timing([1 / (time.perf_counter() - start)], usage.ru_maxrss / 1024)


def merge_timings(timings: Sequence[Timing]) -> Timing:
    return Timing([timing.rate for timing in timings], max(timing.megabytes for timing in timings))


def get_peak_megabytes() -> float:
    """Return the peak GPU memory if a GPU was used, or else the peak resident memory."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        return torch.cuda.max_memory_reserved() / 2**20
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def _warm_up(setup: Callable[[], Workload]) -> None:
    global _workload
    _workload = setup()
    _workload()


def _time_round() -> float:
    start = time.perf_counter()
    return _workload() / (time.perf_counter() - start)
