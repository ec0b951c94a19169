"""The systems that every model is compared with: Lead and random sentences."""

import random
from collections.abc import Iterable, Sequence
from itertools import takewhile
from operator import attrgetter

import numpy as np

from aes_core.evaluation.rouge import compute_ngram_scores
from aes_core.text.rouge_stems import stem_sentences
from aes_core.text.selection import Budget, Selection
from aes_core.text.sentences import Sentence

Sentences = Sequence[Sentence]

_MAX_LEAD_SENTENCES = 5


def select_lead(sentences: Sentences, budget: Budget) -> Sentences:
    """Return the first of `sentences` that fit `budget`, or five if it is free.

    For many documents, that is each one's first sentence, then each one's second, and so on.
    """
    budget = Budget(sentences=_MAX_LEAD_SENTENCES) if budget.is_free else budget
    selection = Selection[Sentence](budget, len(sentences))
    return selection.fill(takewhile(selection.fits, sorted(sentences, key=attrgetter("index"))))


def resolve_lead_budget(
    examples: Iterable[tuple[Sentences, Sequence[Sentences]]], budget: Budget
) -> Budget:
    """Return `budget` or, if it is free, the k with the best Lead-k ROUGE-1 on `examples`.

    Each example is a result of `select_lead` at `budget`, and its references.
    """
    if not budget.is_free:
        return budget
    totals = np.zeros(_MAX_LEAD_SENTENCES)
    for lead, references in examples:
        lead_stems, reference_stems = stem_sentences(lead), list(map(stem_sentences, references))
        for length in range(1, _MAX_LEAD_SENTENCES + 1):
            totals[length - 1] += max(
                compute_ngram_scores(lead_stems[:length], stems, 1)[0].fmeasure
                for stems in reference_stems
            )
    return Budget(sentences=int(totals.argmax()) + 1)


def format_lead_label(budget: Budget) -> str:
    """Return the name of Lead at `budget`, such as "Lead-3"."""
    if budget.words:
        return f"Lead, {budget.words} words"
    return f"Lead, {budget.ratio:.0%}" if budget.ratio else f"Lead-{budget.sentences}"


def select_random_sentences(sentences: Sentences, budget: Budget, rng: random.Random) -> Sentences:
    """Return `sentences` that `rng` draws until `budget` is full, in their original order."""
    shuffled = rng.sample(list(sentences), len(sentences))
    selected_ids = set(map(id, budget.fill(shuffled, len(sentences))))
    return [sentence for sentence in sentences if id(sentence) in selected_ids]
