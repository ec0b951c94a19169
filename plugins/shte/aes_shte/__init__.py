"""SHTE: Siamese hierarchical Transformer encoders (González et al. 2023, section 5.2)."""

from typing import TYPE_CHECKING

from aes_core import hookimpl

if TYPE_CHECKING:
    from aes_core.plugin import Component


@hookimpl
def aes_components() -> list[type["Component"]]:
    from aes_shte.encoder import TransformerEncoder
    from aes_shte.scorer import AttentionReceivedScorer

    return [TransformerEncoder, AttentionReceivedScorer]
