from itertools import count, islice

import pytest

from aes_core import InputError, Summarizer
from aes_core.data.records import Document
from aes_core.model.network import Model
from factories import (
    ARTICLE,
    SALIENCE_OVERRIDES,
    build_batch,
    build_encoder_overrides,
    build_random_model,
    generate_rows,
)


def test_summary_is_the_best_sentences_in_document_order(summarizer):
    summary = summarizer.summarize(ARTICLE, sentences=3)
    assert summary.sentences == sorted(summary.ranking[:3], key=lambda s: s.index)
    assert summary.text == "\n".join(ARTICLE[s.start : s.end] for s in summary.sentences)
    scores = [sentence.score for sentence in summary.ranking]
    assert len(scores) == 6
    assert scores == sorted(scores, reverse=True)


def test_recipe_sets_the_default_budget(summarizer):
    assert len(summarizer.summarize(ARTICLE).sentences) == 2


@pytest.mark.parametrize(("ratio", "expected"), [(0.001, 1), (0.5, 3), (1, 6)])
def test_ratio(summarizer, ratio, expected):
    assert len(summarizer.summarize(ARTICLE, ratio=ratio).sentences) == expected


@pytest.mark.parametrize("text", ["", " \n\t", [], ["", " "]])
def test_blank_text(summarizer, text):
    assert summarizer.summarize(text).text == ""


def test_repeated_sentence_is_selected_once(summarizer):
    summary = summarizer.summarize(f"{ARTICLE} {ARTICLE}", sentences=12)
    assert len(summary.sentences) == len({sentence.text for sentence in summary.sentences}) == 6


def test_best_sentence_is_found_beyond_the_first_window(summarizer):
    key, filler = "Ferry harbour pier ferry pier.", "People said nobody knew why."
    assert summarizer.summarize([filler, key, filler], sentences=1).text == key
    summary = summarizer.summarize(" ".join([filler] * 400 + [key] + [filler] * 1599), sentences=1)
    assert (summary.sentences[0].index, len(summary.ranking)) == (400, 2000)


def test_summarize_many_is_lazy_and_ordered(summarizer):
    unbounded_texts = (f"Item {number}." if number % 3 else "" for number in count())
    actual = [summary.text for summary in islice(summarizer.summarize_many(unbounded_texts), 1200)]
    assert actual == [f"Item {number}." if number % 3 else "" for number in range(1200)]


@pytest.mark.parametrize(
    ("budget", "message"),
    [
        ({"sentences": 0}, "sentences: should be greater than or equal to 1"),
        ({"ratio": 1.5}, "ratio: should be less than or equal to 1"),
        ({"ratio": float("nan")}, "ratio: "),
        ({"sentences": 1, "words": 9}, "one length, not sentences and words"),
    ],
)
def test_invalid_budget(summarizer, budget, message):
    with pytest.raises(InputError, match=message):
        summarizer.summarize(ARTICLE, **budget)


def test_summarize_many_rejects_a_single_string(summarizer):
    with pytest.raises(InputError, match="call summarize"):
        summarizer.summarize_many(ARTICLE)


def test_match_prefers_the_corresponding_summary(summarizer):
    text = "People said nobody knew why. Ferry harbour pier ferry pier. Some days later."
    assert summarizer.match(text, "Pier ferry harbour pier.") > 0.5
    assert summarizer.match(text, "Wheat farmer harvest wheat.") < 0.5
    assert summarizer.match(text, " ") == 0


def test_match_needs_a_trained_classifier():
    model = build_random_model(*SALIENCE_OVERRIDES, "objectives=[word_salience]")
    with pytest.raises(InputError, match='the objective "pair"'):
        Summarizer(model).match(ARTICLE, "A pier.")


def test_keywords_do_not_depend_on_the_batch(summarizer):
    texts = [row["text"] for row in generate_rows(5)] + ["", "The piers, and the piers of a pier."]
    actual = [summary.keywords for summary in summarizer.summarize_many(texts)]
    assert actual == [summarizer.summarize(text).keywords for text in texts]
    assert actual[-2:] == [[], ["piers"]]


def test_keywords_of_sha_nn_follow_word_attention():
    model = build_random_model(*build_encoder_overrides("blstm"))
    words = ["ferry", "wheat", "steel", "nurse"]
    attention = model.compute_signals(build_batch(model, [[" ".join(words)]]))[
        "word_attention"
    ].values
    expected = [words[index] for index in attention.argsort(descending=True)]
    assert Summarizer(model).summarize(" ".join(words)).keywords == expected


def test_document_is_summarized_as_its_text(summarizer):
    document, expected = Document("a", ARTICLE), summarizer.summarize(ARTICLE)
    assert summarizer.summarize(document) == expected
    assert list(summarizer.summarize_many([document, ARTICLE])) == [expected] * 2
    assert summarizer.summarize_together([document]) == summarizer.summarize_together([ARTICLE])


@pytest.mark.parametrize(("query", "expected"), [(None, "Repairs"), ("café", "A café")])
def test_query_argument_overrides_the_document_query(summarizer, query, expected):
    document = Document("a", ARTICLE, query="repairs")
    assert summarizer.summarize(document, 1, query=query).text.startswith(expected)


def test_document_fields_and_query_reach_the_batch(summarizer, monkeypatch):
    compute_signals, fields = Model.compute_signals, []

    def record_fields(model, batch):
        fields.extend(example.fields for example in batch.examples)
        return compute_signals(model, batch)

    monkeypatch.setattr(Model, "compute_signals", record_fields)
    summarizer.summarize(Document("a", ARTICLE, fields={"title": "Ferry"}), query="pier")
    assert fields == [{"title": "Ferry", "query": "pier"}]


def test_summarize_many_takes_one_query_per_text(summarizer):
    queries = ["repairs", None, "café"]
    summaries = list(summarizer.summarize_many([ARTICLE] * 3, 1, query=iter(queries)))
    assert summaries == [summarizer.summarize(ARTICLE, 1, query=query) for query in queries]
    assert summaries[0].text.startswith("Repairs")
    assert summaries[2].text.startswith("A café")


def test_summarize_many_applies_a_string_query_to_every_text(summarizer):
    summaries = summarizer.summarize_many([ARTICLE] * 2, 1, query="repairs")
    assert [summary.text for summary in summaries] == ["Repairs would have cost €4 million."] * 2


@pytest.mark.parametrize(
    "overrides",
    [
        {"selector": "mmr", "selector.diversity": 0.25, "budget.sentences": 4},
        {"selector": {"type": "mmr", "diversity": 0.25}, "budget": {"sentences": 4}},
    ],
    ids=["dotted", "nested"],
)
def test_load_takes_overrides_as_a_mapping(trained_run, overrides):
    summarizer = Summarizer.load(trained_run.folder, overrides, device="cpu")
    assert summarizer.model.architecture.selector.dump() == {"type": "mmr", "diversity": 0.25}
    assert len(summarizer.summarize(ARTICLE).sentences) == 4


def test_load_rejects_an_override_of_a_trainable_component(trained_run):
    with pytest.raises(InputError, match="sentence_encoder cannot change on a trained model"):
        Summarizer.load(trained_run.folder, {"sentence_encoder.dim": 8})
