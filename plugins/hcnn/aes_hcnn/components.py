"""The CNN encoder, and the scorer that reads its activations [elements, dim]."""

from collections.abc import Sequence
from typing import cast

import torch
from pydantic import Field, field_validator
from torch import Tensor, nn
from torch.nn import functional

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


class GatedCNNEncoder(SentenceEncoder, DocumentEncoder):
    """Convolutions followed by gated sum pooling.

    An element's activation is its layer-normalized state times its softmax gate, so the norm of
    the activation measures its contribution to the output. Without normalization, the norm would
    mostly measure sentence length and word rarity.
    """

    name = "cnn"
    provides = ("states", "activations")

    class Config(Settings):
        dim: int = Field(256, ge=2, description="Channels of each convolution.")
        layers: int = Field(1, ge=1, description="Number of convolutions.")
        kernel: int = Field(3, ge=1, description="Kernel size; must be odd.")
        positions: bool = Field(True, description="Give the gate the element's position.")
        dropout: float = Field(0.0, ge=0, lt=1, description="Dropout on the input.")

        @field_validator("kernel")
        @classmethod
        def _require_odd_kernel(cls, kernel: int) -> int:
            if kernel % 2 == 0:
                raise ValueError(f"should be odd, not {kernel}")
            return kernel

    config: Config

    def __init__(self, config: Config, input_dim: int) -> None:
        super().__init__(config, input_dim)
        self.output_dim = config.dim
        input_dims = [input_dim] + [config.dim] * (config.layers - 1)
        self.dropout = nn.Dropout(config.dropout)
        # A linear layer's weight has the channels-last layout that the convolution reads fastest.
        layers = nn.ModuleList(nn.Linear(config.kernel * dim, config.dim) for dim in input_dims)
        self.convolutions = cast("Sequence[nn.Linear]", layers)
        self.gate = nn.Linear(config.dim + config.positions, 1)

    def forward(self, sequences: Ragged, branch: Branch) -> Encoding:
        states = sequences.map(self.dropout)
        for convolution in self.convolutions:
            weight = convolution.weight.view(self.output_dim, self.config.kernel, -1).mT
            states = states.convolved(weight, convolution.bias).map(Tensor.relu_)
        normalized = gate_inputs = functional.layer_norm(states.values, [self.output_dim])
        if self.config.positions:
            gate_inputs = torch.cat([normalized, states.layout.positions.log1p()[:, None]], dim=1)
        activations = normalized * states.like(self.gate(gate_inputs)).softmax().values
        vectors = states.like(activations).sum()
        return Encoding(vectors, {"states": states.values, "activations": activations})


class ActivationNormScorer(Scorer):
    """The Euclidean norm of each sentence's activations."""

    name = "activation_norm"
    needs = ("sentence_activations",)

    def score(self, signals: Signals) -> Tensor:
        return signals["sentence_activations"].values.square().sum(1).sqrt()
