"""The installed models without a network. sumy is the reference for the graph models."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sumy.models.dom import ObjectDocumentModel, Paragraph, Sentence
from sumy.summarizers.lex_rank import LexRankSummarizer
from sumy.summarizers.text_rank import TextRankSummarizer

from aes_baselines.centrality import LexRankScorer, TextRankScorer
from aes_core import Summarizer, split_sentences
from aes_core.evaluation.baselines import select_lead
from aes_core.plugin import Budget
from factories import ARTICLE, WORDS

MODEL_NAMES = ["lead", "lexrank", "textrank"]

term_lists = st.lists(
    st.lists(st.sampled_from(WORDS[:12]), min_size=1, max_size=8),
    min_size=2,
    max_size=10,
    unique_by=tuple,
)


def compute_sumy_scores(summarizer, sentence_terms):
    """Return the converged scores of sumy's `summarizer`, scaled to a sum of 1."""
    tokenizer = SimpleNamespace(to_words=str.split)
    sentences = [Sentence(" ".join(terms), tokenizer) for terms in sentence_terms]
    summarizer.epsilon = 3e-7  # Its TextRank loses 1e-7 of the total in each iteration.
    summarizer._get_best_sentences = lambda sentences, count, ratings: list(ratings.values())
    scores = np.array(summarizer(ObjectDocumentModel([Paragraph(sentences)]), 1))
    return scores / scores.sum()


def get_scores(summary):
    return [sentence.score for sentence in sorted(summary.ranking, key=lambda s: s.index)]


@settings(max_examples=40)
@given(term_lists)
def test_textrank_scores_equal_sumy(sentence_terms):
    scores = TextRankScorer(TextRankScorer.Config(), 0).score_terms(sentence_terms)
    expected = compute_sumy_scores(TextRankSummarizer(), sentence_terms)
    assert scores / scores.sum() == pytest.approx(expected, abs=1e-5)


@settings(max_examples=40)
@given(term_lists)
def test_undamped_lexrank_scores_equal_sumy(sentence_terms):
    sentence_terms = [*sentence_terms, ["unrelated"]]  # sumy divides by 0 in a graph without edges
    scores = LexRankScorer(LexRankScorer.Config(damping=1), 0).score_terms(sentence_terms)
    expected = compute_sumy_scores(LexRankSummarizer(), sentence_terms)
    assert scores / scores.sum() == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("budget", [{"sentences": 2}, {"words": 35}, {"ratio": 0.5}], ids=str)
def test_lead_model_equals_the_lead_of_evaluation(budget):
    expected = select_lead(split_sentences(ARTICLE), Budget(**budget))
    actual = Summarizer.load("lead").summarize(ARTICLE, **budget).sentences
    assert [sentence.text for sentence in actual] == [sentence.text for sentence in expected]


@pytest.mark.parametrize("name", ["lexrank", "textrank"])
@pytest.mark.parametrize(
    "sentences",
    [
        ["Ferries sail.", "Piers rot.", "The ferry, the pier, a gull.", "Gulls cry.", "It rains."],
        [
            "Эти лодки были очень старые.",
            "Все реки уже высохли.",
            "Здесь есть лодка, река и чайка.",
            "Чайки всегда громко кричат.",
            "Сегодня опять идёт дождь.",
        ],
    ],
    ids=["en", "ru"],
)
def test_graph_model_selects_the_sentence_that_shares_stems_with_most_others(name, sentences):
    assert Summarizer.load(name).summarize(sentences, sentences=1).text == sentences[2]


@pytest.mark.parametrize("name", MODEL_NAMES)
@pytest.mark.parametrize("text", ["Pier.", "It is. So it was.", "?!"])
def test_text_with_few_terms_has_finite_scores(name, text):
    assert np.isfinite(get_scores(Summarizer.load(name).summarize(text))).all()


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_cli_accepts_the_model_name(aes, name):
    result = aes("summarize", "-", "--model", name, "--sentences", 2, stdin=ARTICLE)
    assert len(result.stdout.splitlines()) == 2


def test_long_document_is_scored_in_equal_parts():
    sentences = [sentence.text for sentence in split_sentences(ARTICLE)]
    summarizer = Summarizer.load("textrank", overrides=["scorer.max_sentences=4"])
    parts = summarizer.summarize_many([sentences[:3], sentences[3:]])
    expected = [score for part in parts for score in get_scores(part)]
    assert get_scores(summarizer.summarize(sentences)) == expected


def test_memory_is_not_quadratic_in_the_sentence_count():
    sentences = [f"Ferry {index} left." for index in range(4000)]
    summarizer = Summarizer.load("textrank")
    summarizer.summarize(ARTICLE)  # Imports are not measured.
    tracemalloc.start()
    summarizer.summarize(sentences)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 8 * len(sentences) ** 2 / 2
