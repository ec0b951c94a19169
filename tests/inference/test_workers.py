import multiprocessing
import os
from itertools import islice, repeat

import pytest

from aes_core import InputError, Summarizer
from aes_core.errors import AesError
from aes_core.inference import summarizer as summarizer_module
from aes_core.inference import workers
from factories import ARTICLE, write_jsonl

TEXTS = [ARTICLE[: 60 + 25 * index] for index in range(12)]
TEXTS += ["", ["Ann: The pier shut.", "Staff left.", "Bo: Wheat rose."]]


@pytest.fixture(scope="module")
def bundled():
    return Summarizer.load(device="cpu")


@pytest.fixture(autouse=True)
def _use_small_groups(monkeypatch):
    monkeypatch.setattr(summarizer_module, "_GROUP_CHARACTERS", 500)


@pytest.mark.parametrize(
    "options", [{}, {"words": 90, "query": "ferry", "length_function": lambda text: len(text) / 2}]
)
def test_summaries_equal_those_of_one_job(bundled, options):
    def collect_results(jobs):
        summaries = bundled.summarize_many(TEXTS, jobs=jobs, **options)
        return [(summary, summary.keywords) for summary in summaries]

    assert collect_results(2) == collect_results(1)


def test_spawned_workers_give_the_same_summaries(bundled, monkeypatch):
    monkeypatch.setattr(workers, "_START_METHOD", "spawn")
    summaries = list(bundled.summarize_many(TEXTS[:1], jobs=2))
    assert summaries == list(bundled.summarize_many(TEXTS[:1]))


@pytest.mark.parametrize("output_format", ["json", "html"])
def test_command_output_equals_that_of_one_job(aes, output_format):
    write_jsonl("rows.jsonl", [{"text": text, "query": "café"} for text in TEXTS])
    single, parallel = (
        aes("summarize", "rows.jsonl", "--format", output_format, "--jobs", jobs) for jobs in (1, 2)
    )
    assert parallel.stdout == single.stdout
    assert sorted(parallel.stderr.splitlines()) == sorted(single.stderr.splitlines())


def test_closing_an_unbounded_iteration_stops_the_workers(bundled):
    other_processes = set(multiprocessing.active_children())
    summaries = bundled.summarize_many(repeat(ARTICLE), jobs=2)
    assert len(list(islice(summaries, 3))) == 3
    summaries.close()
    assert set(multiprocessing.active_children()) <= other_processes


def test_earlier_summaries_precede_an_input_error(bundled):
    summaries = bundled.summarize_many([ARTICLE * 2, 5], jobs=2)
    assert next(summaries).sentences
    with pytest.raises(InputError, match="must be a string"):
        next(summaries)


def test_terminated_worker_is_reported():
    with pytest.raises(AesError, match="worker process terminated"):
        list(workers.map_in_workers(os._exit, [1], 2))


@pytest.mark.parametrize("jobs", [0, -1, 1.5, None])
def test_invalid_job_count_is_rejected(bundled, jobs):
    with pytest.raises(InputError, match="jobs must be"):
        bundled.summarize_many([], jobs=jobs)
