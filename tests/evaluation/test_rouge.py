import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rouge_score.rouge_scorer import RougeScorer

from aes_core import split_sentences
from aes_core.data.pairs import Pair
from aes_core.evaluation.evaluate import evaluate_pairs
from aes_core.evaluation.rouge import ROUGE_LABELS, compute_rouge
from factories import ARTICLE, generate_rows

SENTENCES = st.lists(
    st.lists(st.sampled_from([*ARTICLE.split(), "voting", "isn't"]), min_size=1).map(" ".join)
)


def compute_scores(*arguments):
    return evaluate_pairs(*arguments).scores


def score_texts(summary, *references):
    return compute_rouge(split_sentences(summary), map(split_sentences, references))


# A small vocabulary gives many ties between subsequences.
TIED_SENTENCES = st.lists(st.lists(st.sampled_from("abc"), max_size=12).map(" ".join), max_size=4)


@settings(max_examples=300)
@given(SENTENCES | TIED_SENTENCES, SENTENCES | TIED_SENTENCES)
def test_latin_text_scores_as_in_rouge_score(summary, reference):
    expected = RougeScorer(list(ROUGE_LABELS), use_stemmer=True).score(
        "\n".join(reference), "\n".join(summary)
    )
    assert score_texts(summary, reference) == [
        100 * expected[measure].fmeasure for measure in ROUGE_LABELS
    ]


@pytest.mark.parametrize(
    "text", ["市议会关闭旧码头。", "Совет закрыл причал.", "أغلق المجلس الميناء"]
)
def test_non_latin_scripts_are_scored(text):
    assert score_texts(text, text) == [100, 100, 100]
    assert score_texts(text, "मतदान किया") == [0, 0, 0]


def test_score_is_the_maximum_over_references():
    assert score_texts("The pier closed.", "Wheat is dear.", "The pier closed.") == [100, 100, 100]


def test_blank_sides_score_zero_and_are_counted(summarizer):
    pairs = [Pair("", "A b.", ["A b."]), Pair("A b.", "", [""]), *[Pair("A b.", "", ["A b."])] * 2]
    scores = compute_scores(summarizer, pairs)
    assert scores.documents == 4
    assert scores.systems["model"] == scores.systems["lead"] == dict.fromkeys(ROUGE_LABELS, 50)


def test_lead_is_the_first_sentences(summarizer):
    reference = ARTICLE[: split_sentences(ARTICLE)[1].end]
    scores = compute_scores(summarizer, [Pair(ARTICLE, reference, [reference])])
    assert (scores.lead, scores.systems["lead"]) == ("Lead-2", dict.fromkeys(ROUGE_LABELS, 100))


def test_interval_is_deterministic_and_contains_the_difference(summarizer):
    pairs = [Pair(row["text"], row["summary"], [row["summary"]]) for row in generate_rows(40)]
    scores = compute_scores(summarizer, pairs)
    assert scores == compute_scores(summarizer, pairs)
    low, high = scores.margins["rouge1"]
    assert low < scores.systems["model"]["rouge1"] - scores.systems["lead"]["rouge1"] < high


def test_english_with_other_letters_has_the_values_of_rouge_score():
    summary, reference = "The café sells α-amylase to Zoë.", "A caf by the pier has β-amylase."
    scores = RougeScorer(list(ROUGE_LABELS), use_stemmer=True).score(reference, summary)
    expected = [100 * score.fmeasure for score in scores.values()]
    assert score_texts(summary, reference) == pytest.approx(expected)


def test_accented_words_are_whole_in_other_languages():
    reference = "La política de los puertos cambia con el gobierno nuevo."
    # One of ten reference words: precision 1, recall 0.1, and no bigram.
    assert score_texts("política", reference) == pytest.approx([200 / 11, 0, 200 / 11])
