"""Running the network on documents of any length."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from aes_core.arrays import Floats, Integers
from aes_core.errors import InputError
from aes_core.interfaces.batch import TextBatch, Window
from aes_core.interfaces.components import Branch, Objective
from aes_core.interfaces.extraction import SignalRows
from aes_core.model.network import Model
from aes_core.text.sentences import Sentence
from aes_core.text.table import Example, TokenTable

# Tokens per forward pass. This bounds the memory that a book takes.
_CPU_BATCH_TOKENS, _GPU_BATCH_TOKENS = 12_000, 40_000
# Attention is quadratic in a window's sentences, whatever a stored recipe requests.
_MAX_WINDOW_SENTENCES = 4096


@dataclass(frozen=True)
class ScoredDocument:
    """The network's output for one document, on the CPU.

    Attributes:
        sentences: The document's sentences.
        scores: [sentences].
        token_counts: [sentences]: how many tokens of each the model read.
        tokens: [words]: those tokens.
        token_ids: [words]: their vocabulary ids.
        token_scores: [words].
        signals: The requested signals, each [words, ...] or [sentences, ...].
        attention_maps: If requested, [sentences, layers, heads, longest] for each window.
    """

    sentences: Sequence[Sentence]
    scores: Floats
    token_counts: Integers
    tokens: NDArray[np.object_]
    token_ids: Integers
    token_scores: Floats
    signals: dict[str, Tensor]
    attention_maps: list[Tensor]

    def get_signal_rows(self, indices: Sequence[int]) -> dict[str, SignalRows]:
        """Return each signal by sentence, where the keys of the sentences are `indices`."""
        token_bounds = [0, *accumulate(self.token_counts.tolist())]
        word_rows = dict(zip(indices, map(slice, token_bounds, token_bounds[1:]), strict=True))
        sentence_rows = dict(zip(indices, range(len(indices)), strict=True))
        return {
            name: SignalRows(tensor, word_rows if name.startswith("word_") else sentence_rows)
            for name, tensor in self.signals.items()
        }


@torch.inference_mode()
def score_documents(
    model: Model,
    documents: Sequence[Example],
    signal_names: Collection[str] = (),
    with_attention: bool = False,
) -> list[ScoredDocument]:
    """Score every sentence of `documents`, each of which is split into the model's windows.

    Args:
        model: In evaluation mode.
        documents: Any may be empty.
        signal_names: The signals to return.
        with_attention: Also return the scorer's attention maps.
    """
    window = _get_window(model)
    windows_by_document = [split_into_windows(document, window) for document in documents]
    windows = [example for examples in windows_by_document for example in examples]
    scored_windows = (
        scored_window
        for batch in _iter_batches(model, windows)
        for scored_window in _score_batch(model, batch, signal_names, with_attention)
    )
    return [
        _join_windows([next(scored_windows) for _ in examples], window)
        for examples in windows_by_document
    ]


def _get_window(model: Model) -> Window:
    window = model.architecture.window
    if model.architecture.has_network and window.sentences > _MAX_WINDOW_SENTENCES:
        return window.model_copy(update={"sentences": _MAX_WINDOW_SENTENCES})
    return window


def split_into_windows(document: Example, window: Window) -> list[Example]:
    """Split `document` into the fewest parts that fit `window`. They have equal lengths.

    Equal, because attention sums to 1 in each part: a short last part would outscore the others.
    """
    sentences, size = document.sentences, window.sentences
    count = -(-len(sentences) // size)
    if count == 1:
        return [document]
    step = size if window.truncate else len(sentences) / max(count, 1)
    bounds = pairwise(round(step * index) for index in range(count + 1))
    return [replace(document, sentences=sentences[start:end]) for start, end in bounds]


def _iter_batches(model: Model, windows: Sequence[Example]) -> Iterator[TextBatch]:
    """Yield consecutive `windows` in batches on the model's device."""
    table, columns = model.stream_tokenizer.tokenize_examples(windows)
    batcher = model.create_batcher(table, columns)
    batch_tokens = _CPU_BATCH_TOKENS if model.device.type == "cpu" else _GPU_BATCH_TOKENS
    batch_ids = table.token_bounds[:-1] // batch_tokens
    for batch_id in dict.fromkeys(batch_ids.tolist()):
        yield model.prepare_on_device(batcher.build_batch(np.flatnonzero(batch_ids == batch_id)))


