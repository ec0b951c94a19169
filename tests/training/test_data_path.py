"""What a component receives during training: examples, prepared arrays and other signals."""

import multiprocessing
import os
import random
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn

from aes_core import Summarizer, register, run
from aes_core.model.recipe_loading import load_recipe
from aes_core.plugin import Feature, Loss, Objective, PreparedArray
from aes_core.tracking.tracker import open_tracker
from aes_core.training.checkpoint import load_checkpoint
from aes_core.training.plan import RunOptions, RunPlan
from aes_core.training.python_state import PythonStateMonitor
from aes_core.training.trainer import train_recipe
from factories import (
    ARTICLE,
    SALIENCE_OVERRIDES,
    build_encoder_overrides,
    build_host_batch,
    build_random_model,
    generate_rows,
    write_jsonl,
)

pytestmark = pytest.mark.usefixtures("project")
requires_fork = pytest.mark.skipif(sys.platform != "linux", reason="loader workers require Linux")


def train_weights(checkpoint_name, overrides, on_validation=None):
    """Train `tiny.yaml`, or resume it, and return the weights of its last step."""
    plan = RunPlan(load_recipe("tiny.yaml", overrides), RunOptions())
    train_recipe(plan, Path(checkpoint_name), open_tracker("aes", False), on_validation)
    return load_checkpoint(Path(checkpoint_name)).weights


def assert_identical(actual_weights, expected_weights):
    torch.testing.assert_close(actual_weights, expected_weights, rtol=0, atol=0)


class CapitalizationFeature(Feature):
    name = "capitalization"

    def __init__(self, config, input_dim):
        super().__init__(config, input_dim)
        self.vector = nn.Parameter(torch.zeros(input_dim))

    def prepare_batch(self, batch):
        locations = zip(batch.sentence_of_word, batch.token_offsets[:, 0], strict=True)
        flags = [batch.original_sentences[row].text[start].isupper() for row, start in locations]
        return {"is_capitalized": PreparedArray(np.array(flags), "token")}

    def forward(self, batch):
        return batch.get_arrays(self)["is_capitalized"][:, None] * self.vector


def test_feature_trains_and_summarizes_with_prepared_arrays():
    register(CapitalizationFeature)
    summarizer = Summarizer.load(run("tiny.yaml", ["features=[capitalization]"]).folder)
    model = summarizer.model
    assert model.features[0].vector.any()
    batch = model.prepare_on_device(build_host_batch(model, ["Ask Zoë now."]))
    flags = batch.get_arrays(model.features[0])["is_capitalized"]
    assert flags.tolist() == [True, True, False, False]
    assert len(summarizer.summarize(ARTICLE).sentences) == 2


def test_objective_trains_on_the_signal_of_another_objective():
    @register
    class ProviderObjective(Objective):
        name = "provider"
        needs = ("sentence_states",)
        provides = ("sentence_logit",)

        def __init__(self, config, input_dim):
            super().__init__(config, input_dim)
            self.layer = nn.Linear(input_dim, 1)

        def forward(self, pairs):
            return Loss(torch.zeros(()))

        def signals(self, documents):
            return {"sentence_logit": self.layer(documents.signals["sentence_states"].values)}

    @register
    class ConsumerObjective(Objective):
        name = "consumer"
        needs = ("sentence_logit",)

        def forward(self, pairs):
            return Loss((pairs.documents.signals["sentence_logit"].values - 3).square().mean())

    overrides = ["objectives=[provider, consumer]", "training.monitor=loss"]
    initial = train_weights("initial", [*overrides, "training.max_steps=1"])
    result = run("tiny.yaml", overrides)
    trained = load_file(result.folder / "model" / "weights.safetensors")
    assert result.metrics["validation"]["loss"] < 1
    assert trained["objectives.0.layer.bias"] > initial["objectives.0.layer.bias"]


@pytest.mark.parametrize("worker_count", [0, pytest.param(1, marks=requires_fork)])
def test_targets_and_examples_match_the_corpus_rows(worker_count):
    rows = [row | {"label": index} for index, row in enumerate(generate_rows(40))]
    write_jsonl("train.jsonl", [{"text": "", "summary": "Skipped.", "label": -1}, *rows])
    seen_labels = set()

    @register
    class LabelObjective(Objective):
        name = "label"

        def prepare_targets(self, documents, summaries):
            labels = [example.fields.get("label", -1) for example in documents.examples]
            return {"labels": PreparedArray(np.array(labels), "document")}

        def forward(self, pairs):
            if self.training:
                labels = pairs.document_batch.get_arrays(self)["labels"].tolist()
                examples = pairs.document_batch.examples, pairs.summary_batch.examples
                for label, document, summary in zip(labels, *examples, strict=True):
                    assert document.text == rows[label]["text"]
                    assert document.summary[0].text == rows[label]["summary"]
                    assert summary.text == rows[label]["summary"]
                seen_labels.update(labels)
            return Loss(pairs.documents.vectors.square().mean())

    train_weights("checkpoint", ["objectives=[label]", f"training.loader_workers={worker_count}"])
    assert seen_labels == set(range(len(rows)))


