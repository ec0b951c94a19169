import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from aes_core.training.sampler import ShuffledSampler


def sample_indices(sizes, probabilities, batch_size, batch_count):
    sampler = ShuffledSampler(np.array(sizes), np.array(probabilities), batch_size, seed=0)
    return np.concatenate([sampler.get_indices(number) for number in range(batch_count)])


def test_each_epoch_is_a_new_permutation():
    first, second = sample_indices([12], [1.0], 4, 6).reshape(2, 12).tolist()
    assert sorted(first) == sorted(second) == list(range(12))
    assert first != second


@given(st.lists(st.tuples(st.integers(5, 40), st.integers(1, 5)), min_size=2, max_size=4))
def test_corpora_are_sampled_by_weight_and_evenly_within(corpora):
    sizes, weights = np.array(corpora).T
    probabilities = weights / weights.sum()
    indices = sample_indices(sizes, probabilities, sizes.sum(), 7)
    counts = np.split(np.bincount(indices, minlength=sizes.sum()), sizes.cumsum()[:-1])
    for corpus_counts, probability in zip(counts, probabilities, strict=True):
        assert abs(corpus_counts.sum() / len(indices) - probability) <= 1.01 / sizes.sum()
        assert np.ptp(corpus_counts) <= 1
