"""The base classes of the components that form the network, and the values that they exchange.

    token ids -> Embedder + Features -> SentenceEncoder -> DocumentEncoder -> Objectives

In the papers' notation these are E, g1, g2, the classifier c and the loss L.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol, Self

from pydantic import Field
from torch import Tensor, nn

from aes_core.interfaces.batch import PreparedArray, SentenceVectors, TextBatch, Words
from aes_core.interfaces.ragged import Ragged
from aes_core.settings import Direction, Settings

Branch = Literal["document", "summary"]
"""The side of the Siamese network that is being encoded."""

Signal = Tensor | Callable[[], Tensor]
"""[elements, ...]: a row per word or sentence, or a function that computes it on demand."""


class Component(ABC):
    """A part of a model, which a recipe selects by `name` and configures with a `Config`.

    Args:
        config: An instance of the class's `Config`.
        input_dim: The `output_dim` of the preceding component.

    Attributes:
        provides: The signals that it outputs.
        needs: The signals that other components must provide for it.
    """

    name: ClassVar[str]
    provides: ClassVar[tuple[str, ...]] = ()
    needs: ClassVar[tuple[str, ...]] = ()

    class Config(Settings):
        pass

    def __init__(self, config: Any, input_dim: int) -> None:
        super().__init__()
        self.config = config
        self.input_dim = input_dim


class Trainable(Component, nn.Module):
    """A component that may have weights. The core saves and loads its state dict.

    Attributes:
        requires_files: Reject a saved model that lacks the files of `save_files`.
        renamed_modules: New submodule names by old name, so that earlier weights still load.
    """

    requires_files: ClassVar[bool] = False
    renamed_modules: ClassVar[Mapping[str, str]] = {}

    def prepare_batch(self, batch: TextBatch) -> Mapping[str, PreparedArray]:
        """Compute NumPy arrays from the host `batch`, for `batch.get_arrays(self)` in `forward`.

        It may run ahead of training in a data loader worker, so it must not use weights or change
        state. Host work that is done here, and not in `forward`, does not prevent a CUDA graph.
        """
        return {}

    def save_files(self, directory: Path, /) -> None:
        """Write what a saved model needs besides weights, such as a tokenizer, into `directory`."""

    @classmethod
    def from_files(cls, config: Any, input_dim: int, directory: Path, /) -> Self:
        """Replaces the constructor, with its `config` and `input_dim`, if `directory` was saved."""
        return cls(config, input_dim)

    def rate_factors(self) -> Mapping[nn.Module, float]:
        """Return a learning rate multiplier for each submodule that needs its own."""
        return {}


class TrainingText(Protocol):
    """The tokenized training documents, from which an embedder builds its vocabulary."""

    @property
    def key(self) -> str:
        """A hash of the tokens, for use in a cache key."""

    def counts(self) -> dict[str, int]:
        """Return the frequency of each token, in descending order."""

    def count_documents(self) -> dict[str, int]:
        """Return the number of documents that contain each token."""

    def documents(self) -> Iterator[list[str]]:
        """Yield the tokens of each document."""


@dataclass(frozen=True)
class Lexicon:
    """An embedder's vocabulary and initial weights."""

    tokens: list[str]  # tokens[i] gets the id i + 1; 0 is the id of every other token
    weights: dict[str, Tensor]  # any subset of the embedder's state dict


class Embedder(Trainable):
    """Maps token ids to word vectors. `input_dim` is the number of ids; set `output_dim`."""

    output_dim: int

    @classmethod
    def check_requirements(cls) -> None:
        """Raise `InputError` if `learn` needs a package that is not installed."""

    @classmethod
    @abstractmethod
    def learn(cls, config: Any, text: TrainingText) -> Lexicon:
        """Build the vocabulary from `text` and `config`. It is called once, before training."""

    @abstractmethod
    def forward(self, batch: TextBatch) -> Tensor:
        """Map the ids [words] of `batch` to vectors [words, output_dim]."""


class Feature(Trainable):
    """Adds information about a word's context to its vector, whose dimension is `input_dim`."""

    @abstractmethod
    def forward(self, batch: TextBatch) -> Tensor:
        """Return [words, input_dim] for `batch`, to be added to the word vectors."""


@dataclass(frozen=True)
class Encoding:
    """The output of an encoder."""

    vectors: Tensor  # [sequences, output_dim]
    signals: Mapping[str, Signal] = field(default_factory=dict)  # those named in `provides`


class Encoder(Trainable):
    """Pools each sequence into one vector. The constructor sets `output_dim`.

    Other components see an encoder's signals prefixed by its `element`: "attention" becomes
    "word_attention" or "sentence_attention". A class may inherit from both kinds of encoder.
    """

    element: ClassVar[str]
    output_dim: int


