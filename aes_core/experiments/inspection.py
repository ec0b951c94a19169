"""`aes check`: corpus statistics, computed without training."""

from collections.abc import Iterator

import numpy as np
from tabulate import tabulate

from aes_core.arrays import Integers
from aes_core.console import show_progress
from aes_core.data.cache import TokenizedPairs, sample_split
from aes_core.data.corpus import Corpus
from aes_core.data.duplicates import compute_signatures, group_near_duplicates
from aes_core.evaluation.evaluate import evaluate_lead
from aes_core.evaluation.rouge import ROUGE_LABELS
from aes_core.interfaces.batch import Window
from aes_core.training.plan import RunPlan


def inspect_corpus(plan: RunPlan) -> str:
    """Return the statistics of each split of `plan.corpus`, and the lead baseline's scores."""
    splits, recipe = plan.corpus.splits, plan.recipe
    group_ids = _group_documents(plan.corpus)
    columns = [
        dict(_iter_statistics(TokenizedPairs(split), recipe.window, split_ids, group_ids[0]))
        for split, split_ids in zip(splits, group_ids, strict=True)
    ]
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    headers = ["", *(split.name for split in splits)]
    pairs = sample_split(plan.corpus.validation, recipe.training.validation_documents).pairs
    label, lead = evaluate_lead(pairs, recipe.budget)
    scores = ", ".join(f"{ROUGE_LABELS[measure]} {value:.2f}" for measure, value in lead.items())
    return "\n\n".join(
        [
            plan.corpus.describe_sources(),
            tabulate(rows, headers, colalign=["left", *["right"] * 3], disable_numparse=True),
            f"{label} on {len(pairs):,} validation pairs: {scores}",
        ]
    )


def _iter_statistics(
    pairs: TokenizedPairs, window: Window, group_ids: Integers, train_group_ids: Integers
) -> Iterator[tuple[str, str]]:
    documents, summaries = pairs.document_table, pairs.summary_table
    yield "pairs", f"{len(pairs) + pairs.empty_count:,}"
    yield "with an empty side", f"{pairs.empty_count:,}"
    yield "duplicate documents", f"{len(group_ids) - len(np.unique(group_ids)):,}"
    overlap = (
        "" if group_ids is train_group_ids else f"{np.isin(group_ids, train_group_ids).sum():,}"
    )
    yield "overlap with train", overlap
    yield "summary longer than document", f"{pairs.count_longer_summaries():,}"
    for side, table in (("document", documents), ("summary", summaries)):
        for unit, sizes in (
            ("sentences", np.diff(table.text_bounds)),
            ("tokens", np.diff(table.token_bounds)),
        ):
            yield f"{side} {unit}: median, max", f"{np.median(sizes):,.0f}, {sizes.max():,}"
        yield (
            f"{side} tokens truncated by the window",
            f"{window.compute_truncated_fraction(table):.1%}",
        )


def _group_documents(corpus: Corpus) -> list[Integers]:
    """Return each split's near-duplicate group ids, which are comparable between splits."""
    seed = corpus.train.settings.split_seed
    records = [
        compute_signatures(show_progress(split, f"Reading {split.name}", "pairs"), seed)
        for split in corpus.splits
    ]
    offsets = np.cumsum([len(split_records) for split_records in records[:-1]])
    return np.split(group_near_duplicates(np.concatenate(records)), offsets)
