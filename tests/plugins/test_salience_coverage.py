from collections import Counter
from itertools import combinations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aes_core import Summarizer
from aes_core.inference.scoring import score_documents
from aes_core.plugin import Sentence
from aes_core.text.table import Example
from aes_salience.coherence import depends_on_previous_sentence, has_unbalanced_quotes
from factories import SALIENCE_OVERRIDES, WORDS, build_random_model

SENTENCE = st.lists(st.sampled_from(WORDS[:8]), min_size=1, max_size=9).map(" ".join)
TEXT = st.lists(SENTENCE, min_size=3, max_size=6, unique=True)

MODEL = build_random_model(
    *SALIENCE_OVERRIDES, "selector={type: expected_coverage, floor: 0, bigram_weight: 2}"
)


def compute_expected_matches(signals, indices):
    """The k-th occurrence of a term gains the probability that the summary has k of them."""
    term_counts, total = Counter(), 0.0
    for index in indices:
        rows = (signals[name][index].tolist() for name in ("word_terms", "word_salience"))
        for (stem, bigram), (*stem_probabilities, bigram_probability) in zip(*rows, strict=True):
            total += sum(stem_probabilities[term_counts[stem] :][:1]) + 2 * bigram_probability * (
                not term_counts[bigram]
            )
            term_counts.update([stem, bigram])
    return total


@settings(max_examples=40)
@given(TEXT, st.sampled_from([None, 1, 2, 3]))
def test_selected_set_has_the_highest_expected_f1(text, count):
    (scored,) = score_documents(MODEL, [Example.from_text(text)], MODEL.selector.needs)
    signals = scored.get_signal_rows(range(len(text)))
    predicted = MODEL.selector.config.length_factor * signals["sentence_summary_words"][0]

    def compute_f1(indices):
        words = sum(len(text[index].split()) for index in indices)
        return compute_expected_matches(signals, indices) / (words + float(predicted))

    sizes = [count] if count else range(1, 6)
    best = max(
        compute_f1(indices) for size in sizes for indices in combinations(range(len(text)), size)
    )
    summary = Summarizer(MODEL).summarize(text, sentences=count)
    assert compute_f1([sentence.index for sentence in summary.sentences]) == pytest.approx(
        best, rel=1e-4
    )


@given(TEXT)
@settings(max_examples=10)
def test_low_confidence_selects_the_lead_sentence(text):
    model = build_random_model(
        *SALIENCE_OVERRIDES, "selector={type: expected_coverage, floor: 0, doubt: 0.99}"
    )
    assert Summarizer(model).summarize(text).sentences[0].index == 0


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("He denied it.", True),
        ("“But why?” she asked.", True),
        ("However, the pier stayed shut.", True),
        ("This came as a shock.", True),
        ("This paper presents a parser.", False),
        ("It is hard to cross in winter.", False),
        ("It is unclear whether it will open.", False),
        ("Both Lind and Lee voted.", False),
        ("The latter was shut.", True),
        ("Heavy rain fell.", False),
        ("So-called ghost nets drift for years.", False),
    ],
)
def test_anaphor_and_connective_detection(sentence, expected):
    assert depends_on_previous_sentence(Sentence(1, sentence, 0, len(sentence))) == expected


def test_unbalanced_quote_detection():
    texts = ["“We lost.", 'It was close," she said.', "“We lost,” she said.", "It's 'over'."]
    sentences = [Sentence(0, text, 0, len(text)) for text in texts]
    assert list(map(has_unbalanced_quotes, sentences)) == [True, True, False, False]
