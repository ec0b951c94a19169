"""The processes that train one model, each on a shard of every batch.

The loss of a batch is the sum of the shards' losses, each weighted by its fraction of the pairs.
Host values travel as CPU tensors, so that exchanging them never synchronizes with a GPU.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn

from aes_core.errors import AesError
from aes_core.model.transfer import PreparedBatch


class WorkerLostError(AesError):
    """A collective operation failed, typically because another worker died."""


class WorkerGroup:
    """The interface of a group. This base class is a single process, and exchanges nothing.

    Every worker must call the same methods in the same order.

    Attributes:
        rank: This worker's index. Rank 0 validates, logs and saves checkpoints.
        size: The number of workers.
    """

    rank = 0
    size = 1

    def compute_on_rank_zero[T](self, compute: Callable[[], T]) -> T:
        """Call `compute` on rank 0 only, and return its picklable result on every rank."""
        return compute()

    def broadcast_numbers(self, *numbers: float) -> Sequence[float]:
        """Return the `numbers` of rank 0."""
        return numbers

    def broadcast_weights(self, model: nn.Module) -> None:
        """Overwrite the parameters and buffers of `model` with those of rank 0."""

    def rescale_loss_weights(
        self, batches: Sequence[PreparedBatch], shard_fraction: float
    ) -> Sequence[PreparedBatch]:
        """Return `batches`, with each array that has a `normalizer` normalized over all shards.

        Such arrays are also divided by `shard_fraction`, this worker's fraction of the pairs, which
        cancels its factor in `average_gradients` and `average_tensor`.
        """
        return batches

    def average_tensor(self, tensor: Tensor, shard_fraction: float) -> Tensor:
        """Return the sum of `shard_fraction * tensor` over the workers."""
        return tensor

    def average_gradients(self, parameters: Iterable[Tensor], shard_fraction: float) -> None:
        """Apply `average_tensor` with `shard_fraction` to the gradients of `parameters`."""


class DistributedWorkerGroup(WorkerGroup):
    """The default process group of `torch.distributed`, whose backend must accept CPU tensors."""

    def __init__(self) -> None:
        self.rank, self.size = dist.get_rank(), dist.get_world_size()

    def compute_on_rank_zero[T](self, compute: Callable[[], T]) -> T:
        results: list[Any] = [None if self.rank else compute()]
        _run_collective(dist.broadcast_object_list, results, src=0, device=torch.device("cpu"))
        result: T = results[0]
        return result

    def broadcast_numbers(self, *numbers: float) -> Sequence[float]:
        tensor = torch.tensor(numbers, dtype=torch.float64)
        _run_collective(dist.broadcast, tensor, src=0)
        return tensor.tolist()

    def broadcast_weights(self, model: nn.Module) -> None:
        for tensor in model.state_dict().values():
            received = tensor.contiguous()
            _run_collective(dist.broadcast, received, src=0)
            tensor.copy_(received)

    def rescale_loss_weights(
        self, batches: Sequence[PreparedBatch], shard_fraction: float
    ) -> Sequence[PreparedBatch]:
        documents, summaries = batches
        normalizers = {
            key: array.normalizer
            for key, array in sorted(documents.arrays.items())
            if array.normalizer is not None
        }
        if not normalizers:
            return batches
        totals = torch.tensor(list(normalizers.values()), dtype=torch.float64)
        _run_collective(dist.all_reduce, totals)
        arrays = dict(documents.arrays)
        for (key, normalizer), total in zip(normalizers.items(), totals.tolist(), strict=True):
            factor = float(normalizer / ((total or 1) * shard_fraction))
            arrays[key] = replace(arrays[key], values=arrays[key].values * factor)
        return [replace(documents, arrays=arrays), summaries]

    def average_tensor(self, tensor: Tensor, shard_fraction: float) -> Tensor:
        weighted = tensor * shard_fraction
        _run_collective(dist.all_reduce, weighted)
        return weighted

    def average_gradients(self, parameters: Iterable[Tensor], shard_fraction: float) -> None:
        # DistributedDataParallel reduces in autograd hooks, which a CUDA graph's replay skips.
        parameters = list(parameters)
        # A parameter that no shard used keeps the gradient None, so that the optimizer skips it.
        usage_counts = torch.tensor([int(parameter.grad is not None) for parameter in parameters])
        _run_collective(dist.all_reduce, usage_counts)
        gradients = []
        for parameter, usage_count in zip(parameters, usage_counts.tolist(), strict=True):
            if usage_count:
                if parameter.grad is None:
                    parameter.grad = torch.zeros_like(parameter)
                gradients.append(parameter.grad)
        flat_gradients = torch.cat([gradient.reshape(-1) for gradient in gradients])
        averages = self.average_tensor(flat_gradients, shard_fraction)
        chunks = torch.split(averages, [gradient.numel() for gradient in gradients])
        torch._foreach_copy_(gradients, list(map(Tensor.view_as, chunks, gradients)))


def _run_collective(operation: Callable[..., object], *arguments: object, **options: Any) -> None:
    try:
        operation(*arguments, **options)
    except RuntimeError as error:  # Gloo has no more specific class for a closed connection.
        raise WorkerLostError(f"The connection between workers failed: {error!s:.300}") from error
