"""Summaries and their scores on one core, compared with sumy's TextRank and stock rouge-score."""

import re
import statistics
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import chain, cycle, islice
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from aes_core import split_sentences
from articles import SHORT_ARTICLE_WORDS, iter_batches, read_split, restore_raw_text
from timing import Row, Timing, Workload, format_speedup, run_interleaved

_WORD = re.compile(r"[^\W\d_][\w'-]*")


def measure_summarizing(root: Path) -> Iterator[Row]:
    for job, label, target in (
        ("short", f"`summarize_many`, articles under {SHORT_ARTICLE_WORDS} words", "2x"),
        ("many", "`summarize_many`, articles", "2x"),
        ("one", "`summarize`, one article", "1x"),
        ("long", "`summarize`, 2,000 sentences", "10x"),
    ):
        setups = [partial(setup, job, root) for setup in (_set_up_aes, _set_up_text_rank)]
        timing, baseline = run_interleaved(setups, rounds=3 if job == "long" else 5)
        format_timing = Timing.format_rate if job in ("short", "many") else Timing.format_seconds
        yield Row(
            label,
            format_timing(timing),
            f"TextRank {format_timing(baseline)}",
            format_speedup(timing, baseline),
            target,
        )
    yield _compare_with_lede(root)
    timing, baseline = run_interleaved(
        [partial(_set_up_jobs, root, jobs) for jobs in (2, 1)], rounds=3
    )
    yield Row(
        "`summarize_many` with `jobs=2`, 4,000 articles",
        timing.format_rate(),
        f"one job {baseline.format_rate()}",
        format_speedup(timing, baseline),
        "1.7x",
    )
    timing, baseline = run_interleaved(
        [partial(_set_up_scoring, root, uses_aes) for uses_aes in (True, False)], rounds=5
    )
    baseline_text = f"rouge-score {baseline.format_rate()}"
    yield Row(
        "Scoring, pairs",
        timing.format_rate(),
        baseline_text,
        format_speedup(timing, baseline),
        "3x",
    )


def _compare_with_lede(root: Path) -> Row:
    """lede is the fastest peer, so its ROUGE-1 stands beside its speed."""
    import lede

    from aes_core import Summarizer
    from aes_core.evaluation.rouge import compute_rouge

    setups = [partial(_set_up_aes, "many", root), partial(_set_up_lede, root)]
    timing, baseline = run_interleaved(setups, rounds=5)
    pairs = list(islice(read_split(root, "test"), 1000))
    texts = [restore_raw_text(pair.document) for pair in pairs]
    summaries = {
        "aes": [summary.sentences for summary in Summarizer.load().summarize_many(texts)],
        "lede": [split_sentences(str(lede.summarize(text))) for text in texts],
        "lead": [split_sentences(text)[:3] for text in texts],
    }
    references = [[split_sentences(pair.summary)] for pair in pairs]
    rouge1 = {
        name: statistics.mean(scores[0] for scores in map(compute_rouge, sentences, references))
        for name, sentences in summaries.items()
    }
    return Row(
        f"`summarize_many`, articles, where Lead-3 has ROUGE-1 {rouge1['lead']:.1f}",
        f"{timing.format_rate()}; ROUGE-1 {rouge1['aes']:.1f}",
        f"lede {baseline.format_rate()}; ROUGE-1 {rouge1['lede']:.1f}",
        format_speedup(timing, baseline),
        "",
    )


def _set_up_aes(job: str, root: Path) -> Workload:
    import torch

    from aes_core import Summarizer

    torch.set_num_threads(1)
    summarizer, batches = (
        Summarizer.load(device="cpu"),
        iter(list(islice(iter_batches(job, root), 6))),
    )
    if job in ("short", "many"):
        return lambda: len(list(summarizer.summarize_many(next(batches))))
    return lambda: len(list(map(summarizer.summarize, next(batches))))


def _set_up_jobs(root: Path, jobs: int) -> Workload:
    import torch

    from aes_core import Summarizer

    torch.set_num_threads(1)
    summarizer = Summarizer.load(device="cpu")
    texts = list(islice(chain.from_iterable(iter_batches("many", root)), 4000))

    def summarize_texts() -> int:
        # Workers start with empty word caches in each call, so one job runs in a new process too.
        process = get_context("fork").Process(
            target=lambda: deque(summarizer.summarize_many(texts, jobs=jobs), maxlen=0)
        )
        process.start()
        process.join()
        if process.exitcode:
            raise RuntimeError(f"Summarizing with jobs={jobs} failed.")
        return len(texts)

    return summarize_texts


def _set_up_text_rank(job: str, root: Path) -> Workload:
    """As in sumy's README. Its tokenizer needs a download, so a faster one replaces it."""
    from nltk.tokenize.punkt import PunktSentenceTokenizer
    from sumy.nlp.stemmers import Stemmer
    from sumy.parsers.plaintext import PlaintextParser
    from sumy.summarizers.text_rank import TextRankSummarizer
    from sumy.utils import get_stop_words

    class Tokenizer:
        to_sentences = PunktSentenceTokenizer().tokenize
        to_words = _WORD.findall

    summarizer = TextRankSummarizer(Stemmer("english"))
    summarizer.stop_words = get_stop_words("english")
    batches = iter(list(islice(iter_batches(job, root), 6)))

    def summarize(text: str) -> Any:
        return summarizer(PlaintextParser.from_string(text, Tokenizer()).document, 3)

    return lambda: len(list(map(summarize, next(batches))))


def _set_up_lede(root: Path) -> Workload:
    import lede

    batches = iter(list(islice(iter_batches("many", root), 6)))
    return lambda: len(list(map(lede.summarize, next(batches))))


def _set_up_scoring(root: Path, uses_aes: bool) -> Workload:
    """Score Lead-3 against its reference. The ROUGE tests verify that both give equal values."""
    from rouge_score.rouge_scorer import RougeScorer

    from aes_core.evaluation.rouge import ROUGE_LABELS, compute_rouge

    scorer = RougeScorer(list(ROUGE_LABELS), use_stemmer=True)
    examples = cycle(
        [
            (split_sentences(pair.document)[:3], split_sentences(pair.summary))
            for pair in read_split(root, "test")
        ]
    )

    def score_example(lead: Any, reference: Any) -> object:
        if uses_aes:
            return compute_rouge(lead, [reference])
        texts = ("\n".join(sentence.text for sentence in side) for side in (reference, lead))
        return scorer.score(*texts)

    return lambda: len([score_example(*example) for example in islice(examples, 900)])
