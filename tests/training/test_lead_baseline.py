import pytest

from aes_core.data.pairs import Pair
from aes_core.evaluation.evaluate import evaluate_lead
from aes_core.plugin import Budget

DOCUMENT = ["One two.", "Three four.", "Five six.", "Seven eight.", "Nine ten.", "Eleven twelve."]


@pytest.mark.parametrize(
    ("budget", "label", "rouge1"),
    [
        (Budget(sentences=1), "Lead-1", 40),
        (Budget(words=5), "Lead, 5 words", 200 / 3),
        (Budget(ratio=1), "Lead, 100%", 80),
        (Budget(), "Lead-4", 100),
    ],
)
def test_lead_uses_the_budget_or_else_its_best_length(budget, label, rouge1):
    actual_label, scores = evaluate_lead([Pair(DOCUMENT, DOCUMENT[:4], [DOCUMENT[:4]])], budget)
    assert actual_label == label
    assert scores["rouge1"] == pytest.approx(rouge1)


def test_lead_in_words_stops_at_the_first_sentence_that_does_not_fit():
    pair = Pair(["One two.", "Three four five.", "Share."], "One two.", ["One two."])
    assert evaluate_lead([pair], Budget(words=4))[1]["rouge1"] == 100
