import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aes_core import InputError, Summarizer
from factories import ARTICLE

LENGTH_FUNCTIONS = [len, lambda text: len(text) // 4, lambda text: len(text.split()) * 1.3]


@pytest.fixture(scope="module")
def bundled():
    return Summarizer.load(device="cpu")


@settings(max_examples=40)
@given(
    st.sampled_from(LENGTH_FUNCTIONS),
    st.integers(1, 250),
    st.sampled_from([None, "ferry"]),
    st.sampled_from([None, "concepts", "iterative"]),
)
def test_summary_is_within_the_budget(bundled, length_function, max_length, query, method):
    options = {"words": max_length, "query": query, "length_function": length_function}
    if method:
        summary = bundled.summarize_together([ARTICLE, "The pier shut."], method=method, **options)
    else:
        summary = bundled.summarize(ARTICLE, **options)
    if any(length_function(sentence.text) <= max_length for sentence in summary.ranking):
        assert 0 < length_function(summary.text) <= max_length
    else:
        assert len(summary.sentences) == 1


def test_budget_below_every_sentence_logs_a_warning(bundled, caplog):
    assert len(bundled.summarize(ARTICLE, words=3, length_function=len).sentences) == 1
    assert "Every sentence" in caplog.text


@pytest.mark.parametrize("max_words", [15, 30, 45])
def test_scaled_word_count_gives_the_same_summary(bundled, max_words):
    summary = bundled.summarize(
        ARTICLE, words=4 * max_words, length_function=lambda text: 4 * len(text.split())
    )
    assert summary == bundled.summarize(ARTICLE, words=max_words)


def test_budget_that_equals_the_length_is_filled(bundled):
    texts = ["The pier shut on Monday.", "The pier repairs cost a million."]
    text = "\n".join(texts)
    assert bundled.summarize(texts, words=len(text), query="pier", length_function=len).text == text


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sentences": 2, "length_function": len}, "Pass `words` too"),
        ({"words": 9, "length_function": 3}, "must be callable"),
        ({"words": 9, "length_function": str.split}, "non-negative number"),
    ],
)
def test_invalid_length_function_is_rejected(bundled, options, message):
    with pytest.raises(InputError, match=message):
        bundled.summarize(ARTICLE, **options)
