"""The components that every architecture shares. They are registered like any other plugin's."""

from aes_core.components.callbacks import GradientNormCallback, MarginStopCallback
from aes_core.components.combiners import IterativeCombiner, OnePassCombiner
from aes_core.components.embedders import ScratchEmbedder, SkipGramEmbedder, Word2VecEmbedder
from aes_core.components.metrics import RedundancyMetric
from aes_core.components.optimizers import AdamWOptimizer, SGDOptimizer
from aes_core.components.pair_objective import DifferenceClassifier, PairObjective
from aes_core.components.readers import READERS
from aes_core.components.selectors import MMRSelector, TopKSelector, TrigramBlockingSelector
from aes_core.plugin import Component, hookimpl


@hookimpl
def aes_components() -> list[type[Component]]:
    return [
        ScratchEmbedder,
        SkipGramEmbedder,
        Word2VecEmbedder,
        DifferenceClassifier,
        PairObjective,
        TopKSelector,
        TrigramBlockingSelector,
        MMRSelector,
        IterativeCombiner,
        OnePassCombiner,
        *READERS,
        RedundancyMetric,
        AdamWOptimizer,
        SGDOptimizer,
        GradientNormCallback,
        MarginStopCallback,
    ]
