"""The components of a recipe, connected into one network."""

import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, cast

import torch
from torch import Tensor, nn

from aes_core.errors import PluginError
from aes_core.interfaces.batch import PreparedArray, SentenceVectors, TextBatch, Words
from aes_core.interfaces.batcher import Batcher, LexiconColumns, StreamTokenizer
from aes_core.interfaces.components import (
    Branch,
    Classifier,
    Embedder,
    Encoded,
    Encoder,
    Encoding,
    Feature,
    Loss,
    Objective,
    Pairs,
    Signals,
    Trainable,
)
from aes_core.model.component_spec import ComponentSpec
from aes_core.model.recipe import Architecture
from aes_core.model.transfer import ArrayKey, PreparedBatch, transfer_batches
from aes_core.text.stemmers import STEM_FUNCTIONS
from aes_core.text.table import Example, TokenTable, Vocabulary

EncodeFunction = Callable[[TextBatch, Branch], Encoded]

# Validation reports these, so an objective's metric cannot have their names.
_ROUGE_METRICS = ("rouge1", "rouge2", "rougeLsum")
_SHAPE_CHECK_TEXTS = (["a b c", "d", "e f"], ["g h i j k", "l m"])


class Model(nn.Module):
    """The network of a recipe. Create it with `build_model`.

    Args:
        architecture: The components. Each is built with the output dimension of the previous one.
        vocabulary: The tokens that the embedder knows.
        files_root: The `files` directory of a saved model, if it is loaded from one.

    Attributes:
        trainable_components: The components that may have weights, in forward-pass order.
        trainable_specs: Their specs, in the same order.
        metric_names: The metrics that `compute_loss` returns.
    """

    def __init__(
        self, architecture: Architecture, vocabulary: Vocabulary, files_root: Path | None = None
    ) -> None:
        super().__init__()
        self.architecture = architecture
        self.vocabulary = vocabulary
        self.stem_token = STEM_FUNCTIONS[architecture.stemmer]
        self.stream_tokenizer = StreamTokenizer()
        self.files_root = files_root
        self.trainable_components: list[Trainable] = []
        self.trainable_specs: list[ComponentSpec[Any]] = []
        self.metric_names: tuple[str, ...] = ()
        self._device_marker = nn.Buffer(torch.empty(0), persistent=False)

        self.objectives: Sequence[Objective] = ()
        dim = self._build_network() if architecture.has_network else 0
        self.scorer = architecture.scorer.build_component(dim)
        self.selector = architecture.selector.build_component(dim)
        self.combiner = architecture.resolve_combiner().build_component(dim)
        self.query_scorer = architecture.query_scorer.build_component(dim)

    def _build_network(self) -> int:
        """Construct the trainable components, and return the dimension of a text vector."""
        architecture = self.architecture
        self.embedder = self._add_component(architecture.embedder, len(self.vocabulary))
        dim = self.embedder.output_dim
        self.features = nn.ModuleList(
            self._add_component(spec, dim) for spec in architecture.features
        )
        self.sentence_encoder = self._add_component(architecture.sentence_encoder, dim)
        dim = self.sentence_encoder.output_dim
        self.document_encoder = self._add_component(architecture.document_encoder, dim)
        dim = self.document_encoder.output_dim
        self.classifier = self._add_component(architecture.classifier, dim)
        objectives = nn.ModuleList(
            self._add_component(spec, dim) for spec in architecture.objectives
        )
        self.objectives = cast("Sequence[Objective]", objectives)
        return dim

    def _add_component[C: Trainable](self, spec: ComponentSpec[C] | None, input_dim: int) -> C:
        assert spec is not None  # `Architecture` has all parts of the network, or none.
        component = spec.build_component(input_dim, self.files_root)
        self.trainable_components.append(component)
        self.trainable_specs.append(spec)
        return component

    @property
    def device(self) -> torch.device:
        return self._device_marker.device

    # Host side: NumPy and strings.

    def create_batcher(self, table: TokenTable, columns: LexiconColumns | None = None) -> Batcher:
        """Return a builder of host batches of `table`, whose lexicon may have `columns`."""
        return Batcher(table, self.vocabulary, self.architecture.window, self.stem_token, columns)

    def build_prepared_batch(
        self, batch: TextBatch, summaries: TextBatch | None = None
    ) -> PreparedBatch:
        """Run each component's preparation on the host `batch`, and targets with `summaries`."""
        return self._run_preparation(batch, self.trainable_components, summaries)

    def prepare_pairs(self, documents: TextBatch, summaries: TextBatch) -> list[PreparedBatch]:
        """Augment the host batch `documents`, and prepare it and its `summaries` for a loss."""
        for objective in self.objectives:
            documents = objective.augment(documents, summaries)
        non_objective_components = self.trainable_components[: -len(self.objectives)]
        return [
            self.build_prepared_batch(documents, summaries),
            self._run_preparation(summaries, non_objective_components, None),
        ]

    def _run_preparation(
        self, batch: TextBatch, components: Sequence[Trainable], summaries: TextBatch | None
    ) -> PreparedBatch:
        arrays: dict[ArrayKey, PreparedArray] = {}
        for index, component in enumerate(components):
            named_arrays = dict(component.prepare_batch(batch))
            if summaries and isinstance(component, Objective):
                named_arrays.update(component.prepare_targets(batch, summaries))
            arrays.update({(index, name): array for name, array in named_arrays.items()})
        ids, sentence_lengths = batch.tokens.values.numpy(), batch.tokens.layout.lengths
        return PreparedBatch(ids, sentence_lengths, batch.sentences.lengths, arrays, lambda: batch)

    def transfer_batches(self, *batches: PreparedBatch) -> list[TextBatch]:
        """Copy `batches` to the model's device, in one transfer."""
        return transfer_batches(batches, self.trainable_components, self.device)

    def prepare_on_device(self, batch: TextBatch) -> TextBatch:
        """Prepare the host `batch` for inference, and copy it to the model's device."""
        return self.transfer_batches(self.build_prepared_batch(batch))[0]

    # Device side: tensors only.

    def encode_batch(self, batch: TextBatch, branch: Branch) -> Encoded:
        """Run the embedder, the features and both encoders on `batch`, as one `branch`."""
        vectors = sum((feature(batch) for feature in self.features), self.embedder(batch))
        sentences = self.sentence_encoder(Words(vectors, batch.tokens.layout, batch), branch)
        texts = self.document_encoder(
            SentenceVectors(sentences.vectors, batch.sentences, batch), branch
        )
        signals = Signals(batch)
        for prefix, encoding in (("word", sentences), ("sentence", texts)):
            signals.add({f"{prefix}_{name}": signal for name, signal in encoding.signals.items()})
        return Encoded(batch, texts.vectors, signals)

    def compute_loss(
        self, documents: TextBatch, summaries: TextBatch, encode: EncodeFunction | None = None
    ) -> Loss:
        """Return the weighted sum of the objectives, with their metrics and the sum as "loss".

        Args:
            documents: The first result of `prepare_pairs`, on the device.
            summaries: The second result.
            encode: Replaces `encode_batch`.
        """
        pairs = Pairs(documents, summaries, encode or self.encode_batch, self.classifier)
        needed_signals = {signal for objective in self.objectives for signal in objective.needs}
        losses = {}
        for objective in self.objectives:
            losses[objective] = objective(pairs)
            if needed_signals.intersection(objective.provides):  # for a later objective
                pairs.documents.signals.add(objective.signals(pairs.documents))
        weighted = [objective.config.weight * loss.value for objective, loss in losses.items()]
        total = torch.stack(weighted).sum()
        metrics = {"loss": total}
        for objective, loss in losses.items():
            for name, value in loss.metrics.items():
                while name in metrics or name.removeprefix("lead_") in _ROUGE_METRICS:
                    name = f"{objective.name}_{name}"
                metrics[name] = value
        return Loss(total, metrics)

    def compute_signals(self, documents: TextBatch) -> Signals:
        """Return all signals of `documents`, a result of `prepare_on_device`, for inference."""
        if not self.architecture.has_network:
            return Signals(documents)
        encoded = self.encode_batch(documents, "document")
        for objective in self.objectives:
            encoded.signals.add(objective.signals(encoded))
        return encoded.signals

    # Saving.

    def copy_weights(self) -> dict[str, Tensor]:
        """Return a CPU copy of the state dict, in which no two tensors share memory."""
        return {
            name: tensor.to("cpu", copy=True, memory_format=torch.contiguous_format)
            for name, tensor in self.state_dict().items()
        }

    def save_files(self, files_root: Path) -> None:
        """Create a subdirectory of `files_root` for each component that saves any file."""
        for spec, component in zip(self.trainable_specs, self.trainable_components, strict=True):
            with TemporaryDirectory() as directory:
                component.save_files(Path(directory))
                for path in list(Path(directory).iterdir()):
                    spec.get_files_directory(files_root).mkdir(parents=True, exist_ok=True)
                    shutil.move(path, spec.get_files_directory(files_root))


