"""A small model around one component under test, whose other components are known to be correct."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from aes_core.components.embedders import ScratchEmbedder
from aes_core.components.pair_objective import DifferenceClassifier, PairObjective
from aes_core.components.query_scorers import BM25QueryScorer
from aes_core.components.selectors import TopKSelector
from aes_core.errors import PluginError
from aes_core.interfaces.batch import TextBatch
from aes_core.interfaces.components import (
    Branch,
    Component,
    DocumentEncoder,
    Encoding,
    SentenceEncoder,
    Signals,
)
from aes_core.interfaces.extraction import Scorer
from aes_core.interfaces.metadata import LIST_VALUED_KEYS, inspect_component
from aes_core.interfaces.ragged import Ragged
from aes_core.interfaces.registry import RegistryEntry, get_registry
from aes_core.model.component_spec import ComponentSpec
from aes_core.model.network import Model, build_model
from aes_core.model.recipe import Architecture
from aes_core.model.transfer import PreparedBatch
from aes_core.text.table import Example, TokenTable, Vocabulary

Texts = Sequence[Sequence[str]]

_WORDS = "the old ferry left its pier at noon while rain fell on quiet boats and gulls".split()  # noqa: SIM905


def generate_texts(*sentence_lengths: Sequence[int]) -> Texts:
    """Return one random text for each list of word counts in `sentence_lengths`."""
    rng = np.random.default_rng(0)
    return [
        [" ".join(rng.choice(_WORDS, length)) for length in lengths] for lengths in sentence_lengths
    ]


class ComponentTestHarness:
    """A model that contains the component `spec`."""

    def __init__(self, spec: ComponentSpec[Any]) -> None:
        self.spec = spec
        architecture = _build_test_architecture(spec)
        torch.manual_seed(0)
        embedder = architecture.embedder
        assert embedder is not None
        lexicon = embedder.component.learn(embedder.config, _SyntheticTrainingText())
        self.model = build_model(architecture, Vocabulary(lexicon.tokens))
        self.model.embedder.load_state_dict(self.model.embedder.state_dict() | lexicon.weights)
        with torch.no_grad():  # Zero-initialized weights would hide the layers before them.
            for parameter in self.model.parameters():
                parameter.add_(0.02 * torch.randn_like(parameter))

    def get_tested_module(self) -> nn.Module:
        """Return the component, or an empty module if its kind has no weights."""
        components = zip(self.model.trainable_specs, self.model.trainable_components, strict=True)
        return next((component for spec, component in components if spec is self.spec), nn.Module())

    @contextmanager
    def register_components(self) -> Iterator[None]:
        """Make the model's components resolvable by name inside the block, as loading requires."""
        catalogs = get_registry().components
        original_entries = {kind: catalog.entries for kind, catalog in catalogs.items()}
        try:
            for spec in self.model.architecture.list_specs():
                catalog = catalogs[spec.metadata.kind]
                entry = RegistryEntry(spec.plugin, spec.metadata)
                catalog.entries = catalog.entries | {spec.metadata.name: [entry]}
            yield
        finally:
            for kind, entries in original_entries.items():
                catalogs[kind].entries = entries

    def prepare_pairs(self, texts: Texts) -> list[PreparedBatch]:
        """Return a training batch of `texts`, each with its first two sentences as its summary."""
        summaries = [text[:2] for text in texts]
        return self.model.prepare_pairs(self._build_batch(texts), self._build_batch(summaries))

    def compute_loss(self, texts: Texts) -> Tensor:
        """Clear the gradients, and return the loss of a training step on `texts`."""
        self.model.train().zero_grad()
        documents, summaries = self.model.transfer_batches(*self.prepare_pairs(texts))
        return self.model.compute_loss(documents, summaries).value

    @torch.no_grad()
    def compute_outputs(self, texts: Texts, model: Model | None = None) -> dict[str, Tensor]:
        """Return every output for the first of `texts`, from `model` or the harness's own."""
        model = (model or self.model).eval()
        batch = model.prepare_on_device(self._build_batch(texts))
        documents, summaries = (
            model.encode_batch(batch, "document"),
            model.encode_batch(batch, "summary"),
        )
        signals, sentence_count = model.compute_signals(batch), len(texts[0])
        token_count = int(batch.tokens.layout.lengths[:sentence_count].sum())
        return {
            name: signals[name].values[
                : token_count if name.startswith("word_") else sentence_count
            ]
            for name in self.spec.metadata.provides
        } | {
            "the vectors": torch.cat([documents.vectors[0], summaries.vectors[0]]),
            "the logits": model.classifier(documents.vectors, summaries.vectors)[0],
            "the scores": model.scorer.score(signals)[:sentence_count],
        }

    def _build_batch(self, texts: Texts) -> TextBatch:
        table = TokenTable.from_examples([Example.from_text(text, text[:2]) for text in texts])
        return self.model.create_batcher(table).build_batch(np.arange(len(texts)))


