"""SHA-NN: Siamese hierarchical attention neural networks (González et al. 2023, section 5.1)."""

from typing import TYPE_CHECKING

from aes_core import hookimpl

if TYPE_CHECKING:
    from aes_core.plugin import Component


@hookimpl
def aes_components() -> list[type["Component"]]:
    from aes_shanet.components import AttentionScorer, AttentiveBLSTMEncoder

    return [AttentiveBLSTMEncoder, AttentionScorer]
