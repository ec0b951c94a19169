"""Every built-in component passes, and each check detects its own defect."""

from pathlib import Path

import pytest
import torch
from pydantic import field_validator
from torch import nn

from aes_core import check_component
from aes_core.errors import PluginError
from aes_core.interfaces.registry import get_registry
from aes_core.plugin import Encoding, Loss, Objective, Selector, SentenceEncoder, Settings
from aes_core.plugin_tools.conformance import run_checks
from aes_core.plugin_tools.experiment_checks import EXPERIMENT_CHECKS

# tests/plugins checks the components that require model files.
# tests/data/test_reader_plugins.py checks the readers.
BUILT_IN_NAMES = {
    entry.value.name for entry in get_registry().list_components() if entry.value.kind != "reader"
} - {"pretrained", "embedding_similarity", "cross_encoder"}


@pytest.mark.parametrize("name", sorted(BUILT_IN_NAMES))
def test_built_in_component_passes_all_checks(name):
    Path("vectors.txt").write_text("2 3\nferry 1 0 2\nthe 0 1 1\n")
    results = list(run_checks(name, {"path": "vectors.txt"} if name == "word2vec" else {}))
    assert [result for result in results if result.error or result.is_skipped] == []
    assert len(results) >= (3 if results[0].subject.split()[0] in EXPERIMENT_CHECKS else 9)


class ValidEncoder(SentenceEncoder):
    name = "valid"

    def __init__(self, config, input_dim):
        super().__init__(config, input_dim)
        self.output_dim = input_dim
        self.layer = nn.Linear(input_dim, input_dim)

    def forward(self, sequences, branch):
        return Encoding(self.pool(sequences.map(self.layer)))

    def pool(self, states):
        return states.mean()


class NonIdempotentConfigEncoder(ValidEncoder):
    class Config(Settings):
        dim: int = 4

        @field_validator("dim")
        @classmethod
        def _double_dim(cls, dim):
            return 2 * dim


class WrongDimensionEncoder(ValidEncoder):
    def pool(self, states):
        return states.mean()[:, 1:]


class MissingSignalEncoder(ValidEncoder):
    provides = ("attention",)


class NondeterministicEncoder(ValidEncoder):
    def pool(self, states):
        return nn.functional.dropout(states.mean())


class BatchDependentEncoder(ValidEncoder):
    def pool(self, states):
        return states.like(states.values - states.values.mean(0)).mean()


class UnmaskedPaddingEncoder(ValidEncoder):
    def pool(self, states):
        return states.in_groups(lambda padded, mask: padded * padded.softmax(1)).mean()


class UnusedLayerEncoder(ValidEncoder):
    def __init__(self, config, input_dim):
        super().__init__(config, input_dim)
        self.unused_layer = nn.Linear(2, 2)


class DetachedInputEncoder(ValidEncoder):
    def forward(self, sequences, branch):
        return super().forward(sequences.map(torch.detach), branch)


class SingleTokenNanEncoder(ValidEncoder):
    def forward(self, sequences, branch):
        scale = 0 / sequences.layout.sizes.new_tensor(sequences.layout.elements - 1)
        return Encoding(super().forward(sequences, branch).vectors + scale)


class Float32OnlyEncoder(ValidEncoder):
    def pool(self, states):
        totals = torch.zeros(len(states.layout), self.output_dim)
        return totals.index_add(0, states.layout.owners, states.values)


class UnsavedTensorEncoder(ValidEncoder):
    def __init__(self, config, input_dim):
        super().__init__(config, input_dim)
        self.shift = torch.randn(input_dim)

    def pool(self, states):
        return states.mean() + self.shift


class UnmaskedLossObjective(Objective):
    name = "unmasked_loss"
    needs = ("sentence_states",)
    masks_padding = True

    def forward(self, pairs):
        return Loss(pairs.documents.signals["sentence_states"].values.square().mean())


class OverBudgetSelector(Selector):
    name = "over_budget"

    def select(self, candidates, budget):
        return candidates.ranking[:3]


@pytest.mark.parametrize(
    ("component", "check_name", "message"),
    [
        (NonIdempotentConfigEncoder, "config", "read back as"),
        (
            WrongDimensionEncoder,
            "shapes and signals",
            "should return an Encoding with vectors of shape",
        ),
        (MissingSignalEncoder, "shapes and signals", "declares word_attention"),
        (NondeterministicEncoder, "repeatable", "on a second call"),
        (BatchDependentEncoder, "alone and in a batch", "other texts"),
        (UnmaskedPaddingEncoder, "padding", "beside longer sequences"),
        (UnmaskedLossObjective, "padding", "padded to a static shape"),
        (UnusedLayerEncoder, "gradients", "unused_layer.weight"),
        (DetachedInputEncoder, "gradients", "its input"),
        (SingleTokenNanEncoder, "one word, one sentence", "NaN"),
        (Float32OnlyEncoder, "mixed precision", "test_conformance.py line"),
        (UnsavedTensorEncoder, "saving and loading", "after saving"),
        (OverBudgetSelector, "budgets", "it selected 3"),
    ],
)
def test_defect_fails_exactly_one_check(component, check_name, message):
    (failure,) = (result for result in run_checks(component, {}) if result.error)
    assert failure.name == check_name, failure
    assert message in failure.error
    assert len(failure.advice) > 40


def test_check_component_raises_only_on_failure():
    check_component(ValidEncoder)
    with pytest.raises(PluginError, match=r"(?s)sentence_encoder valid: FAIL padding.*Usual fix"):
        check_component(UnmaskedPaddingEncoder)
