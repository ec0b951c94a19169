import numpy as np
import pytest
import torch

from aes_baselines import supervised
from aes_core import Summarizer, check_component, run
from aes_core.text.table import Example, TokenTable
from aes_core.training.cuda_graph import find_capture_obstacle
from factories import build_encoder_overrides, build_random_model

SENTENCES = ["Nobody knew why.", "The ferry left.", "Some days later.", "The school closed."]
OVERRIDES = ["objectives=[oracle_labels]", "scorer=label_probability"]


def build_model(*overrides):
    return build_random_model(*build_encoder_overrides("cnn"), *OVERRIDES, *overrides)


def build_documents(model, *summaries):
    table = TokenTable.from_examples([Example.from_text(SENTENCES, text) for text in summaries])
    return model.create_batcher(table).build_batch(np.arange(len(summaries)))


def get_labels(model, documents):
    return model.objectives[0].prepare_targets(documents, documents)["labels"].values.tolist()


@pytest.mark.parametrize(
    ("summary", "overrides", "expected"),
    [
        ("A ferry left. A school closed.", [], [0, 1, 0, 1]),
        (
            "A ferry left. A school shut.",
            ["objectives=[{type: oracle_labels, max_sentences: 1}]"],
            [0, 1, 0, 0],
        ),
        ("A ferry left. A school closed.", ["window.sentences=2"], [0, 1]),
        ("Unrelated words.", [], [0, 0, 0, 0]),
    ],
)
def test_labels_mark_the_sentences_that_improve_rouge(summary, overrides, expected):
    model = build_model(*overrides)
    assert get_labels(model, build_documents(model, summary)) == expected


def test_inserted_sentences_are_negatives_and_shift_the_labels():
    model = build_model("window.sentences=3")
    documents = build_documents(model, "A ferry left.", "Nobody knew.")
    documents = documents.inserting([(0, 0, "Menu"), (0, 3, "A ferry left."), (1, 0, "Share")])
    assert get_labels(model, documents) == [0, 0, 1, 0, 0, 0, 1, 0, 0]


def test_objective_allows_a_cuda_graph():
    assert find_capture_obstacle(build_model()) is None


def test_summarunner_head_passes_conformance_checks():
    check_component("oracle_labels", head="summarunner", dim=8)


def test_summarunner_redundancy_depends_only_on_earlier_sentences():
    model = build_model("objectives=[{type: oracle_labels, head: summarunner, dim: 4}]")
    documents = model.prepare_on_device(build_documents(model, "A ferry left."))
    before = model.compute_signals(documents)["sentence_probability"].values
    torch.nn.init.zeros_(model.objectives[0].head.redundancy.weight)
    after = model.compute_signals(documents)["sentence_probability"].values
    assert (before == after).tolist() == [True, False, False, False]


def test_model_learns_the_labels_and_a_second_run_reads_them_from_the_cache(project, monkeypatch):
    summarizer = Summarizer.load(run("tiny.yaml", [*OVERRIDES, "training.max_steps=40"]).folder)
    sentences = ["People said again later.", "Ferry harbour pier ferry.", "Nobody knew why."]
    assert summarizer.summarize(sentences, sentences=1).text == sentences[1]

    calls = []
    monkeypatch.setattr(supervised, "select_oracle", lambda *args, **_: calls.append(args) or [])
    run("tiny.yaml", [*OVERRIDES, "training.max_steps=1"])
    validation_pair_count = 24
    assert len(calls) < 2 * validation_pair_count
