"""The data loader: the prepared batch of each step, built in this process or by workers.

A batch depends only on the seed, the step and the rank, so prefetching keeps resumption exact.
"""

import gc
import pickle
import signal
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from aes_core.data.cache import TokenizedPairs
from aes_core.interfaces.batch import TextBatch
from aes_core.interfaces.batcher import Batcher
from aes_core.interfaces.ragged import Layout, Ragged
from aes_core.model.network import Model
from aes_core.model.transfer import PreparedBatch
from aes_core.training.sampler import ShuffledSampler

_MAX_AUTOMATIC_WORKERS = 12


@contextmanager
def seed_augmentation(seed: int, step: int, rank: int = 0) -> Iterator[None]:
    """Seed torch's CPU generator from `seed`, `step` and `rank`, and restore it afterwards."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(_derive_seed(seed, step, rank))
        yield


def seed_forward_pass(seed: int, step: int, rank: int, device: torch.device) -> None:
    """Seed the generators of the CPU and `device` from `seed`, `step` and `rank`.

    Data-parallel workers then draw different dropout masks, and resume without a stored state.
    """
    derived_seed = _derive_seed(seed, step, rank, 1)  # 1 separates this from the augmentation.
    torch.default_generator.manual_seed(derived_seed)
    if device.type == "cuda":
        torch.cuda.default_generators[device.index].manual_seed(derived_seed)


def _derive_seed(*entropy: int) -> int:
    return int(np.random.SeedSequence(entropy).generate_state(1)[0])


class PairLoader:
    """Builds each step's documents and summaries for `model`, from `pairs`.

    Args:
        model: Its components augment and prepare the batches.
        pairs: The training split.
        batch_size: Pairs per step, over all ranks.
        seed: Seeds the order and the augmentation.
        rank: The index of the shard of each batch that this loader builds.
        rank_count: The number of shards.

    Attributes:
        shard_fraction: This rank's fraction of the pairs of a batch.
    """

    def __init__(
        self,
        model: Model,
        pairs: TokenizedPairs,
        batch_size: int,
        seed: int,
        rank: int = 0,
        rank_count: int = 1,
    ) -> None:
        self._model, self._seed, self._rank = model, seed, rank
        self.sampler = ShuffledSampler(
            pairs.corpus_sizes, pairs.corpus_probabilities, batch_size, seed
        )
        self._shard = np.array_split(np.arange(self.sampler.batch_size), rank_count)[rank]
        self.shard_fraction = len(self._shard) / self.sampler.batch_size
        self._batchers = [
            model.create_batcher(table) for table in (pairs.document_table, pairs.summary_table)
        ]
        self._prefetched: Iterator[list[_SerializedBatch]] | None = None

    def load_step(self, step: int, worker_count: int = 0) -> list[PreparedBatch]:
        """Return the documents and summaries of `step`.

        With a `worker_count` above 0, that many processes prefetch the following steps, so the
        next call must be for `step + 1`. A call with 0 stops them.
        """
        if not worker_count:
            self.stop_workers()
            return self.prepare_step(step)
        if self._prefetched is None:
            loader = DataLoader(
                _StepDataset(self),
                batch_size=None,
                sampler=count(step),
                num_workers=worker_count,
                collate_fn=list,
                worker_init_fn=_ignore_interrupts,
                # A forked worker shares the memory-mapped corpus and any registered class.
                multiprocessing_context="fork",
                generator=torch.Generator(),  # so that the global generator is not advanced
            )
            gc.collect()  # A forked worker would abort if it freed CUDA memory.
            self._prefetched = iter(loader)
        return list(map(_SerializedBatch.restore_batch, next(self._prefetched), self._batchers))

    def prepare_step(self, step: int) -> list[PreparedBatch]:
        """Build the documents and summaries of `step` in this process."""
        indices = self.sampler.get_indices(step)[self._shard]
        documents, summaries = (batcher.build_batch(indices) for batcher in self._batchers)
        with seed_augmentation(self._seed, step, self._rank):
            return self._model.prepare_pairs(documents, summaries)

    def stop_workers(self) -> None:
        """End the worker processes, if there are any."""
        self._prefetched = None


def choose_worker_count(requested_count: int | None, device: torch.device) -> int:
    """Return `requested_count` or, if it is None, the number of loader workers for `device`."""
    if sys.platform != "linux":  # Only Linux forks safely.
        return 0
    if requested_count is not None:
        return requested_count
    # On a CPU, workers would take cores from the forward and backward passes.
    return 0 if device.type == "cpu" else min(torch.get_num_threads() - 1, _MAX_AUTOMATIC_WORKERS)


def _ignore_interrupts(worker_id: int) -> None:
    """Leave Ctrl-C to the training process, which finishes its step and then stops the workers."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)


@dataclass(frozen=True)
class _SerializedBatch:
    """A `PreparedBatch` between processes. Its strings stay pickled unless `forward` needs them."""

    prepared: PreparedBatch
    pickled_fields: bytes

    @classmethod
    def from_batch(cls, prepared: PreparedBatch) -> "_SerializedBatch":
        batch = prepared.load_host_batch()
        names = ("spellings", "inserted", "indices", "inserted_texts")
        no_loader: Any = None
        return cls(
            replace(prepared, load_host_batch=no_loader),
            pickle.dumps({name: getattr(batch, name) for name in names}),
        )

    def restore_batch(self, batcher: Batcher) -> PreparedBatch:
        return replace(self.prepared, load_host_batch=partial(self._load_host_batch, batcher))

    def _load_host_batch(self, batcher: Batcher) -> TextBatch:
        prepared = self.prepared
        return TextBatch(
            Ragged(torch.from_numpy(prepared.token_ids), Layout(prepared.sentence_lengths)),
            Layout(prepared.text_lengths),
            vocabulary=batcher.vocabulary,
            stem_token=batcher.stem_token,
            example_store=batcher.table.examples,
            **pickle.loads(self.pickled_fields),
        )


class _StepDataset(Dataset[list[_SerializedBatch]]):
    def __init__(self, loader: PairLoader) -> None:
        # A proxy, so that dropping the loader's iterator ends the workers at once.
        self._loader = weakref.proxy(loader)

    def __getitem__(self, step: int) -> list[_SerializedBatch]:
        return list(map(_SerializedBatch.from_batch, self._loader.prepare_step(step)))
