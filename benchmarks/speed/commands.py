"""Whole commands, from the start of their process."""

import json
import sys
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from aes_core.text.sentences import join_text
from articles import read_split
from timing import AES_COMMAND, Row, merge_timings, time_command


def measure_startup(root: Path) -> Iterator[Row]:
    with TemporaryDirectory() as directory, chdir(directory):
        # First, because reading the article raises the peak memory that a child inherits.
        timing = merge_timings([time_command([*AES_COMMAND, "recipes"]) for _ in range(5)])
        yield Row(
            "`aes recipes`", timing.format_seconds(), "", f"{1 / timing.rate:.1f} s", "under 1 s"
        )
        article = next(read_split(root, "test")).document
        Path("article.txt").write_text(join_text(article, " "))
        commands = [
            [*AES_COMMAND, "summarize", "article.txt"],
            [sys.executable, "-c", "import torch"],
        ]
        rounds = [list(map(time_command, commands)) for _ in range(8)][1:]
        aes_timing, torch_timing = map(merge_timings, zip(*rounds, strict=True))
        yield Row(
            "`aes summarize article.txt`",
            aes_timing.format_seconds(),
            f"`import torch` {torch_timing.format_seconds()}",
            f"{torch_timing.rate / aes_timing.rate:.2f} of its time",
            "at most 1.2",
        )
        run_command = [*AES_COMMAND, "run", "shte_cnndm", f"data.root={root}"]
        for label, caches, target in (("cold", "abc", 30), ("warm", "abc", 5)):
            timing = merge_timings(
                [time_command(run_command, "Training on", AES_CACHE=cache) for cache in caches]
            )
            job, result = f"Files to the first step, {label}", f"{1 / timing.rate:.1f} s"
            yield Row(job, timing.format_seconds(), "", result, f"under {target} s")


def measure_quality(root: Path) -> Iterator[Row]:
    with TemporaryDirectory() as directory, chdir(directory):
        run_command = [
            *AES_COMMAND,
            "run",
            "salience_small_cnndm",
            f"data.root={root}",
            "training.max_minutes=4",
        ]
        peak_megabytes = time_command([*run_command, "--output", "run"]).megabytes
        metrics = json.loads(Path("run/metrics.json").read_bytes())
    model, lead = (metrics["systems"][name]["rouge1"] for name in ("model", "lead"))
    yield Row(
        "`salience_small_cnndm` for 4 minutes, test ROUGE-1",
        f"{model:.2f} after {metrics['training']['steps']:,} steps, {peak_megabytes:,.0f} MB",
        f"{metrics['lead']} {lead:.2f}",
        f"{model - lead:+.2f}",
        "+3.5",
    )


def measure_workers(root: Path) -> Iterator[Row]:
    """Compare two data-parallel workers with one process, by the time in the training loop."""
    two_worker_rate = _measure_training_rate(root, worker_count=2, thread_count=1)
    one_thread_rate = _measure_training_rate(root, worker_count=1, thread_count=1)
    two_thread_rate = _measure_training_rate(root, worker_count=1, thread_count=2)
    yield Row(
        "Training word salience with `training.workers=2`, documents",
        f"{two_worker_rate:.0f}/s",
        f"one worker {one_thread_rate:.0f}/s; with two threads {two_thread_rate:.0f}/s",
        f"{two_worker_rate / one_thread_rate:.1f}x; {two_worker_rate / two_thread_rate:.1f}x",
        "",
    )


def _measure_training_rate(root: Path, worker_count: int, thread_count: int) -> float:
    """Return the documents per second of a short run on the corpus in `root`."""
    batch_size = 32
    overrides = [
        f"data.root={root}",
        "data.test=validation*",
        f"training.batch_size={batch_size}",
        "training.max_steps=200",
        "training.validation_documents=32",
        f"training.workers={worker_count}",
    ]
    with TemporaryDirectory() as directory, chdir(directory):
        command = [*AES_COMMAND, "run", "salience_small_cnndm", *overrides, "--output", "run"]
        time_command(command, OMP_NUM_THREADS=str(thread_count))
        training = json.loads(Path("run/metrics.json").read_bytes())["training"]
    return batch_size * training["steps"] / training["seconds"]
