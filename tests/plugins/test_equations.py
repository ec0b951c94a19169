"""The papers' equations in NumPy, one sentence at a time, compared with the batched modules."""

import numpy as np
import pytest
import torch

from aes_core import Summarizer, split_sentences
from aes_core.text.tokens import tokenize_sentence
from factories import build_batch, build_encoder_overrides, build_random_model, generate_rows

DOCUMENTS, SUMMARIES = zip(*(row.values() for row in generate_rows(3)), strict=True)


def softmax(x):
    return np.exp(x) / np.exp(x).sum(-1, keepdims=True)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def apply_layer_norm(x):
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)


def select_weights(weights, prefix):
    return {k.removeprefix(f"{prefix}."): v for k, v in weights.items() if k.startswith(prefix)}


def apply_linear(weights, name, x):
    return x @ weights[f"{name}.weight"].T + weights.get(f"{name}.bias", 0)


def run_lstm(weights, inputs):
    state = cell = np.zeros(weights["weight_hh_l0"].shape[1])
    for x in inputs:
        gates = weights["weight_ih_l0"] @ x + weights["weight_hh_l0"] @ state
        i, f, g, o = np.split(gates + weights["bias_ih_l0"] + weights["bias_hh_l0"], 4)
        cell = sigmoid(f) * cell + sigmoid(i) * np.tanh(g)
        state = sigmoid(o) * np.tanh(cell)
        yield state


def compute_blstm(weights, x, branch):
    """Equations 2 to 9."""
    forward_states, backward_states = (
        run_lstm(select_weights(weights, "forward_lstm"), x),
        run_lstm(select_weights(weights, "backward_lstm"), x[::-1]),
    )
    states = np.hstack([list(forward_states), list(backward_states)[::-1]])
    alpha = softmax(np.tanh(apply_linear(weights, f"attention.{branch}", states))[:, 0])
    return alpha @ states, alpha


def compute_transformer(weights, x, branch):
    """Equations 11 to 24."""
    position, column = np.indices(x.shape)
    angles = position / 10_000 ** (column // 2 * 2 / x.shape[1])
    x = x + np.where(column % 2, np.cos(angles), np.sin(angles))
    matrices = []
    for layer in (select_weights(weights, "layers.0"), select_weights(weights, "layers.1")):
        q, k, v = (
            np.hsplit(p, 3)
            for p in np.hsplit(apply_linear(layer, "attention.qkv_projection", x), 3)
        )
        matrices.append([softmax(q[h] @ k[h].T / np.sqrt(4)) for h in range(3)])
        heads = np.hstack([matrices[-1][h] @ v[h] for h in range(3)])
        x = apply_layer_norm(x + apply_linear(layer, "attention.output_projection", heads))
        x = x * layer["attention_norm.weight"] + layer["attention_norm.bias"]
        x = x + apply_linear(
            layer, "feed_forward.2", np.maximum(0, apply_linear(layer, "feed_forward.0", x))
        )
        x = (
            apply_layer_norm(x) * layer["feed_forward_norm.weight"]
            + layer["feed_forward_norm.bias"]
        )
    return x.mean(0), np.array(matrices)


def compute_cnn(weights, x, branch):
    for layer in range(2):
        padded = np.pad(x, [(1, 1), (0, 0)])
        windows = np.array([padded[i : i + 3].ravel() for i in range(len(x))])
        x = np.maximum(0, apply_linear(weights, f"convolutions.{layer}", windows))
    x = apply_layer_norm(x)
    gates = softmax(
        apply_linear(weights, "gate", np.column_stack([x, np.log1p(range(len(x)))]))[:, 0]
    )
    return gates @ x, gates[:, None] * x


def encode_with_numpy(model, encoder, text, branch):
    weights = {name: tensor.double().numpy() for name, tensor in model.state_dict().items()}
    ids = [
        model.vocabulary.ids(tokenize_sentence(sentence.text)) for sentence in split_sentences(text)
    ]
    words = [weights["embedder.table"][sentence] for sentence in ids]
    sentences = [encoder(select_weights(weights, "sentence_encoder"), x, branch)[0] for x in words]
    return encoder(select_weights(weights, "document_encoder"), np.array(sentences), branch)


def build_model_for(encoder, *overrides):
    extra = ["sentence_encoder.positions=true"] if encoder is compute_transformer else []
    return build_random_model(
        *build_encoder_overrides(encoder.__name__.removeprefix("compute_")), *extra, *overrides
    )


@pytest.mark.parametrize("encoder", [compute_blstm, compute_transformer, compute_cnn])
def test_vectors_and_loss_match_the_equations(encoder):
    """Equation 10, and equation 1 with the previous document's summary as the negative."""
    model = build_model_for(encoder)
    document_vectors = np.array(
        [encode_with_numpy(model, encoder, text, "document")[0] for text in DOCUMENTS]
    )
    summary_vectors = np.array(
        [encode_with_numpy(model, encoder, text, "summary")[0] for text in SUMMARIES]
    )
    weights = {name: tensor.numpy() for name, tensor in model.classifier.state_dict().items()}
    positive, negative = (
        softmax(
            apply_linear(
                weights, "output", np.hstack([document_vectors, s, abs(document_vectors - s)])
            )
        )
        for s in (summary_vectors, summary_vectors[[2, 0, 1]])
    )
    expected = -np.log([*positive[:, 1], *negative[:, 0]]).mean()

    documents, summaries = (build_batch(model, texts) for texts in (DOCUMENTS, SUMMARIES))
    with torch.no_grad():
        np.testing.assert_allclose(
            model.encode_batch(documents, "document").vectors, document_vectors, atol=1e-4
        )
        np.testing.assert_allclose(
            model.encode_batch(summaries, "summary").vectors, summary_vectors, atol=1e-4
        )
        assert model.compute_loss(documents, summaries).value.item() == pytest.approx(
            expected, abs=1e-4
        )


@pytest.mark.parametrize(
    ("encoder", "overrides", "score"),
    [
        (compute_blstm, [], lambda alpha: alpha),
        # Equations 25 and 26.
        (compute_transformer, [], lambda g: g[-1].mean(0).mean(0)),
        (
            compute_transformer,
            ["scorer.layer=0", "scorer.heads=[0, 2]"],
            lambda g: g[0, ::2].mean((0, 1)),
        ),
        (compute_cnn, [], lambda activations: np.linalg.norm(activations, axis=1)),
    ],
)
def test_scores_match_the_equations(encoder, overrides, score):
    model = build_model_for(encoder, *overrides)
    for text, summary in zip(DOCUMENTS, Summarizer(model).summarize_many(DOCUMENTS), strict=True):
        actual = [s.score for s in sorted(summary.ranking, key=lambda s: s.index)]
        expected = score(encode_with_numpy(model, encoder, text, "document")[1])
        np.testing.assert_allclose(actual, expected, atol=1e-4)
