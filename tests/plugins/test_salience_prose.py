"""The texts are model-written."""

import pytest

from aes_core import split_sentences
from aes_salience.coherence import is_prose


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The council voted to close the old terminal.", True),
        ("The council voted to close the old terminal.[12]", True),
        ("She called the closure “a sad day for the town.”", True),
        ("- Launch of the mobile app moves to June", True),
        ("市议会决定关闭旧码头。", True),
        ("The full report is published at https://example.org/a/b for all residents.", True),
        ("Alright , okay .", False),
        ("yeah and then the the other buttons ,", False),
        ("Results of the second experiment on held-out data", False),
        ("See https://example.org/reports/2020/annual-report-of-the-harbour-board.", False),
        ("where h_t = f(W x_t + U h_{t-1}) + b holds for every step .", False),
        ("Ours 12.3 45.6 78.9 10.1 11.2 13.4.", False),
    ],
)
def test_prose_detection(text, expected):
    assert is_prose(split_sentences([text])[0]) is expected
