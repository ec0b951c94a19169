"""The measures of DUC, as ROUGE-1.5.5 computes them with -n 4 -w 1.2 -m -2 4 -u -f A -p 0.5."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

import numpy as np

from aes_core.evaluation.rouge import compute_f1, compute_ngram_scores, count_lcs_hits
from aes_core.text.rouge_stems import Stems, flatten_stems, tokenize_for_rouge, uses_english_tokens
from aes_core.text.sentences import Sentence
from aes_core.text.tokens import cache_by_word

DUC_MEASURES = ("1", "2", "3", "4", "L", "W-1.2", "SU4")
DUC_STATISTICS = ("precision", "recall", "f1")

_WLCS_EXPONENT = 1.2
_MAX_SKIP_DISTANCE = 4
# Porter's step 4 removes one suffix. The script removes up to three, one from each group.
_STEP_4_SUFFIX_GROUPS = (
    "al ance ence er ic able ible ant ement ou ism ate iti ous ive ize",
    "ment",
    "ent sion tion",
)


def compute_duc_rouge(
    summary: Iterable[Sentence], references: Iterable[Iterable[Sentence]], max_words: int | None
) -> list[tuple[float, float, float]]:
    """Return `DUC_STATISTICS` x 100 for each of `DUC_MEASURES`.

    Args:
        summary: The summary to score.
        references: Their counts are pooled.
        max_words: Each text is truncated to this length.
    """
    summary, references = list(summary), [list(reference) for reference in references]
    is_english = uses_english_tokens(chain(*references, summary))
    summary_stems = _stem_sentences(summary, max_words, is_english)
    counts = [
        list(_count_matches(summary_stems, _stem_sentences(reference, max_words, is_english)))
        for reference in references
    ]
    scores = []
    for measure, (hits, *totals) in zip(DUC_MEASURES, np.sum(counts, 0).tolist(), strict=True):
        exponent = 1 / _WLCS_EXPONENT if measure.startswith("W") else 1
        precision, recall = (100 * (hits / total) ** exponent if total else 0.0 for total in totals)
        scores.append((precision, recall, compute_f1(precision, recall)))
    return scores


def _count_matches(summary: Stems, reference: Stems) -> Iterator[Sequence[float]]:
    """Yield for each measure: the hits, the summary's total and the reference's total."""
    summary_tokens, reference_tokens = flatten_stems(summary), flatten_stems(reference)
    for order, score in enumerate(compute_ngram_scores(summary, reference, 4), start=1):
        totals = [max(0, len(tokens) - order + 1) for tokens in (summary_tokens, reference_tokens)]
        yield score.recall * totals[1], *totals
    yield count_lcs_hits(summary, reference), len(summary_tokens), len(reference_tokens)
    # The script applies the exponent to the reference's length twice.
    weighted_length = sum(len(sentence) ** _WLCS_EXPONENT for sentence in reference)
    yield (
        _count_wlcs_hits(summary, reference),
        len(summary_tokens) ** _WLCS_EXPONENT,
        weighted_length**_WLCS_EXPONENT,
    )
    actual, expected = _count_skip_bigrams(summary_tokens), _count_skip_bigrams(reference_tokens)
    yield (actual & expected).total(), actual.total(), expected.total()


def _count_skip_bigrams(tokens: list[str]) -> Counter[tuple[str, ...]]:
    """Unigrams are included, except the last one, which the script omits."""
    offsets = range(1, _MAX_SKIP_DISTANCE + 2)
    bigrams = (zip(tokens, tokens[offset:], strict=False) for offset in offsets)
    return Counter(chain(zip(tokens[:-1]), *bigrams))


def _count_wlcs_hits(summary: Stems, reference: Stems) -> float:
    """Weighted LCS (Lin 2004): k consecutive matches count k ** 1.2."""
    unmatched, hits = Counter(flatten_stems(summary)), 0.0
    for sentence in reference:
        indices = {index for other in summary for index in _trace_wlcs(sentence, other)}
        run_length = 0
        for index, stem in enumerate(sentence):
            if index in indices and unmatched[stem]:
                unmatched[stem] -= 1
                run_length += 1
                if index + 1 not in indices:
                    hits, run_length = hits + run_length**_WLCS_EXPONENT, 0
    return hits


def _trace_wlcs(reference: list[str], sentence: list[str]) -> Iterator[int]:
    """Yield the indices of `reference` on its weighted LCS with `sentence`."""
    table = _build_wlcs_table(reference, sentence)
    row, column = len(reference), len(sentence)
    while row and column:
        if reference[row - 1] == sentence[column - 1]:
            row, column = row - 1, column - 1
            yield row
        elif table[row - 1][column] >= table[row][column - 1]:
            row -= 1
        else:
            column -= 1


def _build_wlcs_table(reference: list[str], sentence: list[str]) -> list[list[float]]:
    """Between matches, a row is the running maximum of the previous row."""
    columns_by_stem = defaultdict(list)
    for column, stem in enumerate(sentence):
        columns_by_stem[stem].append(column)
    table = [[0.0] * (len(sentence) + 1)]
    run_lengths: dict[int, int] = {}  # by the column of each match in the previous row
    for stem in reference:
        previous, row = table[-1], [0.0]
        if not (run_lengths or stem in columns_by_stem):
            table.append(previous)
            continue
        run_lengths = {j: run_lengths.get(j - 1, 0) + 1 for j in columns_by_stem.get(stem, ())}
        for column, length in run_lengths.items():
            row[-1:] = accumulate(previous[len(row) : column + 1], max, initial=row[-1])
            row.append(previous[column] + length**_WLCS_EXPONENT - (length - 1) ** _WLCS_EXPONENT)
        row[-1:] = accumulate(previous[len(row) :], max, initial=row[-1])
        table.append(row)
    return table


def _stem_sentences(
    sentences: Iterable[Sentence], max_words: int | None, is_english: bool
) -> Stems:
    stems, remaining_words = [], max_words
    for sentence in sentences:
        words = sentence.text.split()[:remaining_words]
        if remaining_words:
            remaining_words -= len(words)
        stems.append(list(map(_stem_token, tokenize_for_rouge(" ".join(words), is_english))))
    return stems


@cache_by_word
def _stem_token(token: str) -> str:
    """The script's stemmer: WordNet's irregular forms, and otherwise a variant of Porter's."""
    if len(token) <= 3:
        return token
    return _load_irregular_forms().get(token) or str(_create_stemmer().stem(token))


@cache
def _load_irregular_forms() -> dict[str, str]:
    lines = Path(__file__).with_name("wordnet_forms.txt").read_text().splitlines()
    rows = (line.split() for line in lines if not line.startswith("#"))
    return {form: lemma for lemma, *forms in rows for form in forms}


@cache
def _create_stemmer() -> Any:
    from nltk.stem.porter import PorterStemmer

    stemmer = PorterStemmer("MARTIN_EXTENSIONS")

    def apply_step_4(word: str) -> str:
        for suffixes in _STEP_4_SUFFIX_GROUPS:
            if suffix := next(filter(word.endswith, suffixes.split()), None):
                stem = word.removesuffix("ion" if suffix.endswith("ion") else suffix)
                word = stem if stemmer._measure(stem) > 1 else word
        return word

    stemmer._step4 = apply_step_4
    return stemmer
