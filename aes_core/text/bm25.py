"""BM25 over sentences, with credit for query terms in neighbouring sentences."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain

import numpy as np
from pydantic import Field

from aes_core.arrays import Floats
from aes_core.settings import Settings
from aes_core.text.languages import has_unspaced_script
from aes_core.text.query_input import QueryInput
from aes_core.text.tokens import cache_by_word

_NGRAM_LENGTH = 4
_MAX_NEIGHBOUR_DISTANCE = 3
# Multiplies a neighbour's credit for each sentence between the two.
_DISTANCE_DECAY = 0.7


class BM25Settings(Settings):
    """The options of `score_bm25`."""

    k1: float = Field(0.6, gt=0, description="Term frequency saturation.")
    b: float = Field(0.5, ge=0, le=1, description="Strength of length normalization.")
    previous_credit: float = Field(
        0.5, ge=0, le=1, description="Credit for a query term in the previous sentence."
    )
    next_credit: float = Field(
        0.4, ge=0, le=1, description="Credit for a query term in the next sentence."
    )
    ngram_weight: float = Field(
        1.0, ge=0, description="Weight of the stems' character n-grams. Stems have weight 1."
    )


def score_bm25(query: QueryInput, settings: BM25Settings) -> Floats:
    """Return the score of each of `query.sentences` under `settings`, in [0, 1].

    Each term counts once, with the maximum of its weight in the sentence and its credited weight
    in a neighbour. A sentence that says "He" thus gains the name before it, but a repeated term
    gains nothing.
    """
    scores = _score_terms(query.query_stems, query.sentence_stems, query, settings)
    if settings.ngram_weight:
        query_ngrams, *sentence_ngrams = (
            list(chain.from_iterable(map(_split_ngrams, stems)))
            for stems in (query.query_stems, *query.sentence_stems)
        )
        ngram_scores = _score_terms(query_ngrams, sentence_ngrams, query, settings)
        scores += settings.ngram_weight * ngram_scores
    return scores / (scores.max() or 1)


def _score_terms(
    query_terms: Sequence[str],
    sentence_terms: Sequence[Sequence[str]],
    query: QueryInput,
    settings: BM25Settings,
) -> Floats:
    """Return BM25 scores with a maximum of 1. Work is linear in the number of matches."""
    postings: dict[str, Counter[int]] = {term: Counter() for term in query_terms}
    for position, terms in enumerate(sentence_terms):
        for term in filter(postings.__contains__, terms):
            postings[term][position] += 1
    entries = [
        (term_id, position, frequency, len(posting))
        for term_id, posting in enumerate(postings.values())
        for position, frequency in posting.items()
    ]
    count = len(sentence_terms)
    if not entries:
        return np.zeros(count)
    term_ids, positions, frequencies, sentence_counts = np.array(entries).T
    lengths = np.array(list(map(len, query.sentence_stems)))
    saturation = settings.k1 * (1 - settings.b + settings.b * lengths[positions] / lengths.mean())
    idf = np.log1p((count - sentence_counts + 0.5) / (sentence_counts + 0.5))
    weights = idf * frequencies / (frequencies + saturation)

    # [entries, offsets]: each match credits the sentences around it, within its document.
    offsets = np.arange(-_MAX_NEIGHBOUR_DISTANCE, _MAX_NEIGHBOUR_DISTANCE + 1)
    factors = np.where(offsets > 0, settings.previous_credit, settings.next_credit)
    factors = np.where(offsets, factors * _DISTANCE_DECAY ** (np.abs(offsets) - 1.0), 1)
    targets = np.clip(positions[:, None] + offsets, 0, count - 1)
    document_ids = np.repeat(np.arange(len(query.documents)), list(map(len, query.documents)))
    credits = weights[:, None] * factors * (document_ids[targets] == document_ids[positions, None])
    keys, key_indices = np.unique(term_ids[:, None] * count + targets, return_inverse=True)
    max_credits = np.zeros(len(keys))
    np.maximum.at(max_credits, key_indices.ravel(), credits.ravel())
    scores: Floats = np.bincount(keys % count, max_credits, count).astype(float)
    return scores / scores.max()


@cache_by_word
def _split_ngrams(stem: str) -> tuple[str, ...]:
    """Return the n-grams of `stem`, which match compounds and forms that the stemmer misses."""
    if has_unspaced_script(stem):
        return tuple(stem)
    padded = f"<{stem}>"
    starts = range(max(1, len(padded) - _NGRAM_LENGTH + 1))
    return tuple(padded[start : start + _NGRAM_LENGTH] for start in starts)
