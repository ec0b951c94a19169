"""The greedy extractive oracle, for evaluation and for sentence labels."""

from collections import Counter
from collections.abc import Sequence
from itertools import chain, pairwise

import numpy as np

from aes_core.text.rouge_stems import flatten_stems, stem_sentences
from aes_core.text.selection import Budget
from aes_core.text.sentences import Sentence


def select_oracle(
    sentences: Sequence[Sentence],
    references: Sequence[Sequence[Sentence]],
    budget: Budget,
    require_gain: bool = False,
) -> Sequence[Sentence]:
    """Greedily select the `sentences` that maximize unigram and bigram F1 with `references`.

    Counts are pooled over the references. It stops when no sentence helps, unless `budget` is a
    number of sentences. With `require_gain` it always stops there, and may select none.
    """
    reference_counts = [
        _count_ngrams(flatten_stems(stem_sentences(reference))) for reference in references
    ]
    columns = {ngram: i for i, ngram in enumerate(dict.fromkeys(chain(*reference_counts)))}
    # [references, n-grams]: the occurrences that no selected sentence has matched yet.
    unmatched = np.array([[counts[ngram] for ngram in columns] for counts in reference_counts], int)
    stems = stem_sentences(sentences)
    entries = [
        (row, columns[ngram], count)
        for row, words in enumerate(stems)
        for ngram, count in Counter(
            filter(columns.__contains__, chain(words, pairwise(words)))
        ).items()
    ]
    rows, ngrams, counts = np.array(entries, np.int64).reshape(-1, 3).T
    row_bounds = np.searchsorted(rows, np.arange(len(stems) + 1))
    by_ngram = np.argsort(ngrams, kind="stable")
    entries_of_ngram = np.split(by_ngram, np.searchsorted(ngrams[by_ngram], range(1, len(columns))))
    max_counts = np.zeros(len(columns), int)
    np.maximum.at(max_counts, ngrams, counts)
    entry_gains = np.minimum(unmatched[:, ngrams], counts).sum(0)
    gains = np.bincount(rows, entry_gains, len(stems)).astype(float)
    sizes = len(references) * np.array([max(2 * len(words) - 1, 0) for words in stems], float)
    word_counts = np.array([sentence.words if budget.words else 0 for sentence in sentences])

    has_count = bool(budget.sentences or budget.ratio)
    selected: list[int] = []
    hits, total_size, remaining_words, best_f1 = 0.0, unmatched.sum() + 1e-9, budget.words or 0, 0.0
    for _ in range(min(budget.count(len(stems)), len(stems)) if has_count else len(stems)):
        f1 = (hits + gains) / (total_size + sizes)
        if budget.words:
            f1[word_counts > remaining_words] = -1
        row = int(f1.argmax())
        if (require_gain or (selected and not has_count)) and f1[row] <= best_f1:
            break
        selected.append(row)
        hits, total_size, best_f1 = hits + gains[row], total_size + sizes[row], f1[row]
        remaining_words -= int(word_counts[row])
        gains[row] = -np.inf
        # Only the sentences that share a newly matched n-gram need a new gain.
        for entry in range(row_bounds[row], row_bounds[row + 1]):
            if (remaining := unmatched[:, ngrams[entry]]).any():
                remaining[:] = np.maximum(remaining - counts[entry], 0)
                if remaining.min() < max_counts[ngrams[entry]]:
                    affected = entries_of_ngram[ngrams[entry]]
                    new_gains = np.minimum(remaining[:, None], counts[affected]).sum(0)
                    gains[rows[affected]] += new_gains - entry_gains[affected]
                    entry_gains[affected] = new_gains
    return [sentences[row] for row in sorted(selected)]


def _count_ngrams(words: list[str]) -> Counter[object]:
    return Counter(chain(words, pairwise(words)))