def build_model(
    architecture: Architecture, vocabulary: Vocabulary, files_root: Path | None = None
) -> Model:
    """Construct a `Model` from `architecture`, `vocabulary` and `files_root`, in evaluation mode.

    One tiny batch initializes lazy layers and checks every shape, so that no later step has to.

    Raises:
        PluginError: A component's output does not have the shape that its interface declares.
    """
    model = Model(architecture, vocabulary, files_root).eval()
    examples = [Example.from_text(text, text) for text in _SHAPE_CHECK_TEXTS]
    batch = model.create_batcher(TokenTable.from_examples(examples)).build_batch([0, 1])
    with torch.no_grad(), ExitStack() as hooks:
        for component in model.trainable_components:
            hooks.enter_context(component.register_forward_hook(_check_output_shape))
        (batch,) = model.transfer_batches(model.build_prepared_batch(batch, summaries=batch))
        if architecture.has_network:
            model.metric_names = tuple(model.compute_loss(batch, batch).metrics)
        signals = model.compute_signals(batch)
        for spec in architecture.list_specs():
            for name in spec.metadata.provides:
                if name not in signals:
                    raise PluginError(f'"{spec.metadata.name}" declares {name} but returned none.')
                signal = signals[name]
                _require_shape(spec.metadata.name, name, signal.values, signal.layout.elements, ...)
        scores = model.scorer.score(signals)
        _require_shape(model.scorer.name, "scores", scores, batch.sentences.elements)
    return model


