import json
from itertools import pairwise
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from aes_core import InputError, Summarizer, register, split_sentences
from aes_core.plugin import Combiner
from factories import ARTICLE, WORDS, build_encoder_overrides, build_random_model, write_jsonl

REPORTS = [
    "The town council voted on Monday to close the old ferry terminal at the end of May. "
    "Harbour staff will move to the new pier, which opened to cargo ships last autumn. "
    "A local bakery on the quay has won a regional prize for its sourdough bread this year.",
    "The old ferry terminal will close at the end of May, the town council voted on Monday. "
    "Repairs to the old ferry terminal would have cost four million euros, engineers told the "
    "council. Teachers fear that pupils from the islands will be late for their lessons.",
    "Islanders protested on Tuesday against the plan to close the old ferry terminal in May. "
    "The new pier lies two miles from the railway station and has no bus service at all.",
]
METHODS = ["concepts", "iterative", "one_pass"]


@pytest.fixture(scope="module")
def bundled():
    return Summarizer.load(device="cpu")


def generate_documents(document_count, sentence_count):
    """Return documents in which no two sentences are near-duplicates."""
    return [
        [
            f"{WORDS[(d + s * s) % 28]} d{d}s{s} x{s}y{d} z{s}q{d}."
            for s in range(sentence_count + d)
        ]
        for d in range(document_count)
    ]


def select_from_fragments(summarizer, sentences):
    """Section 6 of the paper, through the single-document API."""
    fragments = [sentences[start : start + 20] for start in range(0, len(sentences), 20)]
    return [
        sentence
        for fragment in fragments
        for sentence in summarizer.summarize(fragment, 3).sentences
    ]


def test_combiners_match_the_published_procedures():
    summarizer, texts = (
        Summarizer(build_random_model(*build_encoder_overrides("blstm"))),
        generate_documents(12, 30),
    )
    first = [sentence for text in texts for sentence in select_from_fragments(summarizer, text)]
    second = select_from_fragments(summarizer, [sentence.text for sentence in first])
    assert (
        len(select_from_fragments(summarizer, [sentence.text for sentence in second]))
        < 10
        < len(second)
    )
    for method, candidates in {"one_pass": first, "iterative": second, None: second}.items():
        expected = {
            sentence.text
            for sentence in sorted(candidates, key=lambda sentence: -sentence.score)[:10]
        }
        actual = summarizer.summarize_together(texts, words=40, method=method)
        assert set(actual.text.splitlines()) == expected


@pytest.mark.parametrize("method", METHODS)
@settings(max_examples=15)
@given(words=st.integers(20, 150), order=st.permutations([*REPORTS, "", REPORTS[0]]))
def test_summary_is_within_budget_traceable_and_distinct(bundled, method, words, order):
    selected = bundled.summarize_together(order, words, method=method).sentences
    assert 0 < sum(sentence.words for sentence in selected) <= words
    assert all(
        order[sentence.document][sentence.start : sentence.end] == sentence.text
        for sentence in selected
    )
    assert sum("voted on Monday" in sentence.text for sentence in selected) <= 1
    assert len({sentence.text for sentence in selected}) == len(selected)
    for before, after in pairwise(selected):
        assert before.document != after.document or before.index < after.index


@pytest.mark.parametrize("method", METHODS)
def test_sentence_budget_and_degenerate_texts(bundled, method):
    assert len(bundled.summarize_together(REPORTS, sentences=5, method=method).sentences) == 5
    assert bundled.summarize_together(["Hi.", "?!"], method=method).sentences
    assert bundled.summarize_together(["", " "], method=method).text == ""


def test_concepts_prefers_shared_content(bundled):
    assert bundled.model.combiner.name == "concepts"
    assert "ferry terminal" in bundled.summarize_together(REPORTS, sentences=1).text


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("query", "word"), [("pupil", "Teachers"), ("the bakery's prize", "bread")]
)
def test_query_affects_multi_document_summary(bundled, method, query, word):
    assert word in bundled.summarize_together(REPORTS, 40, query, method=method).text


def test_one_pass_ignores_the_query_without_focus():
    unfocused = Summarizer.load(overrides=["combiner={type: one_pass, focus: false}"], device="cpu")
    assert unfocused.summarize_together(REPORTS, 40, "pupil") == unfocused.summarize_together(
        REPORTS, 40
    )


def test_query_affects_single_document_summary(bundled, caplog):
    assert bundled.summarize(ARTICLE, query="cafés").text == "A café on the quay will stay open."
    assert len(bundled.summarize(ARTICLE, 3, query="repair").sentences) == 3
    assert bundled.summarize(ARTICLE, query="volcano") == bundled.summarize(ARTICLE)
    assert "volcano" in caplog.text


