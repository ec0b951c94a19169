"""Near-duplicate detection with one-permutation MinHash, in time and memory linear in the corpus.

A document's signature holds, for each of 64 hash bins, the minimum hash of its 16-byte shingles.
The fraction of equal bins estimates the Jaccard similarity of two documents. Byte shingles need no
tokenizer, so they also work for scripts without spaces.
"""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from aes_core.data.pairs import Pair, normalize_document

type Int64Array = NDArray[np.int64]

_BIN_BITS = 6
_BIN_COUNT = 1 << _BIN_BITS
_EMPTY_BIN = np.iinfo(np.uint32).max
_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_RECORD_DTYPE = np.dtype([("fingerprint", np.int64), ("signature", np.uint32, _BIN_COUNT)])
_MIN_CONTENT_SIMILARITY = 0.5
# Many copies of one document look like boilerplate, so this threshold applies to the whole text.
_MIN_TOTAL_SIMILARITY = 0.95
_COMPARISON_BATCH_SIZE = 1 << 13


def compute_signatures(pairs: Iterable[Pair], seed: int = 0) -> NDArray[np.void]:
    """Hash the documents in one pass.

    Args:
        pairs: The pairs to hash. Those with a blank side are skipped.
        seed: The seed of `Pair.compute_fingerprint`.

    Returns:
        One record of 264 bytes per pair, with the fields `fingerprint` and `signature`.
    """
    records = (
        (pair.compute_fingerprint(seed), _compute_minhash(pair))
        for pair in pairs
        if not pair.is_empty
    )
    return np.fromiter(records, _RECORD_DTYPE)


def group_near_duplicates(records: NDArray[np.void]) -> Int64Array:
    """Find the connected components of the near-duplicate relation, independent of record order.

    Args:
        records: The result of `compute_signatures`.

    Returns:
        Each record's group id: the XOR of its group's distinct fingerprints. It is uniformly
        distributed for any group size, and is the fingerprint itself if there is only one.
    """
    fingerprints, record_indices, document_indices = np.unique(
        records["fingerprint"], return_index=True, return_inverse=True
    )
    signatures = records["signature"]
    # A shingle in more documents than this is boilerplate.
    max_document_frequency = 2 * math.sqrt(len(fingerprints))
    is_content = np.empty((len(fingerprints), _BIN_COUNT), np.bool_)
    for bin_index in range(_BIN_COUNT):
        hashes = signatures[record_indices, bin_index]
        _, buckets, sizes = np.unique(hashes, return_inverse=True, return_counts=True)
        is_content[:, bin_index] = (sizes[buckets] <= max_document_frequency) & (
            hashes != _EMPTY_BIN
        )

    roots = np.arange(len(fingerprints))
    for bin_index in range(_BIN_COUNT):
        hashes = signatures[record_indices, bin_index]
        _, first_members, buckets = np.unique(hashes, return_index=True, return_inverse=True)
        # Comparing with only the first member of each bucket keeps the comparison count linear.
        partners = first_members[buckets]
        candidates = np.flatnonzero((roots != roots[partners]) & (hashes != _EMPTY_BIN))
        is_duplicate = np.zeros(len(fingerprints), np.bool_)
        for start in range(0, len(candidates), _COMPARISON_BATCH_SIZE):
            batch = candidates[start : start + _COMPARISON_BATCH_SIZE]
            is_duplicate[batch] = _compare_signatures(
                signatures[record_indices[batch]],
                signatures[record_indices[partners[batch]]],
                is_content[batch] | is_content[partners[batch]],
            )
        _merge_components(roots, np.flatnonzero(is_duplicate), partners[is_duplicate])

    group_ids = np.zeros_like(fingerprints)
    np.bitwise_xor.at(group_ids, roots, fingerprints)
    return group_ids[roots[document_indices]]


def _compute_minhash(pair: Pair) -> NDArray[np.uint32]:
    encoded = normalize_document(pair.document).ljust(16)
    # The 8 bytes at every offset. Two of these make one shingle.
    windows = np.ndarray(len(encoded) - 7, "<u8", encoded, strides=(1,))
    hashes = _mix_bits(_mix_bits(_mix_bits(windows[:-8]) + windows[8:]))
    minima = np.full(_BIN_COUNT, _EMPTY_BIN, np.uint32)
    np.minimum.at(minima, (hashes >> (64 - _BIN_BITS)).astype(np.intp), hashes.astype(np.uint32))
    return minima


def _mix_bits(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    products = values * _HASH_MULTIPLIER
    return products ^ (products >> np.uint64(32))


def _compare_signatures(
    left: NDArray[np.uint32], right: NDArray[np.uint32], is_content: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Return which rows are near-duplicates. Each argument has shape (comparisons, bins)."""
    is_equal = left == right
    is_occupied = (left != _EMPTY_BIN) | (right != _EMPTY_BIN)
    content_similarity = (is_equal & is_content).sum(1) / is_content.sum(1).clip(min=1)
    total_similarity = (is_equal & is_occupied).sum(1) / is_occupied.sum(1)
    return np.asarray(
        (content_similarity >= _MIN_CONTENT_SIMILARITY)
        | (total_similarity >= _MIN_TOTAL_SIMILARITY)
    )


def _merge_components(roots: Int64Array, left: Int64Array, right: Int64Array) -> None:
    """Vectorized union-find: update `roots` in place so that `left[i]` and `right[i]` share one."""
    while not np.array_equal(roots[left], roots[right]):
        edges = np.stack([roots[left], roots[right]])
        np.minimum.at(roots, edges.max(0), edges.min(0))
        while not np.array_equal(roots, roots[roots]):
            roots[:] = roots[roots]
