"""The n-grams of a host batch, grouped by text.

An n-gram is a sequence of stems within one sentence. Punctuation is skipped, as in ROUGE. A *term*
is a distinct n-gram of one text.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from aes_core.plugin import Integers, TextBatch

# Odd, so that multiplication modulo 2**64 loses no information.
_HASH_MULTIPLIER = 0x5851F42D4C957F2D
# Enough for a stem and a bigram per character of the longest text.
_INDEX_MASK = (1 << 26) - 1


@dataclass(frozen=True)
class Ngrams:
    """The n-grams of one order in a batch.

    Attributes:
        ids: [words]: a hash of the n-gram that ends at each token; 0 where there is none.
        term_of_token: [words]: the index of that n-gram's term. Id 0 has one term per text.
        term_keys: [terms], ascending. A term of text i has the same key in every batch.
        term_counts: [terms]: the number of occurrences.
        term_starts: [terms]: where each one starts in `sorted_tokens`.
        sorted_tokens: [words]: token indices, sorted by term and then by position.
    """

    ids: Integers
    term_of_token: Integers
    term_keys: Integers
    term_counts: Integers
    term_starts: Integers
    sorted_tokens: Integers

    @classmethod
    def from_ids(cls, ids: Integers, text_indices: Integers) -> "Ngrams":
        """Group the n-grams `ids` [words] into terms. Their `text_indices` [words] must ascend."""
        # Sorting hashes with their token index is several times faster than a stable argsort.
        sorted_tokens = _build_keys(ids, np.arange(len(ids)))
        sorted_tokens.sort()
        sorted_tokens &= _INDEX_MASK
        sorted_keys = _build_keys(ids, text_indices)[sorted_tokens]
        is_start = np.ones(len(ids) + 1, bool)
        np.not_equal(sorted_keys[1:], sorted_keys[:-1], out=is_start[1:-1])
        (bounds,) = is_start.nonzero()
        starts, counts = bounds[:-1], bounds[1:] - bounds[:-1]
        term_of_token = np.empty_like(ids)
        term_of_token[sorted_tokens] = np.arange(len(starts)).repeat(counts)
        return cls(ids, term_of_token, sorted_keys[starts], counts, starts, sorted_tokens)

    @cached_property
    def first_tokens(self) -> Integers:
        """[terms]: the token index of each term's first occurrence."""
        return self.sorted_tokens[self.term_starts]

    @property
    def last_tokens(self) -> Integers:
        """[terms]: the token index of each term's last occurrence."""
        return self.sorted_tokens[self.term_starts + self.term_counts - 1]

    def count_earlier_occurrences(self) -> Integers:
        """Return [words]: how often each token's term has occurred before it."""
        counts = np.empty_like(self.sorted_tokens)
        starts = self.term_starts.repeat(self.term_counts)
        counts[self.sorted_tokens] = np.arange(len(counts)) - starts
        return counts

    def count_occurrences_in(self, other: "Ngrams") -> Integers:
        """Return [terms]: how often each term occurs in the text of `other` with the same index."""
        return other._count_keys(self.term_keys)

    def count_terms(self, ids: Integers, text_indices: Integers) -> Integers:
        """Return how often each of the n-grams `ids` occurs in its text of `text_indices`."""
        return self._count_keys(_build_keys(ids, text_indices))

    def _count_keys(self, keys: Integers) -> Integers:
        indices = np.searchsorted(self.term_keys, keys).clip(max=len(self.term_keys) - 1)
        return np.where(self.term_keys[indices] == keys, self.term_counts[indices], 0)


def _build_keys(ids: Integers, indices: Integers) -> Integers:
    """Return a 38-bit hash of each of `ids`, followed by the 26 bits of one of `indices`."""
    return ids * _HASH_MULTIPLIER & ~_INDEX_MASK | indices


def get_ngrams(batch: TextBatch, order: int) -> Ngrams:
    """Return the n-grams of `order` in `batch`. They are computed once per batch."""
    return batch.compute_once(_compute_ngrams, order)


def _compute_ngrams(batch: TextBatch, order: int) -> Ngrams:
    ids = batch.stems
    if order > 1:
        previous = get_previous_words(batch)
        prefix_ids = np.where(previous >= 0, get_ngrams(batch, order - 1).ids[previous], 0)
        ids = np.where(prefix_ids != 0, prefix_ids * _HASH_MULTIPLIER + ids, 0)
    return Ngrams.from_ids(ids, batch.text_of_word)


def get_previous_words(batch: TextBatch) -> Integers:
    """Return [words]: the index of the preceding word in each token's sentence in `batch`.

    It is -1 for a sentence's first word and for punctuation.
    """
    return batch.compute_once(_find_previous_words)


def _find_previous_words(batch: TextBatch) -> Integers:
    words = np.flatnonzero(batch.stems)
    sentences = batch.sentence_of_word[words]
    previous = np.full_like(batch.stems, -1)
    previous[words[1:]] = np.where(sentences[1:] == sentences[:-1], words[:-1], -1)
    return previous
