"""With a tiny random model, so that no test downloads one."""

from pathlib import Path

import pytest
import torch
import transformers

from aes_core import InputError, Summarizer, check_component
from aes_core.plugin import Query, QueryInput
from aes_core.text.sentences import split_sentences
from aes_pretrained.cross_encoder import CrossEncoderQueryScorer
from factories import ARTICLE

TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "pier", "wheat", "ferry", "rain"]


def save_tiny_model(model_class=transformers.BertForSequenceClassification):
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=len(TOKENS),
        hidden_size=12,
        num_hidden_layers=1,
        intermediate_size=8,
        num_labels=1,
    )
    directory = str(Path("reranker").absolute())
    model_class(config).save_pretrained(directory)
    vocabulary = {token: index for index, token in enumerate(TOKENS)}
    transformers.BertTokenizer(vocab=vocabulary).save_pretrained(directory)
    return directory


def build_scorer(**options):
    return CrossEncoderQueryScorer(CrossEncoderQueryScorer.Config(**options), 0)


def test_passes_conformance_checks():
    check_component("cross_encoder", model=save_tiny_model())


def test_order_is_that_of_the_logits():
    directory, texts = save_tiny_model(), ["pier ferry rain", "wheat", "rain rain", "ferry"]
    model = transformers.AutoModelForSequenceClassification.from_pretrained(directory)
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    logits = [model(**tokenizer("pier", text, return_tensors="pt")).logits.item() for text in texts]
    query = QueryInput("pier", [split_sentences(texts)])
    scores = build_scorer(model=directory, bm25_weight=0).score(query)
    assert scores.argsort().tolist() == torch.tensor(logits).argsort().tolist()


def test_query_without_a_shared_stem_is_used():
    assert Query("zebra", split_sentences(ARTICLE), build_scorer(model=save_tiny_model()))


def test_model_without_a_trained_head_is_rejected():
    scorer = build_scorer(model=save_tiny_model(transformers.BertModel))
    with pytest.raises(InputError, match="no trained head"):
        Query("pier", split_sentences(ARTICLE), scorer)


def test_model_is_not_loaded_without_a_query():
    overrides = ["query_scorer={type: cross_encoder, model: /missing/directory}"]
    assert Summarizer.load(overrides=overrides).summarize(ARTICLE).sentences
