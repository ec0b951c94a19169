"""The order of the training pairs."""

import numpy as np

from aes_core.arrays import Floats, Integers


class ShuffledSampler:
    """Maps a batch's number to the indices of its pairs. An epoch has as many pairs as all corpora.

    Args:
        corpus_sizes: The number of pairs of each corpus. Their indices are consecutive.
        probabilities: The fraction of an epoch that each corpus fills.
        batch_size: Pairs per batch.
        seed: Seeds the order.

    Attributes:
        pair_count: The number of pairs in the corpora with a probability above 0.
    """

    def __init__(
        self, corpus_sizes: Integers, probabilities: Floats, batch_size: int, seed: int
    ) -> None:
        self._corpus_sizes, self._seed = corpus_sizes, seed
        self._corpus_starts = corpus_sizes.cumsum() - corpus_sizes
        self.pair_count = pair_count = int(corpus_sizes[probabilities > 0].sum())
        self._quotas = np.diff((probabilities.cumsum() * pair_count).round().astype(int), prepend=0)
        self.batch_size = min(batch_size, pair_count)
        self.batches_per_epoch = pair_count // self.batch_size
        self._epoch, self._order = -1, np.empty(0, np.int64)

    def get_indices(self, batch_number: int) -> Integers:
        """Return the indices of the pairs of the batch with the zero-based `batch_number`."""
        epoch, position = divmod(batch_number, self.batches_per_epoch)
        if epoch != self._epoch:
            self._epoch, self._order = epoch, self._shuffle_epoch(epoch)
        indices = self._order[position * self.batch_size :][: self.batch_size]
        # Neighbors serve as negatives, which are too easy if they come from another corpus.
        corpora = np.searchsorted(self._corpus_starts, indices, "right")
        return indices[np.argsort(corpora, kind="stable")]

    def _shuffle_epoch(self, epoch: int) -> Integers:
        """Each corpus continues a fixed permutation, so no pair repeats before all were used."""
        corpora = zip(self._corpus_starts, self._corpus_sizes, self._quotas, strict=True)
        indices = []
        for start, size, quota in corpora:
            positions = np.arange(epoch * quota, (epoch + 1) * quota) % size
            permutation = np.random.default_rng([self._seed, start]).permutation(size)
            indices.append(start + np.sort(permutation[positions]))
        return np.random.default_rng([self._seed, epoch]).permutation(np.concatenate(indices))