@pytest.mark.parametrize("max_words", [64, 3])
def test_token_offsets_locate_each_token_in_its_sentence(max_words):
    model = build_random_model(*build_encoder_overrides("cnn"), f"window.words={max_words}")
    batch = build_host_batch(model, [ARTICLE, "It can't sail.  Why   NOT?"])
    batch = batch.inserting([(1, 1, "Share This"), (0, 0, "By Zoë")])
    sentences = batch.original_sentences
    locations = zip(batch.sentence_of_word, batch.token_offsets, strict=True)
    substrings = [sentences[row].text[start:end] for row, (start, end) in locations]
    assert substrings[:3] == ["By", "Zoë", "The"]
    for substring, token in zip(substrings, batch.spellings, strict=True):
        assert substring.lower() == token or substring in "“”"
    assert [sentence.index == -1 for sentence in sentences] == batch.inserted.tolist()


def test_per_example_results_are_cached_across_epochs_and_runs():
    write_jsonl("train.jsonl", [row | {"is_train": True} for row in generate_rows(16)])
    call_counts = Counter()

    def count_words(example):
        if example.fields.get("is_train"):
            call_counts[example.text] += 1
        return [sentence.words for sentence in example.sentences]

    @register
    class WordCountObjective(Objective):
        name = "word_count"

        def prepare_targets(self, documents, summaries):
            counts = documents.compute_per_example("word_counts", count_words)
            for example, actual in zip(documents.examples, counts, strict=True):
                assert actual.tolist() == [sentence.words for sentence in example.sentences]
            return {}

        def forward(self, pairs):
            return Loss(pairs.documents.vectors.square().mean())

    for checkpoint_name in ("first", "second"):
        train_weights(checkpoint_name, ["objectives=[word_count]"])
        assert list(call_counts.values()) == [1] * 16


@requires_fork
def test_loader_worker_gives_identical_weights_also_after_resuming():
    expected = train_weights("serial", [*SALIENCE_OVERRIDES, "training.loader_workers=0"])
    overrides = [*SALIENCE_OVERRIDES, "training.loader_workers=1"]
    other_children, worker_counts = set(multiprocessing.active_children()), []

    def count_workers(state):
        worker_counts.append(len(set(multiprocessing.active_children()) - other_children))

    def interrupt_training(state):
        raise KeyboardInterrupt

    assert_identical(train_weights("parallel", overrides, count_workers), expected)
    assert worker_counts == [1, 1]
    with pytest.raises(KeyboardInterrupt):
        train_weights("resumed", overrides, interrupt_training)
    assert set(multiprocessing.active_children()) <= other_children
    assert load_checkpoint(Path("resumed")).state.step == 10
    assert_identical(train_weights("resumed", overrides), expected)


@requires_fork
def test_changing_python_state_disables_loader_workers(caplog):
    trainer_process_id = os.getpid()

    @register
    class CurriculumObjective(Objective):
        name = "curriculum"
        step_count = 0

        def prepare_targets(self, documents, summaries):
            assert os.getpid() == trainer_process_id
            return {}

        def forward(self, pairs):
            self.step_count += 1
            return Loss(pairs.documents.vectors.square().mean())

    train_weights("checkpoint", ["objectives=[curriculum]", "training.loader_workers=1"])
    assert caplog.text.count("Python state changes between steps") == 1


MODULE_SCALE = 1.0


class StatefulLayer(nn.Module):
    class_scale = 1.0

    def __init__(self):
        super().__init__()
        self.scale, self.history, self.options = 1.0, [], {"scales": [1.0]}
        self.scalar, self.array = torch.ones(()), np.ones(3)
        self.counts, self.seen_ids = Counter(), set()
        self.python_rng, self.numpy_rng = random.Random(0), np.random.default_rng(0)


@pytest.mark.parametrize(
    "change_state",
    [
        lambda layer, patch: patch.setattr(layer, "scale", 2.0),
        lambda layer, patch: patch.setattr(StatefulLayer, "class_scale", 2.0),
        lambda layer, patch: patch.setitem(globals(), "MODULE_SCALE", 2.0),
        lambda layer, patch: layer.history.append(1),
        lambda layer, patch: layer.options.update(scales=[2.0]),
        lambda layer, patch: layer.scalar.add_(1),
        lambda layer, patch: layer.array.fill(2),
        lambda layer, patch: layer.counts.update("a"),
        lambda layer, patch: layer.seen_ids.add(1),
        lambda layer, patch: layer.python_rng.random(),
        lambda layer, patch: layer.numpy_rng.random(),
    ],
    ids=[
        "attribute",
        "class attribute",
        "global",
        "list",
        "nested value",
        "CPU tensor",
        "array",
        "Counter",
        "set",
        "Python RNG",
        "NumPy RNG",
    ],
)
def test_python_state_change_is_detected(change_state, monkeypatch):
    model = nn.Sequential(StatefulLayer())
    monitor = PythonStateMonitor(model)
    assert [monitor.is_constant() for _ in range(4)] == [False, False, True, True]
    change_state(model[0], monkeypatch)
    assert not monitor.is_constant()
    monkeypatch.undo()
    assert not monitor.is_constant()