def _score_batch(
    model: Model, batch: TextBatch, signal_names: Collection[str], with_attention: bool
) -> Iterator[ScoredDocument]:
    signals = model.compute_signals(batch)
    score_tensor = model.scorer.score(signals)
    scores = score_tensor.cpu().double().numpy()
    token_scores = model.scorer.score_words(signals, score_tensor).float().cpu().numpy()
    tensors = {name: signals[name].values.cpu() for name in signal_names}
    attention = model.scorer.get_attention_maps(signals) if with_attention else None
    token_ids, token_counts = batch.tokens.values.cpu().numpy(), batch.tokens.layout.lengths
    token_bounds = [0, *token_counts.cumsum().tolist()]
    sentence_bounds = pairwise([0, *batch.sentences.lengths.cumsum().tolist()])
    for example, (start, end) in zip(batch.examples, sentence_bounds, strict=True):
        sentence_rows, token_rows = slice(start, end), slice(token_bounds[start], token_bounds[end])
        yield ScoredDocument(
            example.sentences,
            scores[sentence_rows],
            token_counts[sentence_rows],
            batch.spellings[token_rows],
            token_ids[token_rows],
            token_scores[token_rows],
            {
                name: tensor[token_rows if name.startswith("word_") else sentence_rows]
                for name, tensor in tensors.items()
            },
            [] if attention is None else [attention[sentence_rows].cpu()],
        )


def _join_windows(parts: list[ScoredDocument], window: Window) -> ScoredDocument:
    if len(parts) == 1:
        return parts[0]
    if not parts:
        floats, integers = np.empty(0), np.empty(0, np.int64)
        return ScoredDocument([], floats, integers, np.empty(0, object), integers, floats, {}, [])
    scores = np.concatenate([part.scores for part in parts])
    if window.truncate:  # Later sentences rank last, in document order.
        scores[len(parts[0].scores) :] = parts[0].scores.min() - 1
    return ScoredDocument(
        [sentence for part in parts for sentence in part.sentences],
        scores,
        np.concatenate([part.token_counts for part in parts]),
        np.concatenate([part.tokens for part in parts]),
        np.concatenate([part.token_ids for part in parts]),
        np.concatenate([part.token_scores for part in parts]),
        {
            name: _concatenate_rows([part.signals[name] for part in parts])
            for name in parts[0].signals
        },
        [attention for part in parts for attention in part.attention_maps],
    )


def _concatenate_rows(tensors: list[Tensor]) -> Tensor:
    """Concatenate `tensors`, whose last dimension may be the longest sequence of their batch."""
    if tensors[0].dim() > 1:
        width = max(tensor.shape[-1] for tensor in tensors)
        tensors = [functional.pad(tensor, (0, width - tensor.shape[-1])) for tensor in tensors]
    return torch.cat(tensors)


@torch.inference_mode()
def compute_match_probability(model: Model, document: Example, candidate: Example) -> float:
    """Return the probability, by `model`, that `candidate` summarizes `document`."""
    matcher = next((objective for objective in model.objectives if objective.matches_texts), None)
    if not matcher and not any(objective.trains_classifier for objective in model.objectives):
        raise InputError('This model cannot match texts. Train it with the objective "pair" too.')
    if not (document.sentences and candidate.sentences):
        return 0.0
    if matcher:
        windows = split_into_windows(document, _get_window(model))
        return max(_match_window(model, matcher, window, candidate) for window in windows)
    logits = model.classifier(
        _encode_text(model, document, "document"), _encode_text(model, candidate, "summary")
    )
    return float(logits.softmax(1)[0, 1])


def _match_window(model: Model, matcher: Objective, window: Example, candidate: Example) -> float:
    batcher = model.create_batcher(TokenTable.from_examples([window, candidate]))
    prepared = model.build_prepared_batch(batcher.build_batch([0]), batcher.build_batch([1]))
    return float(matcher.compute_match_logits(*model.transfer_batches(prepared)).sigmoid())


def _encode_text(model: Model, text: Example, branch: Branch) -> Tensor:
    """Return [1, dim]: the mean of the vectors of the text's windows."""
    window = _get_window(model)
    windows = split_into_windows(text, window)[: 1 if window.truncate else None]
    vectors = [model.encode_batch(batch, branch).vectors for batch in _iter_batches(model, windows)]
    return torch.cat(vectors).mean(0, keepdim=True)
