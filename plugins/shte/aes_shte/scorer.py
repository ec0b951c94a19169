"""Sentence scores from document-level self-attention [sentences, layers, heads, longest]."""

from pydantic import Field, NonNegativeInt
from torch import Tensor

from aes_core.plugin import InputError, Scorer, Settings, Signals


class AttentionReceivedScorer(Scorer):
    """The mean attention that a sentence receives from all sentences (equations 25 and 26)."""

    name = "attention_received"
    needs = ("sentence_self_attention",)

    class Config(Settings):
        layer: int = Field(-1, description="Zero-based index of the layer; -1 is the last.")
        heads: list[NonNegativeInt] | None = Field(
            None, min_length=1, description="Zero-based indices of the heads; by default all."
        )

    config: Config

    def score(self, signals: Signals) -> Tensor:
        attention = signals["sentence_self_attention"]
        _, layer_count, head_count, _ = attention.values.shape
        layer, heads = self.config.layer, self.config.heads or list(range(head_count))
        if not -layer_count <= layer < layer_count:
            raise InputError(f"scorer.layer: the layers are 0 to {layer_count - 1}, not {layer}")
        if max(heads) >= head_count:
            raise InputError(f"scorer.heads: the heads are 0 to {head_count - 1}, not {max(heads)}")
        received = attention.like(attention.values[:, layer, heads].mean(1)).mean()
        return received[attention.layout.owners, attention.layout.positions]

    def get_attention_maps(self, signals: Signals) -> Tensor:
        return signals["sentence_self_attention"].values
