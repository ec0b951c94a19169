import pandas

from aes_core.data.memory import store_pairs


def test_series_of_tuples_is_stored_like_a_list():
    pairs = [("The pier is closed. It rained.", "Pier closed.")]
    assert store_pairs(pandas.Series(pairs), "train") == store_pairs(pairs, "train")
