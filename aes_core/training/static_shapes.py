"""Padding batches to one static shape, which a CUDA graph requires.

Synthetic texts are appended after the real ones. No method of `Ragged` mixes sequences, so they
do not affect the real texts, and their vectors are dropped before any objective sees them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from aes_core.arrays import Integers, round_up
from aes_core.interfaces.batch import TextBatch
from aes_core.interfaces.components import Objective
from aes_core.interfaces.ragged import GPU_BUCKET_PADDING, Layout, Padding, Ragged
from aes_core.model.network import Model
from aes_core.model.transfer import ArrayKey, PreparedBatch, attach_tensors

_HEADROOM_FACTOR = 1.12

Buckets = list[tuple[int, int]]
"""The sequence count and the padded length of each length bucket, longest first."""

UNAVAILABLE: Any = None
"""Replaces host data that a graph cannot read anew at each replay, so that using it fails."""


class StaticLayout(Layout):
    """A layout whose lengths exist only on the device, so that no shape depends on them.

    It has no `lengths`: a layer that reads them fails, instead of replaying stale ones.
    """

    def __init__(self, sizes: Tensor, elements: int, buckets: Buckets) -> None:
        self.device, self._buckets = sizes.device, buckets
        self.sizes, self.elements, self.longest = sizes, elements, buckets[0][1]

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def owners(self) -> Tensor:
        indices = torch.arange(self.elements, device=self.device)
        return torch.searchsorted(self.sizes.cumsum(0), indices, right=True)

    @cached_property
    def padding(self) -> Padding:
        sizes, order = self.sizes.sort(descending=True)
        sizes_by_bucket = torch.split(sizes, [count for count, _ in self._buckets])
        masks = [
            torch.arange(length, device=self.device) < bucket_sizes[:, None]
            for bucket_sizes, (_, length) in zip(sizes_by_bucket, self._buckets, strict=True)
        ]
        capacities = torch.cat(
            [sizes.new_full((count,), length) for count, length in self._buckets]
        )
        first_slots = sizes.scatter(0, order, capacities.cumsum(0) - capacities)
        return Padding(masks, first_slots[self.owners] + self.positions)


@dataclass(frozen=True)
class StaticShape:
    """The size of each axis of one side of a padded batch.

    Attributes:
        real_text_count: The number of texts before padding, which must not change.
        short_length: A length that most sentences do not exceed.
        long_sentence_count: The number of sentences that may exceed it.
        component_axes: The sizes of the components' own axes, by component index and axis name.
    """

    real_text_count: int = 0
    text_count: int = 0
    sentence_count: int = 0
    token_count: int = 0
    max_text_length: int = 0
    max_sentence_length: int = 0
    short_length: int = 0
    long_sentence_count: int = 0
    component_axes: Mapping[ArrayKey, int] = field(default_factory=dict)

    def grow_to_fit(self, batch: PreparedBatch) -> "StaticShape":
        """Return a shape that is no smaller than this one, and holds `batch` with headroom."""
        words, sentences = Layout(batch.sentence_lengths), Layout(batch.text_lengths)
        mean_length = words.elements / len(words)
        short_length = self.short_length or round_up(round(1.4 * mean_length) + 1, 3)
        max_text_length = max(self.max_text_length, round_up(sentences.longest, 3), 4)
        token_count = max(
            self.token_count, round_up(_add_headroom(words.elements) + len(sentences), 5)
        )
        # The padding tokens are spread over synthetic sentences, and those over synthetic texts.
        min_synthetic_sentences = -(-(token_count - words.elements) // short_length)
        sentence_count = max(
            self.sentence_count, _add_headroom(len(words)), len(words) + min_synthetic_sentences
        )
        synthetic_sentences = sentence_count - len(words)
        synthetic_texts = -(-synthetic_sentences // max_text_length) + 2
        long_sentence_count = _add_headroom(
            _add_headroom(int(np.sum(words.lengths > short_length)))
        )
        component_axes = dict(self.component_axes)
        for (index, _), array in batch.arrays.items():
            size = round_up(_add_headroom(len(array.values)), 5)
            component_axes[index, array.axis] = max(
                size, component_axes.get((index, array.axis), 0)
            )
        return StaticShape(
            len(sentences),
            max(self.text_count, len(sentences) + synthetic_texts),
            sentence_count,
            max(token_count, words.elements + synthetic_sentences),
            max_text_length,
            max(self.max_sentence_length, round_up(words.longest, 3), short_length),
            short_length,
            max(self.long_sentence_count, long_sentence_count),
            component_axes,
        )

    def pad_batch(self, batch: PreparedBatch) -> list[NDArray[Any]] | None:
        """Return `batch.list_arrays()` padded to this shape, or None if the batch exceeds it."""
        if len(batch.text_lengths) != self.real_text_count:
            return None
        sentence_lengths = _pad_lengths(
            batch.sentence_lengths, self.token_count, self._sentence_buckets
        )
        text_lengths = _pad_lengths(batch.text_lengths, self.sentence_count, self._text_buckets)
        if sentence_lengths is None or text_lengths is None:
            return None
        # Repeating real ids avoids contention for one embedding row in the backward pass.
        arrays = [np.resize(batch.token_ids, self.token_count), sentence_lengths, text_lengths]
        for (index, _), array in batch.arrays.items():
            size = self._get_axis_size(index, array.axis)
            if len(array.values) >= size:  # Indices need at least one padding row to point to.
                return None
            padded = np.empty((size, *array.values.shape[1:]), array.values.dtype)
            padded[: len(array.values)] = array.values
            padded[len(array.values) :] = (
                self._get_axis_size(index, array.indexed_axis) - 1 if array.indexed_axis else 0
            )
            arrays.append(padded)
        return arrays

    def build_batch(
        self, model: Model, tensors: Sequence[Tensor], template: PreparedBatch
    ) -> TextBatch:
        """Return the batch of `model` whose `tensors` are padded arrays in `template` layout."""
        token_ids, sentence_lengths, text_lengths, *component_tensors = tensors
        words = StaticLayout(sentence_lengths, self.token_count, self._sentence_buckets)
        sentences = StaticLayout(text_lengths, self.sentence_count, self._text_buckets)
        batch = TextBatch(
            Ragged(token_ids, words),
            sentences,
            UNAVAILABLE,
            UNAVAILABLE,
            model.vocabulary,
            UNAVAILABLE,
        )
        tensor_by_key = dict(zip(template.arrays, component_tensors, strict=True))
        for key, array in template.arrays.items():
            if array.axis == "document" and isinstance(
                model.trainable_components[key[0]], Objective
            ):
                tensor_by_key[key] = tensor_by_key[key][: self.real_text_count]
        attach_tensors(batch, model.trainable_components, tensor_by_key)
        return batch

    def _get_axis_size(self, component_index: int, axis: str) -> int:
        sizes = {
            "token": self.token_count,
            "sentence": self.sentence_count,
            "document": self.text_count,
        }
        return sizes.get(axis) or self.component_axes.get((component_index, axis), 0)

    @property
    def _sentence_buckets(self) -> Buckets:
        short_count = self.sentence_count - self.long_sentence_count
        if short_count * (self.max_sentence_length - self.short_length) < GPU_BUCKET_PADDING:
            return [(self.sentence_count, self.max_sentence_length)]
        return [
            (self.long_sentence_count, self.max_sentence_length),
            (short_count, self.short_length),
        ]

    @property
    def _text_buckets(self) -> Buckets:
        return [(self.text_count, self.max_text_length)]


def _pad_lengths(lengths: Integers, element_count: int, buckets: Buckets) -> Integers | None:
    """Append synthetic sequences to `lengths` until they fill `buckets` and `element_count`."""
    counts, bucket_lengths = np.transpose(buckets)
    synthetic_count, padding_count = counts.sum() - len(lengths), element_count - lengths.sum()
    if not 0 < synthetic_count <= padding_count <= synthetic_count * bucket_lengths[-1]:
        return None
    if np.any(np.sort(lengths)[::-1] > np.repeat(bucket_lengths, counts)[: len(lengths)]):
        return None
    return np.concatenate(
        [lengths, (padding_count + np.arange(synthetic_count)) // synthetic_count]
    )


def _add_headroom(count: int) -> int:
    return int(_HEADROOM_FACTOR * count) + 4
