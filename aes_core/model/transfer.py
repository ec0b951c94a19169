"""Moving a prepared host batch to a device, in one transfer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from aes_core.arrays import Integers
from aes_core.interfaces.batch import PreparedArray, TextBatch
from aes_core.interfaces.components import Trainable
from aes_core.interfaces.ragged import Layout, Ragged

ArrayKey = tuple[int, str]
"""The index of a component in `Model.trainable_components`, and the name of its array."""

# Each array starts at a multiple of this many bytes, so that it can be viewed as any dtype.
_ALIGNMENT = 16


@dataclass(frozen=True)
class PreparedBatch:
    """All that `forward` reads of one side of a batch, as NumPy arrays.

    Attributes:
        token_ids: [words].
        sentence_lengths: [sentences]: the tokens per sentence.
        text_lengths: [texts]: the sentences per text.
        arrays: What the components prepared.
        load_host_batch: Returns the `TextBatch`. One from a worker is unpickled only on demand.
    """

    token_ids: Integers
    sentence_lengths: Integers
    text_lengths: Integers
    arrays: dict[ArrayKey, PreparedArray]
    load_host_batch: Callable[[], TextBatch]

    def list_arrays(self) -> list[NDArray[Any]]:
        """Return the ids, both lengths and then the components' arrays."""
        component_arrays = (array.values for array in self.arrays.values())
        return [self.token_ids, self.sentence_lengths, self.text_lengths, *component_arrays]


def pack_arrays(arrays: Sequence[NDArray[Any]], pin_memory: bool) -> Tensor:
    """Copy `arrays` into one byte buffer, which is page-locked if `pin_memory` is true."""
    offsets = _compute_offsets(arrays)
    buffer = torch.empty(offsets[-1], dtype=torch.uint8, pin_memory=pin_memory)
    buffer_array = buffer.numpy()
    for array, offset in zip(arrays, offsets, strict=False):
        buffer_array[offset : offset + array.nbytes] = np.ravel(array).view(np.uint8)
    return buffer


def view_packed_arrays(buffer: Tensor, arrays: Sequence[NDArray[Any]]) -> list[Tensor]:
    """Return views of `buffer`, the result of `pack_arrays`, with the types of `arrays`."""
    return [
        buffer[offset : offset + array.nbytes]
        .view(torch.from_numpy(np.empty(0, array.dtype)).dtype)
        .view(array.shape)
        for array, offset in zip(arrays, _compute_offsets(arrays), strict=False)
    ]


def _compute_offsets(arrays: Sequence[NDArray[Any]]) -> list[int]:
    offsets = [0]
    for array in arrays:
        offsets.append(offsets[-1] + -(-array.nbytes // _ALIGNMENT) * _ALIGNMENT)
    return offsets


def attach_tensors(
    batch: TextBatch, components: Sequence[Trainable], tensors: Mapping[ArrayKey, Tensor]
) -> None:
    """Make `tensors` the results of `batch.get_arrays` for `components`."""
    for (index, name), tensor in tensors.items():
        batch.memo.setdefault(components[index], {})[name] = tensor


def transfer_batches(
    batches: Sequence[PreparedBatch], components: Sequence[Trainable], device: torch.device
) -> list[TextBatch]:
    """Return `batches` on `device`, with the tensors that `components` prepared for them."""
    arrays = [array for prepared in batches for array in prepared.list_arrays()]
    if device.type == "cpu":
        tensors = iter([torch.as_tensor(array) for array in arrays])
    else:
        is_cuda = device.type == "cuda"
        buffer = pack_arrays(arrays, pin_memory=is_cuda).to(device, non_blocking=is_cuda)
        tensors = iter(view_packed_arrays(buffer, arrays))
    device_batches = []
    for prepared in batches:
        words = Layout(prepared.sentence_lengths, device)
        sentences = Layout(prepared.text_lengths, device)
        token_ids, words.sizes, sentences.sizes = next(tensors), next(tensors), next(tensors)
        host_batch = prepared.load_host_batch()
        batch = replace(host_batch, tokens=Ragged(token_ids, words), sentences=sentences)
        batch.attach_token_lookup(host_batch.map_tokens).memo.update(
            (key, value) for key, value in host_batch.memo.items() if not isinstance(key, Trainable)
        )
        attach_tensors(batch, components, {key: next(tensors) for key in prepared.arrays})
        device_batches.append(batch)
    return device_batches
