"""Queries and near-duplicate detection."""

import json
import pickle
from pathlib import Path

import pandas
import pytest

from aes_core import InputError, Summarizer, register, split_sentences
from aes_core.plugin import Budget, DistinctSelection, Selector
from factories import ARTICLE, write_jsonl

ACRONYMS = (
    "The council asked who would pay us for it. The WHO sent two doctors. "
    "IT systems failed for a day. The US navy lent a tug."
)


@pytest.fixture(scope="module")
def bundled():
    return Summarizer.load(device="cpu")


def select_distinct(*texts):
    return DistinctSelection(Budget(words=999), len(texts)).fill(split_sentences(texts))


@pytest.mark.parametrize(
    "texts",
    [
        (
            "The jury found the mayor guilty of bribery.",
            "The jury found the clerk guilty of bribery.",
        ),
        ("The jury found the mayor guilty today.", "The jury found the mayor not guilty today."),
        ("Sales in the north rose 5 percent.", "Sales in the north rose 9 percent."),
        ("Sales in the north were up in March.", "Sales in the north were down in March."),
        ("Spain beat Italy.", "Italy beat Spain."),
    ],
)
def test_sentences_with_different_facts_are_distinct(texts):
    assert len(select_distinct(*texts)) == 2


@pytest.mark.parametrize(
    "texts",
    [
        ("The old pier closes in May.", "the old pier  closes in May"),
        ("The old ferry pier closes in May.", "The old ferry pier closes in May, officials said."),
    ],
)
def test_near_duplicate_is_skipped(texts):
    assert len(select_distinct(*texts)) == 1


@pytest.mark.parametrize("method", ["concepts", "iterative", "one_pass"])
def test_sentence_count_is_met_despite_near_duplicates(bundled, method):
    texts = ["The old ferry pier closes in May.", "The old ferry pier closes in May, staff said."]
    assert len(bundled.summarize_together(texts, sentences=2, method=method).sentences) == 2


def test_short_sentences_are_eligible_in_a_multi_document_summary(bundled):
    texts = ["The pier collapsed on Monday. Two workers died.", ARTICLE]
    assert "Two workers died." in bundled.summarize_together(texts).text


@pytest.mark.parametrize("acronym", ["WHO", "IT", "US"])
def test_acronym_is_not_a_stop_word(bundled, acronym):
    (sentence,) = bundled.summarize(ACRONYMS, query=acronym).sentences
    assert acronym in sentence.text


def test_acronym_can_be_a_keyword(bundled):
    assert "who" in bundled.summarize("The WHO sent doctors.").keywords


def test_query_uses_the_configured_selector():
    @register
    class LastSelector(Selector):
        name = "last"

        def select(self, candidates, budget):
            return candidates.ranking[-1:]

    summary = Summarizer.load(overrides=["selector=last"]).summarize(ARTICLE, 1, query="repairs")
    assert summary.sentences == summary.ranking[-1:]


@pytest.mark.parametrize(
    ("options", "expected"), [([], "Repairs"), (["--query", "café"], "A café")]
)
def test_row_query_applies_unless_the_option_is_given(aes, options, expected):
    write_jsonl("rows.jsonl", [{"text": ARTICLE, "query": "repairs"}])
    output = aes("summarize", "rows.jsonl", "--format", "json", *options).stdout
    assert json.loads(output)["summary"].startswith(expected)


def test_query_count_must_match_text_count(bundled):
    with pytest.raises(InputError, match="one entry per text"):
        list(bundled.summarize_many([ARTICLE] * 2, query=["pier"]))


@pytest.mark.parametrize("table", [pandas.DataFrame({"text": [ARTICLE]}), {"a": ARTICLE}])
def test_table_is_rejected_instead_of_summarizing_its_keys(bundled, table):
    with pytest.raises(InputError, match="Pass one column"):
        bundled.summarize_many(table)


def test_multi_document_summary_can_be_pickled(bundled):
    summary = bundled.summarize_together([ARTICLE, ACRONYMS])
    restored = pickle.loads(pickle.dumps(summary))
    assert (restored, restored.keywords) == (summary, summary.keywords)


def test_match_reads_past_the_first_window(summarizer):
    filler, candidate = ["People said nobody knew why."] * 80, "Pier ferry harbour pier."
    related, unrelated = ["Ferry harbour pier ferry."] * 400, ["Wheat farmer harvest wheat."] * 400
    assert summarizer.match(filler + related, candidate) > summarizer.match(
        filler + unrelated, candidate
    )


def test_plugin_files_may_share_a_base_name(aes):
    for name in ("first", "second"):
        Path(name).mkdir()
        Path(name, "mine.py").write_text(
            "from aes_core.plugin import Selector\n"
            f"class Mine(Selector):\n name = '{name}'\n def select(self, candidates, budget): ..."
        )
    result = aes("plugins", "--plugin", "first/mine.py", "--plugin", "second/mine.py")
    assert result.stdout.count("mine.py") == 2
