"""Stemmed ROUGE-1, ROUGE-2 and ROUGE-Lsum F1, with the values that rouge-score gives."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import chain
from types import SimpleNamespace
from typing import Any

from aes_core.text.rouge_stems import Stems, flatten_stems, stem_sentences, uses_english_tokens
from aes_core.text.sentences import Sentence

ROUGE_LABELS = {"rouge1": "ROUGE-1", "rouge2": "ROUGE-2", "rougeLsum": "ROUGE-Lsum"}


def compute_rouge(
    summary: Iterable[Sentence], references: Iterable[Iterable[Sentence]]
) -> list[float]:
    """Return F1 x 100 of `summary` for each of `ROUGE_LABELS`: the maximum over `references`."""
    summary, references = list(summary), [list(reference) for reference in references]
    is_english = uses_english_tokens(chain(*references, summary))
    summary_stems = stem_sentences(summary, is_english)
    scores = [
        [
            *(score.fmeasure for score in compute_ngram_scores(summary_stems, reference_stems, 2)),
            _compute_rouge_lsum(summary_stems, reference_stems),
        ]
        for reference_stems in (stem_sentences(reference, is_english) for reference in references)
    ]
    return [100.0 * max(column) for column in zip(*scores, strict=True)]


def compute_ngram_scores(summary: Stems, reference: Stems, max_order: int) -> list[Any]:
    """Return rouge-score's scores of `summary` against `reference`, for n = 1 to `max_order`."""
    return list(_create_scorer(max_order).score(reference, summary).values())


@cache
def _create_scorer(max_order: int) -> Any:
    from rouge_score.rouge_scorer import RougeScorer

    names = [f"rouge{order}" for order in range(1, max_order + 1)]
    return RougeScorer(names, tokenizer=SimpleNamespace(tokenize=flatten_stems))


def compute_f1(precision: float, recall: float) -> float:
    """Return the harmonic mean of `precision` and `recall`."""
    return 2 * precision * recall / (precision + recall) if precision + recall else 0.0


def _compute_rouge_lsum(summary: Stems, reference: Stems) -> float:
    if not (hits := count_lcs_hits(summary, reference)):
        return 0.0
    return compute_f1(hits / sum(map(len, summary)), hits / sum(map(len, reference)))


def count_lcs_hits(summary: Stems, reference: Stems) -> int:
    """Count the tokens of `reference` on its union longest common subsequence with `summary`."""
    matched: Counter[str] = Counter()
    for sentence in reference:
        mask = _find_lcs_mask(sentence, summary)
        matched.update(stem for index, stem in enumerate(sentence) if mask >> index & 1)
    return (matched & Counter(flatten_stems(summary))).total()


def _find_lcs_mask(reference: Sequence[str], summary: Stems) -> int:
    """Return a bit mask of the tokens of `reference` on an LCS with any sentence of `summary`.

    This is the bit-vector algorithm of Crochemore et al. (2001), with ties broken as in rouge-score
    and ROUGE-1.5.5. rouge-score fills a table in Python, which takes most of its time.
    """
    mask_by_stem: dict[str, int] = defaultdict(int)
    for index, stem in enumerate(reference):
        mask_by_stem[stem] |= 1 << index
    union, full_mask = 0, (1 << len(reference)) - 1
    for sentence in summary:
        # A bit of `column` is 0 where a longer prefix of the reference lengthens the LCS.
        column, columns = full_mask, []
        for stem in sentence:
            if matches := mask_by_stem.get(stem, 0):
                carries = column & matches
                column = (column + carries | column - carries) & full_mask
            columns.append((matches, column))
        remaining = full_mask
        for matches, column in reversed(columns):
            if not (candidates := (matches | ~column) & remaining):
                break
            highest_bit = 1 << candidates.bit_length() - 1
            union |= matches & highest_bit
            remaining = highest_bit - 1 if matches & highest_bit else 2 * highest_bit - 1
    return union
