from functools import cache
from itertools import product

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from aes_core import Summarizer
from aes_core.plugin import Ragged
from factories import ENCODERS, WORDS, build_encoder_overrides, build_random_model

SENTENCE = st.lists(st.sampled_from([*WORDS, "unknown"]), min_size=1, max_size=30).map(" ".join)
DOCUMENTS = st.lists(st.lists(SENTENCE, min_size=1, max_size=12), min_size=2, max_size=5)


@cache
def build_summarizer(encoders):
    return Summarizer(build_random_model(*build_encoder_overrides(*encoders)))


def get_scores(summary):
    return {sentence.index: sentence.score for sentence in summary.ranking}


@pytest.mark.parametrize("encoders", list(product(ENCODERS, repeat=2)), ids="-".join)
@settings(max_examples=12)
@given(DOCUMENTS)
def test_document_scores_the_same_alone_and_in_any_batch(encoders, documents):
    summarizer = build_summarizer(encoders)
    for document, batched in zip(documents, summarizer.summarize_many(documents), strict=True):
        expected = get_scores(summarizer.summarize(document))
        assert get_scores(batched) == pytest.approx(expected, abs=1e-4)


@given(st.lists(st.integers(1, 200), min_size=1, max_size=40))
def test_ragged_methods_process_each_sequence_independently(lengths):
    torch.manual_seed(0)
    sequences = [torch.randn(length, 2) for length in lengths]
    ragged = Ragged.of(sequences)
    assert_close(ragged.mean(), torch.stack([sequence.mean(0) for sequence in sequences]))
    assert_close(ragged.max(), torch.stack([sequence.amax(0) for sequence in sequences]))
    assert_close(
        ragged.softmax().values, torch.cat([sequence.softmax(0) for sequence in sequences])
    )
    assert_close(ragged.reversed().values, torch.cat([sequence.flip(0) for sequence in sequences]))
    for kernel in (1, 2, 5):
        layer = torch.nn.Conv1d(sequences[0].shape[1], 3, kernel, padding="same")
        expected = torch.cat([layer(sequence.T).T for sequence in sequences])
        assert_close(ragged.convolved(layer.weight, layer.bias).values, expected)
    shifted = [torch.cat([sequence[1:], torch.zeros_like(sequence[:1])]) for sequence in sequences]
    assert_close(ragged.shifted(1).values, torch.cat(shifted))
    grouped = ragged.in_groups(lambda padded, mask: padded.cumsum(1) + mask.sum(1)[:, None, None])
    assert_close(
        grouped.values, torch.cat([sequence.cumsum(0) + len(sequence) for sequence in sequences])
    )


def test_bucket_padding_is_under_half_of_the_elements():
    lengths = torch.randint(1, 64, [1000], generator=torch.Generator().manual_seed(0)).tolist()
    layout = Ragged.of([torch.zeros(length) for length in lengths]).layout
    assert sum(mask.numel() for mask in layout.padding.masks) < 1.5 * layout.elements
