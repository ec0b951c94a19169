"""A hierarchical CNN scored by activation norms, as sketched by González et al. 2023, section 1."""

from typing import TYPE_CHECKING

from aes_core import hookimpl

if TYPE_CHECKING:
    from aes_core.plugin import Component


@hookimpl
def aes_components() -> list[type["Component"]]:
    from aes_hcnn.components import ActivationNormScorer, GatedCNNEncoder

    return [GatedCNNEncoder, ActivationNormScorer]