def _check_output_shape(component: Trainable, inputs: tuple[Any, ...], output: Any) -> None:
    name = component.name
    match component:
        case Embedder():
            token_count = inputs[0].tokens.layout.elements
            _require_shape(name, "word vectors", output, token_count, component.output_dim)
        case Feature():
            token_count = inputs[0].tokens.layout.elements
            _require_shape(name, "vectors", output, token_count, component.input_dim)
        case Encoder():
            vectors = output.vectors if isinstance(output, Encoding) else None
            shape = len(inputs[0].layout), component.output_dim
            _require_shape(name, "an Encoding with vectors", vectors, *shape)
        case Classifier():
            _require_shape(name, "logits", output, len(inputs[0]), 2)
        case Objective():
            value = output.value if isinstance(output, Loss) else None
            _require_shape(name, "a Loss with a value", value)


def _require_shape(component_name: str, description: str, value: object, *shape: Any) -> None:
    """Raise `PluginError` unless `value` has `shape`. A final `...` allows further dimensions."""
    actual = tuple(value.shape) if isinstance(value, Tensor) else None
    is_open_ended = shape[-1:] == (...,)
    if actual is None or (actual[:1] != shape[:1] if is_open_ended else actual != shape):
        expected = ", ".join("..." if size is ... else str(size) for size in shape)
        raise PluginError(
            f'"{component_name}" should return {description} of shape [{expected}] on the test '
            f"batch, but returned {'something else' if actual is None else list(actual)}."
        )