def test_invalid_arguments_raise_input_error(bundled, summarizer):
    with pytest.raises(InputError, match="several texts"):
        bundled.summarize_together(ARTICLE)
    with pytest.raises(InputError, match="needs the signal word_salience"):
        summarizer.summarize_together(REPORTS, method="concepts")
    with pytest.raises(InputError, match="over the limit"):
        bundled.summarize_together(["a" * 11_000_000] * 2)


def write_nist_corpus(root):
    (directory := Path(root, "docs/D0701A")).mkdir(parents=True)
    for number, report in enumerate(REPORTS):
        body = "".join(
            f"<P>\n  {sentence.text} &QL;\n</P>\n" for sentence in split_sentences(report)
        )
        page = f"\n<DOC>\n<HEADLINE> Ferry </HEADLINE>\n<TEXT>\n{body}</TEXT>\n</DOC>\n"
        (directory / f"APW1999.000{number}").write_text(page)
    Path(root, "duc_topics.sgml").write_text(
        "<topic><num> D0701A </num><narr>pupils</narr></topic>"
    )
    Path(root, "D0701.M.250.A.B").write_text("The ferry terminal closes.\n")


def test_all_cluster_formats_give_the_same_summary(aes):
    Path("directory").mkdir()
    for number, report in enumerate(REPORTS):
        Path(f"directory/{number}.txt").write_text(report)
    write_jsonl("rows.jsonl", [{"id": f"r{i}", "text": text} for i, text in enumerate(REPORTS)])
    write_jsonl("clusters.jsonl", [{"id": "c", "documents": REPORTS, "query": "pupils"}])
    write_nist_corpus("nist")
    sources = {
        "directory": "directory/1.txt",
        "rows.jsonl": "r1",
        "clusters.jsonl": "c/1",
        "nist": "APW1999.0001",
    }
    summaries = set()
    for path, source in sources.items():
        query = ["--query", "pupils"] if path in ("directory", "rows.jsonl") else []
        result = aes("summarize", path, "--together", "--words", 40, "--format", "json", *query)
        summaries.add((actual := json.loads(result.stdout))["summary"])
        assert [s["source"] for s in actual["sentences"] if "pupils" in s["text"]] == [source]
    assert len(summaries) == 1
    (selected,) = (s for s in actual["sentences"] if "pupils" in s["text"])
    end = (start := REPORTS[1].index(selected["text"])) + len(selected["text"])
    assert (
        f"lessons. [c/1:{start}-{end}]" in aes("summarize", "clusters.jsonl", "--together").stdout
    )
    assert json.loads(aes("evaluate", "nist", "--json").stdout)["documents"] == 1
    assert "Add --together" in aes("summarize", "clusters.jsonl").stderr
    assert "separate commands" in aes("summarize", "nist", "directory", "--together").stderr


@pytest.mark.parametrize("method", METHODS[1:])
def test_budget_is_met_despite_duplicate_documents(bundled, method):
    texts = generate_documents(4, 8) * 8
    assert len(bundled.summarize_together(texts, sentences=20, method=method).sentences) == 20
    assert len(bundled.summarize_together(texts, words=100, method=method).text.split()) == 100


def test_method_takes_options(bundled):
    method = "{type: one_pass, distinct: false}"
    first, second = bundled.summarize_together(
        REPORTS[:1] * 2, sentences=2, method=method
    ).sentences
    assert first.text == second.text


def test_baselines_do_not_depend_on_what_the_combiner_reads(aes):
    @register
    class NonScoringCombiner(Combiner):
        name = "non_scoring"

        def combine(self, cluster, budget):
            return cluster.documents[0][:1]

    write_jsonl("c.jsonl", [{"documents": REPORTS, "references": [ARTICLE]}])
    non_scoring, default = (
        json.loads(aes("evaluate", "c.jsonl", "--json", f"combiner={name}").stdout)["systems"]
        for name in ("non_scoring", "concepts")
    )
    assert non_scoring | {"model": default["model"]} == default


@pytest.mark.parametrize(
    ("row", "overrides"),
    [
        (
            {"articles": REPORTS, "gold": ARTICLE},
            ["data.text_field=articles", "data.summary_field=gold"],
        ),
        ({"document": " ||||| ".join(REPORTS) + " |||||", "summary": ARTICLE}, []),
    ],
    ids=["named fields", "Multi-News"],
)
def test_alternative_cluster_row_formats(aes, row, overrides):
    write_jsonl("default.jsonl", [{"documents": REPORTS, "references": [ARTICLE]}])
    write_jsonl("other.jsonl", [row])
    assert (
        aes("evaluate", "other.jsonl", *overrides).stdout == aes("evaluate", "default.jsonl").stdout
    )
