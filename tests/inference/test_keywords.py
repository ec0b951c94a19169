from dataclasses import replace

import pytest

from aes_core import Summarizer
from factories import build_random_model

SPANISH_TEXT = "El puerto de la ciudad cierra y los puertos de la costa no."


@pytest.fixture(scope="module")
def summarizer():
    return Summarizer(build_random_model())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (SPANISH_TEXT, {"puerto", "ciudad", "cierra", "costa"}),
        ("议会的决定是关闭码头。", {"议会", "决定", "关闭", "码头"}),
    ],
)
def test_keywords_are_whole_content_words(summarizer, text, expected):
    assert set(summarizer.summarize(text).keywords) == expected


def test_language_overrides_detection(summarizer):
    assert "de" in replace(summarizer.summarize(SPANISH_TEXT), language="en").keywords


def test_ranked_sentences_keep_their_speaker(summarizer):
    ranking = summarizer.summarize("Ann: The pier shut. Staff left.\nBo: Wheat rose.").ranking
    assert {sentence.index: sentence.speaker for sentence in ranking} == {
        0: "Ann",
        1: "Ann",
        2: "Bo",
    }
