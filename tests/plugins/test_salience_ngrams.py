"""Features and targets, against plain Python."""

from collections import Counter
from functools import partial
from itertools import pairwise

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import factories
from aes_core.plugin import stem_ids
from aes_salience.features import compute_count_features
from aes_salience.ngrams import get_ngrams
from factories import SALIENCE_OVERRIDES, build_random_model

SENTENCE = st.lists(st.sampled_from(["pier", "piers", "ferry", "zq", ","]), min_size=1, max_size=8)
TEXTS = st.lists(st.lists(SENTENCE.map(" ".join), min_size=1, max_size=5), min_size=3, max_size=3)

MODEL = build_random_model(*SALIENCE_OVERRIDES)
build_batch = partial(factories.build_batch, MODEL)


def count_terms(text, order):
    stems = map(stem_ids, text)
    return Counter(
        term
        for sentence_stems in stems
        for term in (zip(sentence_stems), pairwise(sentence_stems))[order - 1]
    )


@given(TEXTS, TEXTS, st.sampled_from([1, 2]))
def test_targets_are_term_counts_in_the_corresponding_summary(documents, summaries, order):
    batch, other = build_batch(documents), build_batch(summaries)
    ngrams = get_ngrams(batch, order)
    summary_counts = ngrams.count_occurrences_in(get_ngrams(other, order))
    rows = zip(
        batch.text_of_word[ngrams.first_tokens], ngrams.term_counts, summary_counts, strict=True
    )
    actual = [row for row, term in zip(rows, ngrams.ids[ngrams.first_tokens], strict=True) if term]
    assert sorted(actual) == sorted(
        (text, count, count_terms(summaries[text], order)[term])
        for text, document in enumerate(documents)
        for term, count in count_terms(document, order).items()
    )


def test_repetition_features():
    batch = build_batch([["Old piers, old pier", "The old pier"], ["Pier"]])
    actual = [feature.tolist() for feature in compute_count_features(batch)]
    assert actual[0] == [3, 3, 0, 3, 3, 1, 3, 3, 1]  # how often the stem occurs
    assert actual[1] == [1, 1, 0, 2, 2, 1, 3, 3, 1]  # which occurrence this is
    assert actual[2] == [1, 1, 0, 1, 1, 2, 1, 1, 1]  # the sentence of its first occurrence
    assert actual[3] == [0, 3, 0, 1, 3, 0, 1, 3, 0]  # how often the bigram occurs


@settings(max_examples=25)
@given(TEXTS)
def test_signals_are_the_same_alone_and_in_a_batch(texts):
    batched, unbatched = (
        MODEL.compute_signals(build_batch(texts)),
        [MODEL.compute_signals(build_batch([t])) for t in texts],
    )
    for name in ("word_salience", "sentence_summary_words", "sentence_furniture"):
        expected = torch.cat([signals[name].values for signals in unbatched])
        torch.testing.assert_close(batched[name].values, expected, atol=1e-4, rtol=1e-3)


def test_sentences_are_inserted_at_their_indices():
    batch = build_batch([["ferry", "pier"], ["wheat"]])
    augmented = batch.inserting([(1, 0, "By Zq"), (0, 2, "Share"), (0, 1, "Steel!")])
    assert augmented.spelled() == [
        [["ferry"], ["steel", "!"], ["pier"], ["share"]],
        [["by", "zq"], ["wheat"]],
    ]
    assert augmented.inserted.tolist() == [False, True, False, True, True, False]
    assert augmented.tokens.values.tolist() == MODEL.vocabulary.ids(augmented.spellings).tolist()


@pytest.mark.parametrize("text", [["..."], ["a"], ["北京。", "!"]])
@settings(max_examples=20)
@given(seed=st.integers(0, 1000))
def test_loss_is_finite_on_augmented_degenerate_text(text, seed):
    torch.manual_seed(seed)
    batch = factories.build_host_batch(MODEL, [text] * 4)
    documents, summaries = MODEL.transfer_batches(*MODEL.prepare_pairs(batch, batch))
    assert MODEL.compute_loss(documents, summaries).value.isfinite()
