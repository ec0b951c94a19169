"""The time and memory of each command and public call, on a small and a large input. Linux only.

python benchmarks/scale.py PAIRS [PATTERN]

PAIRS is a corpus file of news articles. PATTERN selects the jobs whose command matches it. Memory
is the main process's peak of anonymous pages, so the page cache does not count.
"""

import os
import re
import shlex
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from tabulate import tabulate

from aes_core.data.pairs import Pair, read_pairs
from aes_core.data.settings import DataSettings
from scale_inputs import write_corpus, write_document

_INPUT_NAME = re.compile(r"(?:book|rows)\.\w+")
_WORDS, _ROWS, _TRAINING_ROWS = (2_000, 200_000), (20, 2_000), (500, 50_000)
_SHORT_RUN = "training.max_steps=20 data.validation=held_out.jsonl data.test=held_out.jsonl"
_PYTHON_PREAMBLE = (
    "import json; from aes_core import *; "
    "read_text = lambda path: next(read_documents(path)).text; "
    "read_rows = lambda path: list(map(json.loads, open(path))); "
)


@dataclass(frozen=True)
class Job:
    """A `command` of aes or a Python expression, and the `sizes` of its input.

    The input is book.*, whose size is in words, or rows.*, whose size is in rows.
    """

    command: str
    sizes: tuple[int, int]


_JOBS = [
    *(Job(f"summarize book.{s}", _WORDS) for s in ("txt", "pdf", "docx", "html", "srt", "eml")),
    Job("summarize book.txt --ratio 0.2", _WORDS),
    Job("summarize book.txt --query police", _WORDS),
    Job("summarize book.txt --format html", _WORDS),
    Job("summarize book.txt --model lexrank", _WORDS),
    Job("summarize book.txt --model textrank", _WORDS),
    Job(
        "Summarizer.load().summarize(read_text('book.txt'), words=900, length_function=len)", _WORDS
    ),
    Job("Summarizer.load().match(read_text('book.txt'), 'Police closed the road.')", _WORDS),
    Job("summarize rows.jsonl --format csv", _ROWS),
    Job("summarize rows.xlsx --format csv", _ROWS),
    Job("summarize rows.jsonl --format json", _ROWS),
    Job("summarize rows.jsonl --format json --jobs 2", _ROWS),
    Job("summarize rows.jsonl --query police", _ROWS),
    Job("summarize rows.jsonl --query police --query-scorer cross_encoder", (2, 200)),
    Job("summarize rows.jsonl --model lexrank", _ROWS),
    Job("summarize rows.jsonl --together", _ROWS),
    Job("evaluate rows.jsonl --model general --model lexrank --metric redundancy", _ROWS),
    Job("evaluate rows.jsonl --predictions rows.jsonl", _ROWS),
    Job("check salience data.train=rows.jsonl", _TRAINING_ROWS),
    Job(f"run salience data.train=rows.jsonl {_SHORT_RUN}", _TRAINING_ROWS),
    Job(
        "run('salience', {'training.max_steps': 20}, train=read_rows('rows.jsonl'))", (500, 10_000)
    ),
    Job(f"compare salience --seeds 4 data.train=rows.jsonl {_SHORT_RUN}", _ROWS),
]


@click.command(help=__doc__)
@click.argument("source", type=click.Path(exists=True, path_type=Path))
@click.argument("pattern", default="")
def main(source: Path, pattern: str) -> None:
    pairs = list(read_pairs(source, DataSettings(train=str(source))))
    table = []
    for job in _JOBS:
        if re.search(pattern, job.command):
            table.append([job.command, *(_measure_job(job, size, pairs) for size in job.sizes)])
            click.echo(" | ".join(table[-1]), err=True)
    click.echo(tabulate(table, ["Job", "Small", "Large"], "github"))


def _measure_job(job: Job, size: int, pairs: Sequence[Pair]) -> str:
    (input_name,) = set(_INPUT_NAME.findall(job.command))
    is_document = input_name.startswith("book")
    if "(" in job.command:
        arguments = ["-c", _PYTHON_PREAMBLE + job.command]
    else:
        arguments = ["-m", "aes_core", *shlex.split(job.command)]
    with TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        (write_document if is_document else write_corpus)(directory / input_name, pairs, size)
        write_corpus(directory / "held_out.jsonl", pairs[-100:], 100)
        start = time.monotonic()
        megabytes = _run_python(arguments, directory)
        seconds = time.monotonic() - start
    return f"{size:,} {'words' if is_document else 'rows'}: {seconds:.1f} s, {megabytes:,} MB"


def _run_python(arguments: list[str], directory: Path) -> int:
    """Run Python with `arguments` and an empty cache. Return its peak memory in megabytes."""
    log_path, peak_kilobytes = directory / "stderr.log", 0
    with log_path.open("w") as log:
        process = subprocess.Popen(
            [sys.executable, *arguments],
            cwd=directory,
            env=os.environ | {"AES_CACHE": str(directory / "cache")},
            stdout=subprocess.DEVNULL,
            stderr=log,
        )
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            sizes = map(int, re.findall(r"RssAnon:\s*(\d+)", status))
            peak_kilobytes = max([peak_kilobytes, *sizes])
            time.sleep(0.02)
    if process.returncode:
        raise click.ClickException(log_path.read_text())
    return peak_kilobytes // 1024


if __name__ == "__main__":
    main()