class _MeanEncoder(SentenceEncoder, DocumentEncoder):
    name = "mean"
    provides = ("states",)

    def __init__(self, config: Any, input_dim: int) -> None:
        super().__init__(config, input_dim)
        self.output_dim = 24
        self.layer = nn.Linear(input_dim, self.output_dim)

    def forward(self, sequences: Ragged, branch: Branch) -> Encoding:
        states = sequences.map(self.layer).map(torch.tanh)
        return Encoding(states.mean(), {"states": states.values})


class _LengthScorer(Scorer):
    name = "length"

    def score(self, signals: Signals) -> Tensor:
        return signals.batch.tokens.layout.sizes.float()


class _SyntheticTrainingText:
    key = "conformance"

    def documents(self) -> Iterator[list[str]]:
        return iter([_WORDS] * 10)

    def counts(self) -> dict[str, int]:
        return dict.fromkeys(_WORDS, 10)

    def count_documents(self) -> dict[str, int]:
        return self.counts()


def _build_test_architecture(tested_spec: ComponentSpec[Any]) -> Architecture:
    """Use simple components, replaced by installed ones wherever a signal is needed from them."""
    simple_components: list[type[Component]] = [
        _MeanEncoder,
        _LengthScorer,
        DifferenceClassifier,
        PairObjective,
        TopKSelector,
        BM25QueryScorer,
    ]
    specs: dict[str, ComponentSpec[Any]] = {
        metadata.kind: ComponentSpec("", metadata, metadata.Config())
        for component in simple_components
        for metadata in inspect_component(component)
    }
    (embedder,) = inspect_component(ScratchEmbedder)
    specs["embedder"] = ComponentSpec("", embedder, ScratchEmbedder.Config(dim=16, deviation=1))

    def add_spec(spec: ComponentSpec[Any]) -> None:
        """Add the providers of its signals first, since objectives run in order."""
        for signal in spec.metadata.needs:
            if not any(signal in other.metadata.provides for other in specs.values()):
                add_spec(_find_signal_provider(signal))
        kind, name = spec.metadata.kind, spec.metadata.name
        specs[f"{kind} {name}" if kind in LIST_VALUED_KEYS.values() else kind] = spec

    add_spec(tested_spec)
    config: dict[str, Any] = {
        key: spec for key, spec in specs.items() if key in Architecture.model_fields
    }
    for key, kind in LIST_VALUED_KEYS.items():
        config[key] = [spec for spec in specs.values() if spec.metadata.kind == kind]
    return Architecture.model_construct(**config)


def _find_signal_provider(signal: str) -> ComponentSpec[Any]:
    for entry in get_registry().list_components():
        options = entry.value.Config.model_fields.values()
        if signal in entry.value.provides and not any(option.is_required() for option in options):
            return ComponentSpec(entry.plugin, entry.value, entry.value.Config())
    raise PluginError(f"It needs the signal {signal}, which no installed component provides.")
