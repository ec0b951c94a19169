"""The Transformer encoder (equations 11 to 24). States are [elements, dim]."""

from collections.abc import Sequence
from functools import cache
from typing import cast

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from aes_core.plugin import Branch, DocumentEncoder, Encoding, Ragged, SentenceEncoder, Settings

_MAX_EXPLICIT_ATTENTION_LENGTH = 256


class TransformerEncoder(SentenceEncoder, DocumentEncoder):
    """Transformer layers with mean pooling (equations 14 to 23).

    It keeps the dimension of its input. "self_attention" is [elements, layers, heads, longest]:
    each element's attention weights over its own sequence, and zero beyond that sequence's end.
    """

    name = "transformer"
    provides = ("states", "self_attention")
    renamed_modules = {
        "inward": "qkv_projection",
        "outward": "output_projection",
        "network": "feed_forward",
        "network_norm": "feed_forward_norm",
    }

    class Config(Settings):
        layers: int = Field(2, ge=1, description="Number of layers.")
        heads: int = Field(6, ge=1, description="Attention heads per layer.")
        head_dim: int = Field(64, ge=1, description="Dimension of each head.")
        hidden_dim: int | None = Field(
            None, ge=1, description="Feed-forward dimension; by default the input's."
        )
        positions: bool = Field(True, description="Add sinusoidal position encodings.")
        dropout: float = Field(0.0, ge=0, lt=1, description="Dropout on each residual branch.")

    config: Config

    def __init__(self, config: Config, input_dim: int) -> None:
        super().__init__(config, input_dim)
        self.output_dim = input_dim
        layers = nn.ModuleList(TransformerLayer(config, input_dim) for _ in range(config.layers))
        self.layers = cast("Sequence[TransformerLayer]", layers)

    def forward(self, sequences: Ragged, branch: Branch) -> Encoding:
        states = sequences
        if self.config.positions:
            layout = states.layout
            table = get_position_table(
                1 << layout.longest.bit_length(), self.input_dim, layout.device
            )
            states = states.like(states.values + table.index_select(0, layout.positions))
        layer_inputs = []
        for layer in self.layers:
            layer_inputs.append(states)
            states = layer(states)

        def compute_self_attention() -> Tensor:
            weights = [
                layer.attention.compute_weights(inputs)
                for layer, inputs in zip(self.layers, layer_inputs, strict=True)
            ]
            return torch.stack(weights, dim=1)

        return Encoding(
            states.mean(), {"states": states.values, "self_attention": compute_self_attention}
        )


class TransformerLayer(nn.Module):
    """A post-norm layer: equations 16 to 18, and again 21 to 23."""

    def __init__(self, config: TransformerEncoder.Config, dim: int) -> None:
        super().__init__()
        hidden_dim = config.hidden_dim or dim
        self.attention = SelfAttention(dim, config.heads, config.head_dim)
        self.attention_norm = nn.LayerNorm(dim)
        self.feed_forward = nn.Sequential(
            nn.Linear(dim, hidden_dim), nn.ReLU(), nn.Linear(hidden_dim, dim)
        )
        self.feed_forward_norm = nn.LayerNorm(dim)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, inputs: Ragged) -> Ragged:
        attended = inputs.in_groups(self.attention).values
        states = self.attention_norm(inputs.values + self.dropout(attended))
        return inputs.like(self.feed_forward_norm(states + self.dropout(self.feed_forward(states))))


class SelfAttention(nn.Module):
    """Multi-head self-attention (equations 11 to 13). `heads * head_dim` need not equal `dim`."""

    def __init__(self, dim: int, heads: int, head_dim: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv_projection = nn.Linear(dim, 3 * heads * head_dim, bias=False)
        self.output_projection = nn.Linear(heads * head_dim, dim, bias=False)

    def forward(self, padded: Tensor, mask: Tensor) -> Tensor:
        """Map `padded` [sequences, longest, dim] to the same shape, under a validity `mask`."""
        queries, keys, values = self._project_inputs(padded)
        is_short = padded.shape[1] <= _MAX_EXPLICIT_ATTENTION_LENGTH
        if self.training and padded.is_cpu and is_short:  # There, this is twice as fast.
            heads = _compute_attention_weights(queries, keys, mask) @ values
        else:
            heads = functional.scaled_dot_product_attention(
                queries, keys, values, mask[:, None, None]
            )
        output: Tensor = self.output_projection(heads.transpose(1, 2).flatten(2))
        return output

    def compute_weights(self, sequences: Ragged) -> Tensor:
        """Return [elements, heads, longest]: the attention weights of `sequences` (equation 24)."""

        def compute_bucket(padded: Tensor, mask: Tensor) -> Tensor:
            queries, keys, _ = self._project_inputs(padded)
            weights = _compute_attention_weights(queries, keys, mask).transpose(1, 2)
            return functional.pad(weights, (0, sequences.layout.longest - mask.shape[1]))

        return sequences.in_groups(compute_bucket).values

    def _project_inputs(self, padded: Tensor) -> tuple[Tensor, ...]:
        """Return queries, keys and values, each [sequences, heads, longest, head_dim]."""
        projected: Tensor = self.qkv_projection(padded).unflatten(2, (3, self.heads, -1))
        return tuple(part.transpose(1, 2) for part in projected.unbind(2))


def _compute_attention_weights(queries: Tensor, keys: Tensor, mask: Tensor) -> Tensor:
    logits: Tensor = queries @ keys.mT * queries.shape[-1] ** -0.5
    return logits.masked_fill(~mask[:, None, None], -torch.inf).softmax(-1)


@cache
def get_position_table(length: int, dim: int, device: torch.device) -> Tensor:
    """Return [`length`, `dim`] on `device`: each position's alternating sines and cosines."""
    frequencies = 10_000 ** (-torch.arange(0, dim, 2, device=device) / dim)
    angles = torch.arange(length, device=device)[:, None] * frequencies
    return torch.stack([angles.sin(), angles.cos()], dim=2).flatten(1)[:, :dim]
