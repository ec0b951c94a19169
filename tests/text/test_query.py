import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aes_core import split_sentences
from aes_core.errors import PluginError
from aes_core.plugin import (
    BM25Settings,
    Budget,
    DistinctSelection,
    Query,
    QueryInput,
    QueryScorer,
    score_bm25,
    stem_ids,
)
from aes_core.text.languages import get_language

WORD_LISTS = st.lists(st.sampled_from(["pier", "wheat", "storm", "road"]), min_size=1, max_size=5)


def score_documents(query, *documents, **options):
    query_input = QueryInput(query, list(map(split_sentences, documents)), "en")
    return score_bm25(query_input, BM25Settings(**options)).tolist()


@settings(max_examples=40)
@given(WORD_LISTS, st.lists(WORD_LISTS, min_size=1, max_size=6))
def test_scores_without_credit_follow_the_bm25_formula(query, sentences):
    mean_length = sum(map(len, sentences)) / len(sentences)

    def compute_weight(term, words):
        count, frequency = sum(term in other for other in sentences), words.count(term)
        idf = math.log(1 + (len(sentences) - count + 0.5) / (count + 0.5))
        return idf * frequency / (frequency + 1.2 * (0.25 + 0.75 * len(words) / mean_length))

    expected = [sum(compute_weight(term, words) for term in set(query)) for words in sentences]
    options = {"k1": 1.2, "b": 0.75, "previous_credit": 0, "next_credit": 0, "ngram_weight": 0}
    actual = score_documents(" ".join(query), list(map(" ".join, sentences)), **options)
    assert actual == pytest.approx([score / (max(expected) or 1) for score in expected])


def test_credit_decays_with_distance():
    scores = score_documents("pier", ["Rain.", "Pier.", "Wheat.", "Storm.", "Road.", "Sun."])
    assert scores == pytest.approx([0.4, 1, 0.5, 0.35, 0.245, 0])


def test_credit_does_not_cross_documents():
    assert score_documents("pier", ["Pier."], ["Wheat."]) == [1, 0]


def test_ngrams_match_a_compound():
    scores = score_documents("harbour", ["The wheat grew."], ["The harbourmaster left."])
    assert scores[1] > scores[0]


@pytest.mark.parametrize(
    ("query", "texts"),
    [
        ("¿Y la reparación?", ["La ciudad y la costa no lo saben.", "Hay reparaciones en el sur."]),
        ("码头的情况", ["小麦的价格上涨了。", "议会决定关闭码头。"]),
    ],
)
def test_matches_use_the_detected_language(query, texts):
    sentences = split_sentences(texts)
    assert list(map(Query(query, sentences).is_match, sentences)) == [False, True]


def test_stems_are_comparable_with_stem_ids():
    assert Query("the generous repairs", []).stems == set(stem_ids("generous repairs"))


@pytest.mark.parametrize("scores", [[1], [1, -1], [1, math.nan]])
def test_invalid_scores_are_reported(scores):
    class ConstantScorer(QueryScorer):
        name = "constant"

        def score(self, query):
            return scores

    with pytest.raises(PluginError, match="2 finite, non-negative scores"):
        Query("pier", split_sentences(["Pier.", "Rain."]), ConstantScorer(None, 0))


@pytest.mark.parametrize(
    ("code", "texts", "expected_count"),
    [
        ("de", ["Der alte Hafen schließt im Mai.", "Der alte Hafen schließt im Mai nicht."], 2),
        ("sv", ["Den gamla hamnen stänger i maj.", "Den gamla hamnen stänger inte i maj."], 2),
        ("zh", ["议会决定关闭旧码头。", "议会决定不关闭旧码头。"], 2),
        ("es", ["Ayer cerró el puerto viejo.", "Ayer cerraron el puerto viejo."], 1),
    ],
)
def test_near_duplicates_depend_on_the_language(code, texts, expected_count):
    selection = DistinctSelection(Budget(words=99), 2, get_language(code))
    assert len(selection.fill(split_sentences(texts))) == expected_count
