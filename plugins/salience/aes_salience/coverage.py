"""The expected number of stems and bigrams that a set of sentences shares with the summary."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch

from aes_core.plugin import Candidates, Floats, ScoredSentence, select_lazy_greedy
from aes_salience.ngrams import Ngrams
from aes_salience.objective import MAX_TERM_COUNT

_THRESHOLDS = np.arange(1, MAX_TERM_COUNT + 1, dtype=np.float32)


class Coverage:
    """A set's k-th occurrence of a term gains the probability that the summary has k of them.

    Args:
        sentences: The sentences that sets are formed from. Methods refer to them by position.
        candidates: Their document's signals.
        bigram_weight: The gain of a bigram, relative to a stem's.

    Attributes:
        word_counts: [sentences]: their lengths as a budget counts them.
        lengths: [sentences]: their lengths as ROUGE counts them.
    """

    def __init__(
        self, sentences: Sequence[ScoredSentence], candidates: Candidates, bigram_weight: float
    ) -> None:
        term_ids, token_counts = candidates.signals["word_terms"].gather_rows(sentences)
        probabilities, _ = candidates.signals["word_salience"].gather_rows(sentences)
        # Each token has two entries: its stem, and then its bigram.
        self._sentence_of_entry = np.arange(len(sentences)).repeat(2 * token_counts)
        terms = Ngrams.from_ids(term_ids.ravel(), np.zeros(term_ids.size, np.int64))
        self._term_of_entry, self._term_counts = terms.term_of_token, terms.term_counts
        # [tokens, 2, MAX_TERM_COUNT + 1]: the gain of an entry's first occurrence, second, etc.
        gains = np.zeros((len(term_ids), 2, MAX_TERM_COUNT + 1), np.float32)
        gains[:, 0, :-1] = probabilities[:, :-1]
        gains[:, 1, 0] = bigram_weight * probabilities[:, -1]
        self._gains = gains.reshape(-1, MAX_TERM_COUNT + 1).take(terms.first_tokens, axis=0)
        # The window may have truncated a long sentence.
        starts = token_counts.cumsum() - token_counts
        read_lengths = np.add.reduceat(term_ids[:, 0] != 0, starts, dtype=np.float32)
        self.word_counts = np.array([sentence.words for sentence in sentences], np.float32)
        self.lengths: Floats = np.maximum(
            read_lengths, self.word_counts * candidates.words_per_unit
        )

    def score_subsets(self, subsets: Floats) -> Floats:
        """Map the indicator matrix `subsets` [sentences, subsets] to expected matches [subsets]."""
        shape = len(self._gains), len(self.lengths)
        cells = self._term_of_entry * shape[1] + self._sentence_of_entry
        counts = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape).astype(np.float32)
        # A term with c occurrences gains c times its first gain, minus slopes[k] * relu(c - k - 1)
        # for each k. Only the few terms that repeat have such a loss.
        slopes = self._gains[:, :-1] - self._gains[:, 1:]
        is_lossy = (self._term_counts[:, None] > _THRESHOLDS) & (slopes != 0)
        terms, columns = is_lossy.nonzero()
        # For a product of this size NumPy starts threads, which would compete with torch's.
        thresholds, lossy_counts, indicators, weights = map(
            torch.from_numpy,
            (_THRESHOLDS[columns, None], counts.take(terms, axis=0), subsets, slopes[is_lossy]),
        )
        losses = weights @ torch.addmm(thresholds, lossy_counts, indicators, beta=-1).relu_()
        matches: Floats = self._gains[:, 0] @ counts @ subsets - losses.numpy()
        return matches

    def extend_greedily(
        self, selected: Sequence[int], costs: Floats, fits: Callable[[int], bool]
    ) -> Iterator[tuple[int, float]]:
        """Yield sentences outside `selected` that satisfy `fits`, by marginal gain per `costs`.

        Each position comes with its marginal gain.
        """
        # Sorting leaves each sentence's entries in place, and groups them by term.
        cells = np.sort(self._sentence_of_entry * len(self._gains) + self._term_of_entry)
        terms = cells % len(self._gains)
        earlier_counts = np.arange(len(cells)) - np.searchsorted(cells, cells)
        bounds = np.searchsorted(self._sentence_of_entry, np.arange(len(costs) + 1)).tolist()
        selected_terms = terms[np.isin(self._sentence_of_entry, selected)]
        covered_counts = np.bincount(selected_terms, minlength=len(self._gains))

        def get_gain(position: int) -> float:
            entries = slice(bounds[position], bounds[position + 1])
            counts = np.minimum(
                covered_counts[terms[entries]] + earlier_counts[entries], MAX_TERM_COUNT
            )
            return float(self._gains[terms[entries], counts].sum())

        for position in select_lazy_greedy(
            set(range(len(costs))) - set(selected),
            lambda position: get_gain(position) / costs[position],
            fits,
        ):
            yield position, get_gain(position)
            np.add.at(covered_counts, terms[bounds[position] : bounds[position + 1]], 1)
