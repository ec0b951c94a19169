"""Sentence classification on greedy oracle labels, as in SummaRuNNer and BertSumExt."""

from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from aes_core.plugin import (
    Budget,
    Encoded,
    Example,
    Loss,
    Mask,
    Objective,
    Pairs,
    PreparedArray,
    Ragged,
    Scorer,
    Signal,
    Signals,
    TextBatch,
    select_oracle,
)

# Part of the cache key. Increase it when `select_oracle` changes its results.
_LABEL_VERSION = 1
# Later sentences share the last absolute position.
_POSITION_COUNT = 100
_SEGMENT_COUNT = 10


class OracleLabelObjective(Objective):
    """Classifies each sentence: does the greedy ROUGE oracle select it?

    The labels of a training split are computed once and cached. A sentence that another objective
    inserts is a negative.
    """

    name = "oracle_labels"
    needs = ("sentence_states",)
    provides = ("sentence_probability",)
    masks_padding = True

    class Config(Objective.Config):
        max_sentences: int = Field(3, ge=1, description="Maximum positive labels per document.")
        head: Literal["linear", "summarunner"] = Field(
            "linear", description="summarunner adds terms for salience, novelty and position."
        )
        dim: int = Field(200, ge=1, description="Dimension of the summarunner head.")

    config: Config

    def __init__(self, config: Config, input_dim: int) -> None:
        super().__init__(config, input_dim)
        self.head = SummaRuNNerHead(config.dim) if config.head == "summarunner" else LinearHead()

    def prepare_targets(
        self, documents: TextBatch, summaries: TextBatch
    ) -> dict[str, PreparedArray]:
        key = f"oracle labels (version {_LABEL_VERSION}, at most {self.config.max_sentences})"
        example_labels = documents.compute_per_example(key, self._compute_labels)
        # The batch has a prefix of each example's sentences, with inserted ones between them.
        is_original = ~documents.inserted
        original_counts = np.add.reduceat(is_original, documents.sentences.starts, dtype=np.int64)
        labels = np.zeros(len(is_original), np.float32)
        labels[is_original] = np.concatenate(
            [values[:count] for values, count in zip(example_labels, original_counts, strict=True)]
        )
        return {
            "labels": PreparedArray(labels, "sentence"),
            "weights": PreparedArray(
                np.full_like(labels, 1 / len(labels)), "sentence", normalizer=len(labels)
            ),
        }

    def _compute_labels(self, example: Example) -> Mask:
        budget = Budget(sentences=self.config.max_sentences)
        selected = select_oracle(example.sentences, [example.summary], budget, require_gain=True)
        indices = [sentence.index for sentence in example.sentences]
        return np.isin(indices, [sentence.index for sentence in selected])

    def forward(self, pairs: Pairs) -> Loss:
        arrays = pairs.document_batch.get_arrays(self)
        loss = functional.binary_cross_entropy_with_logits(
            self._compute_logits(pairs.documents),
            arrays["labels"],
            arrays["weights"],
            reduction="sum",
        )
        return Loss(loss)

    def signals(self, documents: Encoded) -> dict[str, Signal]:
        return {"sentence_probability": self._compute_logits(documents).sigmoid()}

    def _compute_logits(self, documents: Encoded) -> Tensor:
        logits: Tensor = self.head(documents.signals["sentence_states"])
        return logits.float().squeeze(1)


class LinearHead(nn.Module):
    """One linear layer on each sentence's state."""

    def __init__(self) -> None:
        super().__init__()
        self.output = nn.LazyLinear(1)

    def forward(self, states: Ragged) -> Tensor:
        """Map `states` [sentences, any] to logits [sentences, 1]."""
        return states.map(self.output).values


class SummaRuNNerHead(nn.Module):
    """Content + salience - redundancy + absolute position + relative position, in `dim`.

    The partial summary weights each earlier sentence by its probability without the redundancy
    term. That makes it a cumulative sum, where the original has a recurrence over sentences.
    """

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.sentence_projection = nn.LazyLinear(dim)
        self.document_projection = nn.LazyLinear(dim)
        self.content = nn.Linear(dim, 1)
        self.salience = nn.Linear(dim, dim, bias=False)
        self.redundancy = nn.Linear(dim, dim, bias=False)
        self.absolute_position = nn.Embedding.from_pretrained(  # type: ignore[no-untyped-call]
            torch.zeros(_POSITION_COUNT, 1), freeze=False
        )
        self.relative_position = nn.Embedding.from_pretrained(  # type: ignore[no-untyped-call]
            torch.zeros(_SEGMENT_COUNT, 1), freeze=False
        )

    def forward(self, states: Ragged) -> Tensor:
        """Map `states` [sentences, any] to logits [sentences, 1]."""
        layout = states.layout
        sentences = self.sentence_projection(states.values).tanh().float()
        documents = self.salience(self.document_projection(states.mean()).tanh())
        segments = _SEGMENT_COUNT * layout.positions // layout.sizes[layout.owners]
        logits: Tensor = (
            self.content(sentences)
            + (sentences * documents.index_select(0, layout.owners)).sum(1, keepdim=True)
            + self.absolute_position(layout.positions.clamp(max=_POSITION_COUNT - 1))
            + self.relative_position(segments)
        )
        contributions = states.like(sentences * logits.sigmoid()).shifted(-1)
        partial_summaries = contributions.in_groups(lambda padded, mask: padded.cumsum(1)).values
        redundancies: Tensor = sentences * self.redundancy(partial_summaries.tanh())
        return logits - redundancies.sum(1, keepdim=True)


class OracleLabelScorer(Scorer):
    """The predicted probability that the oracle selects a sentence."""

    name = "label_probability"
    needs = ("sentence_probability",)

    def score(self, signals: Signals) -> Tensor:
        return signals["sentence_probability"].values
