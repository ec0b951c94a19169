"""Seeded confidence intervals and significance tests of mean scores."""

import numpy as np

from aes_core.arrays import Floats

_RESAMPLE_COUNT = 1000
# Resamples are processed in batches of about this many scores, which bounds memory.
_BATCH_ELEMENTS = 2_000_000


def compute_confidence_intervals(scores: Floats) -> Floats:
    """Map `scores` [examples, ...] to [..., 2]: the 95% bootstrap interval of the mean."""
    from scipy import stats

    if len(scores) < 2:
        return np.stack([scores[0], scores[0]], axis=-1)
    result = stats.bootstrap(
        (scores,),
        np.mean,
        n_resamples=_RESAMPLE_COUNT,
        batch=1 + _BATCH_ELEMENTS // scores.size,
        method="percentile",
        rng=0,
    )
    return np.stack(result.confidence_interval, axis=-1)


def compute_p_values(differences: Floats) -> Floats:
    """Map paired `differences` [examples, ...] to two-sided permutation p-values."""
    from scipy import stats

    if len(differences) < 2:
        return np.ones(differences.shape[1:])
    result = stats.permutation_test(
        (differences,),
        lambda values, axis: np.abs(values.mean(axis)),
        permutation_type="samples",
        n_resamples=_RESAMPLE_COUNT,
        batch=1 + _BATCH_ELEMENTS // differences.size,
        alternative="greater",
        rng=0,
    )
    return np.asarray(result.pvalue)
