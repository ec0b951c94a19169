"""Variable-length sequences in one flat tensor, without padding."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional

from aes_core.arrays import Integers, concatenate_ranges, round_up

GPU_BUCKET_PADDING = 16_000
"""Maximum padding elements per length bucket on a GPU.

Below this, padding costs less than launching kernels for another bucket.
"""


@dataclass(frozen=True)
class Padding:
    """Sequences in padded length buckets, which are concatenated into one flat buffer."""

    masks: list[Tensor]  # per bucket: [sequences, longest], true at real elements
    slots: Tensor  # [elements]: the index of each element in the buffer


class Layout:
    """The lengths of a batch's sequences, and the index tensors that follow from them.

    Lengths stay on the host, so that computing a shape never synchronizes with the device.

    Args:
        lengths: The number of elements in each sequence, at least 1.
        device: The device of the index tensors.
    """

    def __init__(self, lengths: ArrayLike, device: torch.device | str = "cpu") -> None:
        self.lengths: Integers = np.asarray(lengths, dtype=np.int64)
        self.device = torch.device(device)

    def __len__(self) -> int:
        return len(self.lengths)

    @cached_property
    def elements(self) -> int:
        """The total number of elements."""
        return int(self.lengths.sum())

    @cached_property
    def longest(self) -> int:
        """The maximum length."""
        return int(self.lengths.max())

    @cached_property
    def starts(self) -> Integers:
        """[sequences]: the index of each one's first element, on the host."""
        return self.lengths.cumsum() - self.lengths

    @cached_property
    def sizes(self) -> Tensor:
        """[sequences]: the lengths, on the device."""
        return self.tensor(self.lengths)

    @cached_property
    def owners(self) -> Tensor:
        """[elements]: the index of each element's sequence."""
        if self.device.type == "cpu":
            return self.tensor(self.spread(np.arange(len(self))))
        return torch.repeat_interleave(self.sizes, output_size=self.elements)

    @cached_property
    def positions(self) -> Tensor:
        """[elements]: the index of each element within its sequence."""
        starts = self.sizes.cumsum(0) - self.sizes
        return torch.arange(self.elements, device=self.device) - starts.index_select(0, self.owners)

    @cached_property
    def remaining(self) -> Tensor:
        """[elements]: the number of elements after each one in its sequence."""
        return self.sizes[self.owners] - 1 - self.positions

    @cached_property
    def padding(self) -> Padding:
        """Length buckets: a new one starts when the current one's padding exceeds a limit.

        Bucket shapes are rounded, because oneDNN compiles a kernel for each new shape.
        """
        is_cpu = self.device.type == "cpu"
        max_padding = max(self.elements // 16, 100) if is_cpu else GPU_BUCKET_PADDING
        unassigned = np.argsort(-self.lengths, kind="stable")
        first_slots = np.empty_like(self.lengths)
        masks, slot_count = [], 0
        while len(unassigned):
            longest = round_up(int(self.lengths[unassigned[0]]), significant_bits=2)
            count = int(np.searchsorted(np.cumsum(longest - self.lengths[unassigned]), max_padding))
            if count < len(unassigned):
                count = 1 << max(0, count.bit_length() - 1)
            bucket, unassigned = unassigned[:count], unassigned[count:]
            first_slots[bucket] = slot_count + longest * np.arange(count)
            slot_count += longest * count
            masks.append(self.tensor(np.arange(longest) < self.lengths[bucket, None]))
        return Padding(masks, self.tensor(concatenate_ranges(first_slots, self.lengths)))

    def spread(self, values: Integers) -> Integers:
        """Repeat `values` from [sequences] to [elements], on the host."""
        return values.repeat(self.lengths)

    def tensor(self, array: ArrayLike) -> Tensor:
        """Return `array` on the layout's device. A copy to a GPU is asynchronous."""
        if self.device.type == "cuda":
            return torch.as_tensor(array).pin_memory().to(self.device, non_blocking=True)
        return torch.as_tensor(array, device=self.device)


@dataclass(frozen=True)
class Ragged:
    """Concatenated sequences: words by sentence, or sentences by document.

    No method lets one sequence affect another, so an encoder that is built from these methods and
    element-wise layers needs no mask.

    Attributes:
        values: [elements, ...].
        layout: The length of each sequence.
    """

    values: Tensor
    layout: Layout

    @classmethod
    def of(cls, sequences: Sequence[Tensor]) -> "Ragged":
        """Concatenate `sequences`, each of shape [length, ...]."""
        values = torch.cat(list(sequences))
        return cls(values, Layout([len(sequence) for sequence in sequences], values.device))

    def split(self) -> Sequence[Tensor]:
        """Return one [length, ...] tensor per sequence."""
        return torch.split(self.values, self.layout.lengths.tolist())

    def like(self, values: Tensor) -> "Ragged":
        """Return `values` [elements, ...] with this layout."""
        return Ragged(values, self.layout)

    def map(self, layer: Callable[[Tensor], Tensor]) -> "Ragged":
        """Apply the element-wise `layer`."""
        return self.like(layer(self.values))

    def sum(self) -> Tensor:
        """Return [sequences, ...], accumulated in float32."""
        values = self.values.float()
        totals = values.new_zeros(len(self.layout), *values.shape[1:])
        return totals.index_add_(0, self.layout.owners, values)

    def mean(self) -> Tensor:
        """Return [sequences, ...]."""
        return self.sum() / self._make_broadcastable(self.layout.sizes)

    def max(self) -> Tensor:
        """Return [sequences, ...]."""
        owners = self._make_broadcastable(self.layout.owners).expand_as(self.values)
        maxima = self.values.new_full((len(self.layout), *self.values.shape[1:]), -torch.inf)
        return maxima.scatter_reduce(0, owners, self.values, "amax")

    def softmax(self) -> "Ragged":
        """Normalize over each sequence."""
        owners = self.layout.owners
        maxima = self.map(Tensor.detach).max()
        weights = self.like((self.values.float() - maxima[owners]).exp())
        return self.like(weights.values / weights.sum().index_select(0, owners))

    def reversed(self) -> "Ragged":
        """Reverse each sequence."""
        indices = torch.arange(self.layout.elements, device=self.layout.device)
        mirrored_indices = indices + self.layout.remaining - self.layout.positions
        return self.like(self.values.index_select(0, mirrored_indices))

    def shifted(self, offset: int) -> "Ragged":
        """Return at each position the element `offset` positions later, or zeros past the ends."""
        if offset == 0:
            return self
        distances = self.layout.remaining if offset > 0 else self.layout.positions
        is_inside = self._make_broadcastable(distances >= abs(offset))
        return self.like(self.values.roll(-offset, 0) * is_inside)

    def convolved(self, weight: Tensor, bias: Tensor | None = None) -> "Ragged":
        """Apply `nn.Conv1d` with `weight` [out, in, kernel], `bias` and padding="same"."""
        layout, kernel = self.layout, weight.shape[2]
        gap, left_padding = kernel // 2, (kernel - 1) // 2
        # All sequences form one row, with `gap` zeros after each.
        slots = torch.arange(layout.elements, device=layout.device) + gap * layout.owners
        length = layout.elements + gap * len(layout)
        # In float32 on a CPU, matrix products train twice as fast as oneDNN's convolution.
        if self.values.is_cpu and not torch.is_autocast_enabled("cpu"):
            row = self.values.new_zeros(length + kernel, weight.shape[1])
            row.index_copy_(0, slots + left_padding, self.values)
            output = functional.linear(row[:length], weight[:, :, 0], bias)
            for offset in range(1, kernel):
                output.addmm_(row[offset : offset + length], weight[:, :, offset].T)
            return self.like(output.index_select(0, slots))
        length = round_up(length, significant_bits=4)
        row = self.values.new_zeros(length, weight.shape[1]).index_copy_(0, slots, self.values)
        # A channels-last image has the memory layout of the row, so this copies nothing.
        image = row[None, None].permute(0, 3, 1, 2)
        output = functional.conv2d(image, weight[:, :, None], bias, padding="same")
        return self.like(output.permute(0, 2, 3, 1).view(length, -1).index_select(0, slots))

    def in_groups(self, layer: Callable[[Tensor, Tensor], Tensor]) -> "Ragged":
        """Apply a layer that needs whole sequences, such as an RNN, to a few length buckets.

        Args:
            layer: Takes zero-padded [sequences, longest, ...] and a [sequences, longest] mask that
                is true at real elements. Returns [sequences, longest, ...]. Its output at padding
                positions is discarded.
        """
        if len(self.layout) == 1:  # It needs no padding.
            mask = self.values.new_ones(1, len(self.values), dtype=torch.bool)
            return self.like(layer(self.values[None], mask)[0])
        masks, slots = self.layout.padding.masks, self.layout.padding.slots
        bucket_sizes = [mask.numel() for mask in masks]
        shape = self.values.shape[1:]
        padded = self.values.new_zeros(sum(bucket_sizes), *shape).index_copy_(0, slots, self.values)
        outputs = [
            layer(bucket.view(*mask.shape, *shape), mask).flatten(0, 1)
            for bucket, mask in zip(torch.split(padded, bucket_sizes), masks, strict=True)
        ]
        output = torch.cat(outputs) if len(outputs) > 1 else outputs[0]
        return self.like(output.index_select(0, slots))

    def _make_broadcastable(self, vector: Tensor) -> Tensor:
        return vector.view(-1, *[1] * (self.values.dim() - 1))
