"""The BLSTM encoder, and the scorer that reads its attention weights [elements]."""

import torch
from pydantic import Field
from torch import Tensor, nn

from aes_core.plugin import (
    Branch,
    DocumentEncoder,
    Encoding,
    Ragged,
    Scorer,
    SentenceEncoder,
    Settings,
    Signals,
)


class AttentiveBLSTMEncoder(SentenceEncoder, DocumentEncoder):
    """A bidirectional LSTM with attention pooling (equations 2 to 9).

    Documents and summaries share the LSTM, but each has its own attention layer.
    """

    name = "blstm"
    provides = ("states", "attention")
    renamed_modules = {"forwards": "forward_lstm", "backwards": "backward_lstm"}

    class Config(Settings):
        dim: int = Field(512, ge=2, multiple_of=2, description="Dimension of both directions.")
        dropout: float = Field(0.0, ge=0, lt=1, description="Dropout on the input.")

    def __init__(self, config: Config, input_dim: int) -> None:
        super().__init__(config, input_dim)
        self.output_dim = config.dim
        self.dropout = nn.Dropout(config.dropout)
        # Two LSTMs, because the backward direction of a bidirectional one would read padding first.
        self.forward_lstm = nn.LSTM(input_dim, config.dim // 2, batch_first=True)
        self.backward_lstm = nn.LSTM(input_dim, config.dim // 2, batch_first=True)
        self.attention = nn.ModuleDict(
            {"document": nn.Linear(config.dim, 1), "summary": nn.Linear(config.dim, 1)}
        )

    def forward(self, sequences: Ragged, branch: Branch) -> Encoding:
        inputs = sequences.map(self.dropout)
        forward_states = _run_lstm(self.forward_lstm, inputs)
        backward_states = _run_lstm(self.backward_lstm, inputs.reversed()).reversed()
        states = torch.cat([forward_states.values, backward_states.values], dim=1)
        # Equations 3, 5, 7 and 9.
        attention = sequences.like(self.attention[branch](states).tanh()).softmax().values
        # Equations 2, 4, 6 and 8.
        vectors = sequences.like(attention * states).sum()
        return Encoding(vectors, {"states": states, "attention": attention.squeeze(1)})


def _run_lstm(lstm: nn.LSTM, sequences: Ragged) -> Ragged:
    return sequences.in_groups(lambda padded, mask: lstm(padded)[0])


class AttentionScorer(Scorer):
    """The attention weight of each sentence in the document's vector (equation 7)."""

    name = "attention"
    needs = ("sentence_attention",)

    def score(self, signals: Signals) -> Tensor:
        return signals["sentence_attention"].values

    def score_words(self, signals: Signals, scores: Tensor) -> Tensor:
        """Multiply each sentence's score by its words' attention weights, if there are any."""
        word_scores = super().score_words(signals, scores)
        if "word_attention" in signals:
            return word_scores * signals["word_attention"].values
        return word_scores
