"""The base classes of the components that turn signals into a summary.

    signals -> Scorer -> Selector (one document) or Combiner (many documents)

A `QueryScorer` adds each sentence's relevance to a query.

They have no weights, so each can be replaced on a trained model.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from aes_core.arrays import Floats, Integers
from aes_core.interfaces.components import Component, Signals
from aes_core.text.languages import Language
from aes_core.text.query import DEFAULT_MODEL_WEIGHT, Query
from aes_core.text.query_input import QueryInput
from aes_core.text.selection import Budget
from aes_core.text.sentences import Sentence
from aes_core.text.stems import get_stem_id
from aes_core.text.tokens import tokenize_sentence


class Scorer(Component):
    """Computes one score per sentence from signals: the papers' alpha."""

    @abstractmethod
    def score(self, signals: Signals) -> Tensor:
        """Return [sentences] for the batch of `signals`. Higher is better."""

    def score_words(self, signals: Signals, scores: Tensor) -> Tensor:
        """Return [words] from `signals`, for keywords. By default: the sentences' `scores`."""
        return scores[signals.batch.tokens.layout.owners]

    def get_attention_maps(self, signals: Signals) -> Tensor | None:
        """Return [sentences, layers, heads, longest] from `signals` for the HTML page, or None."""
        return None


class QueryScorer(Component):
    """Computes the relevance of sentences to a query. Load heavy resources on the first call.

    Attributes:
        model_weight: The weight of the model's min-max scaled score. Relevance has weight 1.
    """

    model_weight: ClassVar[float] = DEFAULT_MODEL_WEIGHT

    @abstractmethod
    def score(self, query: QueryInput) -> Sequence[float] | Floats:
        """Return a non-negative score for each of `query.sentences`. Higher is more relevant."""

    def find_matches(self, query: QueryInput, scores: Floats) -> Sequence[bool]:
        """Return whether each of `query.sentences` matches. By default: its score is positive.

        Without a budget, only matches are selected. A query without a match is ignored.
        """
        return [score > 0 for score in scores.tolist()]


@dataclass(frozen=True, slots=True)
class ScoredSentence(Sentence):
    score: float


class SignalRows(Mapping[int, Tensor]):
    """One signal of one document, by sentence index. It slices its tensor on access.

    Args:
        tensor: [words, ...] or [sentences, ...], on the CPU.
        rows_by_index: For each sentence's index, its row, or its slice of a word signal's rows.
    """

    def __init__(self, tensor: Tensor, rows_by_index: Mapping[int, int | slice]) -> None:
        self._tensor, self._rows_by_index = tensor, rows_by_index

    def __getitem__(self, index: int) -> Tensor:
        return self._tensor[self._rows_by_index[index]]

    def __iter__(self) -> Iterator[int]:
        return iter(self._rows_by_index)

    def __len__(self) -> int:
        return len(self._rows_by_index)

    def gather_rows(self, sentences: Iterable[Sentence]) -> tuple[NDArray[Any], Integers]:
        """Return the concatenated rows of one or more `sentences`, and the row count of each."""
        array = self._tensor.numpy()
        selections = (self._rows_by_index[sentence.index] for sentence in sentences)
        parts = [array[rows if isinstance(rows, slice) else [rows]] for rows in selections]
        return np.concatenate(parts), np.array(list(map(len, parts)))


@dataclass(frozen=True)
class Candidates:
    """The sentences of one document that a selector may select.

    Attributes:
        ranking: Best first. A repeated sentence appears once.
        total: The number of sentences in the document, including repeats.
        signals: Those in the selector's `needs`, by name and then by sentence index.
        query: The query, if there is one. The scores in `ranking` already include it.
        words_per_unit: With a `length_function`, `budget.words` and each sentence's `words` are
            in its unit. This factor converts them to approximate word counts.
    """

    ranking: Sequence[ScoredSentence]
    total: int
    signals: Mapping[str, SignalRows]
    query: Query | None = None
    words_per_unit: float = 1.0


class Selector(Component):
    """Selects the sentences of one document's summary."""

    @abstractmethod
    def select(self, candidates: Candidates, budget: Budget) -> Sequence[ScoredSentence]:
        """Return at least one of `candidates`, within `budget`, in any order."""


@dataclass(frozen=True, slots=True)
class SourcedSentence(ScoredSentence):
    document: int  # the index of its text in the input; `index` and offsets refer to that text


@dataclass(frozen=True)
class Reading:
    """The model's output for one sequence of sentences."""

    sentences: Sequence[SourcedSentence]  # in the given order, with their scores in this sequence
    signals: Mapping[str, Sequence[Tensor]]  # those in the combiner's `needs`, by sentence


@dataclass(frozen=True)
class Cluster:
    """The documents of a multi-document summary.

    Attributes:
        documents: The unscored sentences of each non-empty document.
        query: The query, which may be falsy.
        read: Scores any sequences of those sentences, each as one document.
        stem_token: The model's function from a token to its stem id.
        words_per_unit: As in `Candidates`.
    """

    documents: Sequence[Sequence[SourcedSentence]]
    query: Query
    read: Callable[[Sequence[Sequence[SourcedSentence]]], list[Reading]]
    stem_token: Callable[[str], int] = get_stem_id
    words_per_unit: float = 1.0

    @property
    def language(self) -> Language:
        """The language of the documents."""
        return self.query.language

    @property
    def stop_stem_ids(self) -> list[int]:
        """The model's stem ids of the language's stop words."""
        return sorted(set(map(self.stem_token, self.language.stop_words)))

    @property
    def query_stem_ids(self) -> list[int]:
        """The model's stem ids of the query's tokens that are not stop words."""
        tokens = set(tokenize_sentence(self.query.text)) - self.language.stop_words
        return sorted(set(map(self.stem_token, tokens)) - {0})

    @property
    def total(self) -> int:
        """The number of sentences in all documents."""
        return sum(map(len, self.documents))


class Combiner(Component):
    """Selects the sentences of one summary of many documents.

    Attributes:
        is_default: Whether a recipe that names no combiner may get this one. Among such
            combiners, it gets the one that needs the most signals of those that it provides.
    """

    is_default: ClassVar[bool] = False

    @abstractmethod
    def combine(self, cluster: Cluster, budget: Budget) -> Sequence[SourcedSentence]:
        """Return at least one sentence from `cluster.read`, within `budget`, in any order."""
