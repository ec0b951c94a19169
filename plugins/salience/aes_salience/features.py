"""Learned embeddings of statistics that do not depend on the vocabulary."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from aes_core.plugin import (
    Feature,
    Integers,
    Layout,
    PreparedArray,
    Settings,
    TextBatch,
)
from aes_salience.ngrams import get_ngrams

_MAX_ORDER = 3
_BUCKET_COUNT = 16
_BUCKET_BY_VALUE = (3.5 * np.log1p(np.arange(100))).astype(np.uint8).clip(max=_BUCKET_COUNT - 1)
# A token's shape is its length up to this limit, or one of the three classes after it.
_MAX_SHAPE_LENGTH = 12


class BucketFeature(Feature):
    """The sum of one learned vector for each of `feature_count` bucketed statistics of `axis`."""

    feature_count: ClassVar[int]
    axis: ClassVar[str]

    def __init__(self, config: Settings, input_dim: int) -> None:
        super().__init__(config, input_dim)
        self.table = nn.Parameter(0.1 * torch.randn(self.feature_count * _BUCKET_COUNT, input_dim))

    @abstractmethod
    def compute_buckets(self, batch: TextBatch) -> list[NDArray[np.integer]]:
        """Return each statistic of `batch` as one bucket index per row of `axis`."""

    def prepare_batch(self, batch: TextBatch) -> dict[str, PreparedArray]:
        rows = np.array(self.compute_buckets(batch), np.uint8)
        rows += _BUCKET_COUNT * np.arange(self.feature_count, dtype=np.uint8)[:, None]
        return {"rows": PreparedArray(np.ascontiguousarray(rows.T), self.axis)}

    def forward(self, batch: TextBatch) -> Tensor:
        rows = batch.get_arrays(self)["rows"].long()
        # The backward pass of a matrix product is much faster than a lookup's.
        if torch.is_grad_enabled():
            indicators = self.table.new_zeros(len(rows), len(self.table)).scatter_(1, rows, 1)
            vectors = indicators @ self.table
        else:
            vectors = functional.embedding_bag(rows, self.table.detach(), mode="sum")
        if self.axis == "token":
            return vectors
        return vectors.index_select(0, batch.tokens.layout.owners)


class RepetitionFeature(BucketFeature):
    """Repetition statistics of the unigram, bigram and trigram that end at each token.

    For each of them: its count in the text, the number of this occurrence, and the index of the
    sentence where it first occurs. One more feature is the length of the token's sentence.
    """

    name = "repetition"
    feature_count = 3 * _MAX_ORDER + 1
    axis = "token"

    def compute_buckets(self, batch: TextBatch) -> list[NDArray[np.integer]]:
        return list(map(_bucket_counts, compute_count_features(batch)))


class ShapeFeature(BucketFeature):
    """A token's length or character class, and where in the text its stem first and last occurs.

    The first describes a token that is outside the vocabulary. The others suit long documents.
    """

    name = "shape"
    feature_count = 3
    axis = "token"

    def compute_buckets(self, batch: TextBatch) -> list[NDArray[np.integer]]:
        stems = get_ngrams(batch, 1)
        positions = _bucket_relative_positions(batch.sentences)[batch.sentence_of_word]
        return [
            batch.map_tokens(_classify_shape),
            positions[stems.first_tokens][stems.term_of_token],
            positions[stems.last_tokens][stems.term_of_token],
        ]


class PositionFeature(BucketFeature):
    """A sentence's relative position, its distance from both ends, and the length of its text."""

    name = "position"
    feature_count = 4
    axis = "sentence"

    def compute_buckets(self, batch: TextBatch) -> list[NDArray[np.integer]]:
        layout = batch.sentences
        indices = _get_element_indices(layout)
        token_counts = np.add.reduceat(batch.tokens.layout.lengths, layout.starts)
        length_buckets = (2 * np.log2(token_counts / 50)).clip(0, _BUCKET_COUNT - 1).astype(int)
        return [
            _bucket_relative_positions(layout),
            _bucket_counts(indices),
            _bucket_counts(layout.spread(layout.lengths) - 1 - indices),
            layout.spread(length_buckets),
        ]


def _bucket_counts(counts: Integers) -> NDArray[np.integer]:
    return _BUCKET_BY_VALUE.take(counts, mode="clip")


def _get_element_indices(layout: Layout) -> Integers:
    """Return [elements]: the index of each element within its sequence, on the host."""
    return np.arange(layout.elements) - layout.spread(layout.starts)


def _bucket_relative_positions(layout: Layout) -> Integers:
    return _BUCKET_COUNT * _get_element_indices(layout) // layout.spread(layout.lengths)


def _classify_shape(token: str) -> int:
    if token.isalpha():
        return min(len(token), _MAX_SHAPE_LENGTH)
    return _MAX_SHAPE_LENGTH + (1 if token.isdigit() else 2 if token.isalnum() else 3)


def compute_count_features(batch: TextBatch) -> Iterator[Integers]:
    """Yield each feature of `batch` as [words]. It is 0 where no n-gram of its order ends."""
    sentence_indices = _get_element_indices(batch.sentences)[batch.sentence_of_word]
    for order in range(1, _MAX_ORDER + 1):
        ngrams = get_ngrams(batch, order)
        has_ngram = ngrams.ids != 0
        yield has_ngram * ngrams.term_counts[ngrams.term_of_token]
        yield has_ngram * (ngrams.count_earlier_occurrences() + 1)
        yield has_ngram * (sentence_indices[ngrams.first_tokens] + 1)[ngrams.term_of_token]
    yield batch.tokens.layout.lengths[batch.sentence_of_word]
