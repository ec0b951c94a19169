"""NumPy operations on sequences that are stored end to end in flat arrays."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Integers = NDArray[np.int64]
Floats = NDArray[np.floating[Any]]
Mask = NDArray[np.bool_]


def concatenate_ranges(starts: Integers, lengths: Integers) -> Integers:
    """Return `range(start, start + length)` for each entry of `starts` and `lengths`, joined."""
    offsets: Integers = (starts - (lengths.cumsum() - lengths)).repeat(lengths)
    return offsets + np.arange(len(offsets))


def normalize_scores(scores: ArrayLike) -> Floats:
    """Return `scores` min-max scaled to [0, 1]. Constant scores become 0."""
    values = np.asarray(scores, float)
    return (values - values.min()) / (np.ptp(values) or 1) if values.size else values


def round_up(size: int, significant_bits: int) -> int:
    """Round `size` up to `significant_bits` binary digits: with 2, to 1, 2, 3, 4, 6, 8, 12..."""
    unit = 1 << max(0, size.bit_length() - significant_bits)
    return -(-size // unit) * unit
