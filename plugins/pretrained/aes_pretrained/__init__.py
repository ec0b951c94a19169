"""Hugging Face models as a sentence encoder, a metric and a query scorer (extra "pretrained")."""

from typing import TYPE_CHECKING

from aes_core import hookimpl

if TYPE_CHECKING:
    from aes_core.plugin import Component


@hookimpl
def aes_components() -> list[type["Component"]]:
    from aes_pretrained.cross_encoder import CrossEncoderQueryScorer
    from aes_pretrained.encoder import PretrainedEncoder
    from aes_pretrained.metric import EmbeddingSimilarityMetric

    return [PretrainedEncoder, EmbeddingSimilarityMetric, CrossEncoderQueryScorer]
