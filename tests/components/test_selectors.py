from functools import cache

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aes_core import Summarizer
from aes_core.plugin import Budget, Candidates, ScoredSentence
from factories import SALIENCE_OVERRIDES, WORDS, build_random_model

SENTENCES = st.lists(
    st.lists(st.sampled_from(WORDS), min_size=1, max_size=12).map(" ".join),
    min_size=1,
    max_size=25,
    unique=True,
)

parametrize_selectors = pytest.mark.parametrize(
    "selector", ["top_k", "trigram_blocking", "mmr", "expected_coverage"]
)


@cache
def build_summarizer(selector):
    return Summarizer(build_random_model(*SALIENCE_OVERRIDES, f"selector={selector}"))


@parametrize_selectors
@settings(max_examples=40)
@given(SENTENCES, st.integers(1, 30))
def test_sentence_budget_is_exact(selector, text, count):
    selected = build_summarizer(selector).summarize(text, sentences=count).sentences
    assert len(selected) == len(set(selected)) == min(count, len(text))


@parametrize_selectors
@settings(max_examples=40)
@given(SENTENCES, st.floats(1e-9, 1))
def test_ratio_budget_is_rounded_to_at_least_one_sentence(selector, text, ratio):
    selected_count = len(build_summarizer(selector).summarize(text, ratio=ratio).sentences)
    assert abs(selected_count - max(1, ratio * len(text))) <= 0.5


@parametrize_selectors
@settings(max_examples=40)
@given(SENTENCES, st.integers(1, 60))
def test_word_budget_is_exceeded_only_by_a_single_top_sentence(selector, text, words):
    summary = build_summarizer(selector).summarize(text, words=words)
    best = summary.ranking[0]
    if best.words > words:
        assert summary.sentences == [best]
    else:
        assert 0 < len(summary.text.split()) <= words


@pytest.mark.parametrize(
    ("selector", "expected_second_index"), [("top_k", 1), ("trigram_blocking", 2), ("mmr", 2)]
)
def test_near_duplicate_is_skipped(selector, expected_second_index):
    texts = ["The old pier closes today.", "The old piers close.", "Staff move in May.", "No."]
    scores = [1.0, 0.9, 0.8, 0.0]
    ranking = [ScoredSentence(i, texts[i], 0, 0, scores[i]) for i in range(4)]
    selected = build_summarizer(selector).model.selector.select(
        Candidates(ranking, 4, {}), Budget(sentences=2)
    )
    assert [sentence.index for sentence in selected] == [0, expected_second_index]


@pytest.mark.parametrize("selector", ["trigram_blocking", "mmr"])
def test_sentence_that_does_not_fit_blocks_no_other(selector):
    texts = [
        "Rain fell.",
        "The mayor resigned today after a long night.",
        "The mayor resigned.",
        "Share all this.",
    ]
    ranking = [ScoredSentence(i, text, 0, 0, 1 - i / 10) for i, text in enumerate(texts)]
    selected = build_summarizer(selector).model.selector.select(
        Candidates(ranking, 4, {}), Budget(words=5)
    )
    assert [sentence.index for sentence in selected] == [0, 2]
