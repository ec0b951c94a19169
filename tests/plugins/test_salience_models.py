"""The bundled models. The texts are model-written."""

import json

import pytest

from aes_core import Summarizer
from aes_core.interfaces.registry import get_registry
from aes_core.model.recipe import Architecture
from aes_core.model.recipe_loading import load_recipe
from factories import ARTICLE, ROOT

PROSE = [
    "The Northgate bridge will close for six months after inspectors found cracks in its steel "
    "supports, the city council said on Monday.",
    "About 40,000 vehicles cross the bridge each day, and drivers will be sent through the tunnel.",
    "Repairs to the bridge are expected to cost $12 million.",
    "Mayor Ida Lindqvist said the council had no choice but to close the bridge.",
    "She added that extra ferries would run from next week.",
    "Shop owners near the bridge fear that they will lose customers during the repairs.",
    "The bridge opened in 1962 and was last inspected four years ago.",
]
BOILERPLATE = [
    "Northgate bridge to close for six months after cracks found",
    "By Tomas Berg, Transport Desk",
    "Tuesday 4 March, 09:15",
    "Share on Mastodon | Send by email | Print",
    "Workers inspect the Northgate bridge on Monday. (Photo: Ana Ruiz/Harbour Pictures)",
]
NOTES = """Decisions
- Launch of the mobile app moves from May to June because of the payment bug
- Hiring is frozen until the launch
Updates
- Payment bug in the mobile app traced to an expired certificate
- Android crash rate down to 0.2%
"""


@pytest.fixture(scope="module", params=["general", "news-en"])
def bundled(request):
    return Summarizer.load(request.param, device="cpu")


@pytest.mark.parametrize("budget", [{}, {"sentences": 1}, {"sentences": 6}, {"words": 60}])
def test_raw_page_yields_only_prose(bundled, budget):
    summary = bundled.summarize("\n".join(BOILERPLATE + PROSE), **budget)
    assert summary.sentences[0].text == PROSE[0]
    assert {sentence.text for sentence in summary.sentences} <= set(PROSE)
    assert "bridge" in summary.keywords[:3]


def test_notes_are_not_classified_as_boilerplate(bundled):
    assert "moves from May to June" in bundled.summarize(NOTES, sentences=2).text


def test_match(bundled):
    other = "United won the cup final on Sunday. Their striker scored twice in the second half."
    assert bundled.match(PROSE, PROSE[:3]) > 0.5 > bundled.match(PROSE, other)


@pytest.mark.parametrize("candidate", ["the", "of the", "It was in the", "..."])
def test_stop_words_match_no_text(candidate):
    assert Summarizer.load(device="cpu").match(PROSE, candidate) < 0.1


def test_extract_matches_its_text():
    summarizer = Summarizer.load(device="cpu")
    assert summarizer.match(ARTICLE, summarizer.summarize(ARTICLE).text) > 0.9


def test_other_language_logs_a_warning(bundled, caplog):
    assert bundled.summarize("Το συμβούλιο αποφάσισε να κλείσει το λιμάνι. " * 9).sentences
    assert "outside the model's vocabulary" in caplog.text


@pytest.mark.parametrize(
    ("name", "recipe"), [("general", "general"), ("news-en", "salience_cnndm")]
)
def test_bundled_model_is_small_and_matches_its_recipe(name, recipe):
    directory = get_registry().models[name].value
    assert sum(path.stat().st_size for path in directory.iterdir()) < 16_000_000
    stored, expected = Summarizer.load(name).model.architecture, load_recipe(recipe)
    for key in Architecture.model_fields.keys() - {"window", "selector"}:
        assert stored.dump()[key] == expected.dump()[key]


def test_default_length_follows_the_document():
    summarizer = Summarizer.load(device="cpu")
    assert (
        summarizer.model.architecture.dump() == Summarizer.load("general").model.architecture.dump()
    )
    long_text = "\n\n".join(row["text"] for row in read_sample_rows())
    short_summary, long_summary = summarizer.summarize_many([" ".join(PROSE), long_text])
    assert len(short_summary.sentences) <= 3
    assert len(long_summary.sentences) > 5
    assert len(long_summary.scored_documents[0].sentences) > 200


def read_sample_rows():
    return map(json.loads, (ROOT / "aes_core/data/sample/train.jsonl").read_text().splitlines())


def test_unknown_language_prefers_the_opening():
    sentences = [
        " ".join(f"λέξη{'αβγδεζηθικλμ'[row]}{'αβγδεζηθ'[column]}" for column in range(8)) + "."
        for row in range(12)
    ]
    summary = Summarizer.load(device="cpu").summarize(sentences, sentences=2)
    assert [sentence.index for sentence in summary.sentences] == [0, 1]