class SentenceEncoder(Encoder):
    """Pools word vectors into one vector per sentence."""

    element = "word"

    @abstractmethod
    def forward(self, sequences: Words, branch: Branch) -> Encoding:
        """Map `sequences` [words, input_dim] of one `branch` to [sentences, output_dim]."""


class DocumentEncoder(Encoder):
    """Pools sentence vectors into one vector per text."""

    element = "sentence"

    @abstractmethod
    def forward(self, sequences: SentenceVectors, branch: Branch) -> Encoding:
        """Map `sequences` [sentences, input_dim] of one `branch` to [texts, output_dim]."""


class Classifier(Trainable):
    """Decides whether a summary belongs to a document. `input_dim` is a text vector's dimension."""

    @abstractmethod
    def forward(self, documents: Tensor, summaries: Tensor) -> Tensor:
        """Map `documents` and `summaries` [pairs, input_dim] to logits [pairs, 2]: no, yes."""


class Signals(Mapping[str, Ragged]):
    """The signals of `batch` by name: `word_*` grouped by sentence, and `sentence_*` by text."""

    def __init__(self, batch: TextBatch) -> None:
        self.batch = batch
        self._layouts = {"word": batch.tokens.layout, "sentence": batch.sentences}
        self._signals: dict[str, Signal] = {}

    def add(self, signals: Mapping[str, Signal]) -> None:
        """Add `signals`, whose names have their prefix."""
        self._signals.update(signals)

    def __getitem__(self, name: str) -> Ragged:
        signal = self._signals[name]
        if not isinstance(signal, Tensor):
            signal = self._signals[name] = signal()
        return Ragged(signal, self._layouts[name.partition("_")[0]])

    def __contains__(self, name: object) -> bool:
        return name in self._signals

    def __iter__(self) -> Iterator[str]:
        return iter(self._signals)

    def __len__(self) -> int:
        return len(self._signals)


@dataclass(frozen=True)
class Encoded:
    """A batch of documents or of summaries, after both encoders."""

    batch: TextBatch
    vectors: Tensor  # [texts, dim]
    signals: Signals


@dataclass(frozen=True)
class Pairs:
    """Two or more documents with their summaries, in an order that is reshuffled every epoch.

    Each side is encoded once, when an objective first accesses it.
    """

    document_batch: TextBatch
    summary_batch: TextBatch
    encode: Callable[[TextBatch, Branch], Encoded]
    classifier: Classifier

    @cached_property
    def documents(self) -> Encoded:
        return self.encode(self.document_batch, "document")

    @cached_property
    def summaries(self) -> Encoded:
        return self.encode(self.summary_batch, "summary")


@dataclass(frozen=True)
class Loss:
    """The output of an objective."""

    value: Tensor  # a scalar: the mean over the batch
    metrics: Mapping[str, Tensor] = field(default_factory=dict)  # further scalars to log


class Objective(Trainable):
    """Computes a loss from a batch of pairs. `input_dim` is a text vector's dimension.

    To read a signal of unknown dimension, use a lazy layer: a model runs once when it is built.

    Attributes:
        trains_classifier: Whether it trains the classifier, which `Summarizer.match` then uses.
        matches_texts: Whether `Summarizer.match` uses its `compute_match_logits` instead.
        metric_directions: The direction of each of its metrics that `training.monitor` may name.
        masks_padding: Whether its loss ignores padding rows in signals and prepared arrays. An
            objective that reads either is captured in a CUDA graph only if this is true.
    """

    trains_classifier: ClassVar[bool] = False
    matches_texts: ClassVar[bool] = False
    metric_directions: ClassVar[Mapping[str, Direction]] = {}
    masks_padding: ClassVar[bool] = False

    class Config(Settings):
        weight: float = Field(1.0, gt=0, description="Weight of this loss in the total.")

    @abstractmethod
    def forward(self, pairs: Pairs) -> Loss:
        """Return the loss of `pairs`."""

    def augment(self, documents: TextBatch, summaries: TextBatch) -> TextBatch:
        """Return the `documents` that all objectives train on, given their `summaries`.

        Both are host batches. Draw random numbers only from torch's generator, which is seeded
        for each step.
        """
        return documents

    def prepare_targets(
        self, documents: TextBatch, summaries: TextBatch
    ) -> Mapping[str, PreparedArray]:
        """As `prepare_batch` on `documents`, for arrays that also depend on their `summaries`."""
        return {}

    def signals(self, documents: Encoded) -> Mapping[str, Signal]:
        """Return the signals named in `provides` for `documents`, for scorers and selectors."""
        return {}

    def compute_match_logits(self, documents: TextBatch) -> Tensor:
        """Return [texts]: the log-odds that each of `documents` matches its candidate summary.

        The candidates were the summaries of `prepare_targets`. It requires `matches_texts`.
        """
        raise NotImplementedError
