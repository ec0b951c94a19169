"""With tiny random BERT cased, RoBERTa and XLM-R models, whose tokenizers are built here."""

import shutil
import string
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st
from safetensors.torch import load_file
from tokenizers.pre_tokenizers import ByteLevel

from aes_core import InputError, Summarizer, check_component, run
from aes_core.data.formats.yaml import dump_yaml, read_yaml
from aes_core.experiments.run_directory import RunDirectory
from aes_core.model.directory import load_model
from aes_core.model.recipe_loading import load_recipe
from aes_core.plugin import Prediction
from aes_core.training.plan import RunOptions, resolve_recipe
from aes_pretrained.metric import EmbeddingSimilarityMetric
from factories import (
    ARTICLE,
    FIXTURES,
    SALIENCE_OVERRIDES,
    build_batch,
    build_host_batch,
    build_random_model,
)

CHARACTERS = [*string.ascii_letters, *string.digits, *string.punctuation]
SENTENCES = ["Apple can't pay $3.5m.", "It left."]


def build_tokenizer(family):
    if family == "bert":
        pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "Apple", "can", *CHARACTERS]
        pieces += [f"##{character}" for character in CHARACTERS]
        vocabulary = {piece: index for index, piece in enumerate(pieces)}
        return transformers.BertTokenizer(vocab=vocabulary, do_lower_case=False)
    special_pieces = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    if family == "roberta":
        merges = [("Ġ", "c"), ("Ġc", "a"), ("Ġca", "n"), ("Ġ", "I")]
        pieces = [*special_pieces, *sorted(ByteLevel.alphabet()), *map("".join, merges)]
        vocabulary = {piece: index for index, piece in enumerate(pieces)}
        return transformers.RobertaTokenizer(vocab=vocabulary, merges=merges)
    pieces = [*special_pieces, "▁", "▁Apple", "▁can", *CHARACTERS]
    return transformers.XLMRobertaTokenizer(vocab=[(piece, -1.0) for piece in pieces])


def save_tiny_model(family, directory):
    tokenizer = build_tokenizer(family)
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=len(tokenizer),
        hidden_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        intermediate_size=16,
        max_position_embeddings=64 if family == "bert" else 66,
        initializer_range=0.3,
    )
    torch.manual_seed(0)
    transformers.AutoModel.from_config(config).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return str(directory)


@pytest.fixture(scope="module", params=["bert", "roberta", "xlm-roberta"])
def source(request, tmp_path_factory):
    return save_tiny_model(request.param, tmp_path_factory.mktemp(request.param))


@pytest.fixture(scope="module")
def bert_source(tmp_path_factory):
    return save_tiny_model("bert", tmp_path_factory.mktemp("bert"))


@pytest.fixture(scope="module")
def models(source):
    """A model for each `context`."""
    return {
        context: build_random_model(
            f"sentence_encoder={{type: pretrained, model: {source}, dim: 8, context: {context}}}"
        )
        for context in ("sentence", "document")
    }


def get_tokenizer(model):
    return model.sentence_encoder.subword_tokenizer.tokenizer


def encode_texts(model, texts):
    """Return the ids of each row, and the ids of each token."""
    subwords = model.sentence_encoder.subword_tokenizer.encode_batch(build_host_batch(model, texts))
    rows = np.split(subwords.ids, subwords.row_lengths.cumsum()[:-1])
    tokens = np.split(subwords.ids[subwords.subword_indices], subwords.subword_counts.cumsum()[:-1])
    return [row.tolist() for row in rows], [token.tolist() for token in tokens]


def test_document_encoder_passes_conformance_checks(source):
    check_component("pretrained", model=source, frozen=False, dim=16, context="document")


def test_sentence_rows_equal_the_tokenizer_output(models):
    rows, _ = encode_texts(models["sentence"], [SENTENCES])
    assert rows == get_tokenizer(models["sentence"])(SENTENCES)["input_ids"]


def test_document_rows_equal_the_tokenizer_output(models):
    rows, _ = encode_texts(models["document"], [SENTENCES, ["Go."]])
    assert rows == get_tokenizer(models["document"])([" ".join(SENTENCES), "Go."])["input_ids"]


def test_each_token_gets_the_subwords_that_overlap_it(models):
    _, tokens = encode_texts(models["document"], [SENTENCES])
    decode = get_tokenizer(models["document"]).decode
    actual = [decode(ids).replace(" ", "") for ids in tokens]
    assert actual == ["Apple", "can", "can't", "pay", "$", "3", ".", "5m", ".", "It", "left", "."]


def test_chunks_end_at_sentence_boundaries_unless_a_sentence_exceeds_one(models):
    model = models["document"]
    rows, _ = encode_texts(model, [["abcdefgh" + " abcdefgh" * 2] * 3 + ["abcdefgh " * 10]])
    sentence_lengths = [
        len(get_tokenizer(model).decode(row, skip_special_tokens=True).split()) for row in rows
    ]
    assert (sentence_lengths[:2], len(rows), len(rows[2])) == ([6, 3], 4, 64)


def test_subwords_of_a_long_token_are_limited(models):
    (row,), tokens = encode_texts(models["sentence"], [["x" * 90 + " Apple"]])
    assert len(row) < 30
    assert get_tokenizer(models["sentence"]).decode(tokens[1]).strip() == "Apple"


def test_special_token_in_the_text_is_encoded_as_text(models):
    tokenizer = get_tokenizer(models["sentence"])
    (row,), _ = encode_texts(models["sentence"], [["Type [SEP] here"]])
    assert row.count(tokenizer.sep_token_id) == 1


@pytest.mark.parametrize(("context", "is_affected"), [("sentence", False), ("document", True)])
def test_only_document_context_reads_other_sentences(models, context, is_affected):
    model = models[context]
    first, second = (
        model.compute_signals(build_batch(model, [["It left.", other]]))["word_states"].values[:3]
        for other in ("Apple can.", "No more.")
    )
    assert torch.allclose(first, second, atol=1e-4) != is_affected


@settings(max_examples=25)
@given(st.lists(st.text("aZ .'-\n\u200b\u0301ﬁ码😀\ud800", min_size=1), max_size=3))
def test_every_token_of_any_text_has_a_subword(models, sentences):
    model, texts = models["document"], [[*sentences, "Pier."]]
    rows, tokens = encode_texts(model, texts)
    assert len(tokens) == len(build_host_batch(model, texts).spellings)
    assert all(tokens)
    assert max(map(len, rows)) <= 64


@pytest.mark.parametrize("frozen", [True, False])
def test_saved_model_loads_without_the_source_model(bert_source, project, frozen):
    shutil.copytree(bert_source, "copy")
    options = f"model: copy, dim: 16, context: document, frozen: {frozen}"
    overrides = [f"sentence_encoder={{type: pretrained, {options}}}", "training.max_steps=1"]
    model_directory = run("tiny.yaml", [*SALIENCE_OVERRIDES, *overrides]).folder / "model"
    shutil.rmtree("copy")
    assert Summarizer.load(model_directory).summarize(ARTICLE).sentences
    name = "encoder.layer.0.output.dense.weight"
    before = load_file(Path(bert_source, "model.safetensors"))[name]
    after = load_file(model_directory / "weights.safetensors")[
        f"sentence_encoder.transformer.{name}"
    ]
    # Adam's first update equals the learning rate: rate_factor 0.1 times the recipe's 0.01.
    torch.testing.assert_close(
        (after - before).abs().max(), torch.tensor(0 if frozen else 1e-3).float()
    )
    next(model_directory.glob("files/*/tokenizer.json")).write_text("{}")
    with pytest.raises(InputError, match="corrupt"):
        Summarizer.load(model_directory)


def test_format_1_model_reads_lowercase_tokens():
    assert not load_model(FIXTURES / "format_1/pretrained").sentence_encoder.config.original_text


def test_format_1_run_resumes_with_lowercase_tokens():
    path = Path(shutil.copytree(FIXTURES / "format_1/interrupted/run", "run"), "recipe.yaml")
    path.write_text(dump_yaml(read_yaml(path) | {"sentence_encoder": {"type": "pretrained"}}))
    recipe = resolve_recipe(path, [], RunOptions(stored_format=1))
    RunDirectory(path.parent).require_same_settings(path, recipe)
    assert not recipe.sentence_encoder.config.original_text
    assert load_recipe(path).sentence_encoder.config.original_text


def test_metric_passes_conformance_checks(bert_source):
    check_component("embedding_similarity", model=bert_source)


def test_metric_is_the_cosine_of_mean_states_with_the_closest_reference(source):
    metric = EmbeddingSimilarityMetric(EmbeddingSimilarityMetric.Config(model=source), 0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    transformer = transformers.AutoModel.from_pretrained(source)
    vectors = [
        transformer(**tokenizer(text, return_tensors="pt")).last_hidden_state.mean(1)
        for text in SENTENCES
    ]
    predictions = [
        Prediction(SENTENCES[0], SENTENCES[1:], ""),
        Prediction(SENTENCES[1], SENTENCES, ""),
        Prediction("", SENTENCES, ""),
    ]
    expected = [100 * torch.cosine_similarity(*vectors).item(), 100, 0]
    assert metric.score(predictions) == pytest.approx(expected, abs=1e-3)


def test_metric_reads_past_the_first_chunk(bert_source):
    metric = EmbeddingSimilarityMetric(EmbeddingSimilarityMetric.Config(model=bert_source), 0)
    (value,) = metric.score([Prediction("a " * 70, ["a " * 70 + "Apple " * 70], "")])
    assert value < 99.9


@pytest.mark.parametrize("name", ["pretrained", "embedding_similarity"])
def test_missing_transformers_error_names_the_extra(monkeypatch, name):
    monkeypatch.setitem(sys.modules, "transformers", None)
    with pytest.raises(InputError, match=r"\[pretrained\]"):
        check_component(name)
