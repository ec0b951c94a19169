"""Batches of tokenized texts, with access to their original examples.

A batch is built on the host. `Trainable.prepare_batch` derives NumPy arrays from it there, and
the model then copies the token ids and those arrays to its device in one transfer.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from operator import itemgetter
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from pydantic import Field
from torch import Tensor

from aes_core.arrays import Integers, Mask, concatenate_ranges
from aes_core.interfaces.ragged import Layout, Ragged
from aes_core.settings import Settings
from aes_core.text.sentences import Sentence
from aes_core.text.stems import get_stem_id
from aes_core.text.table import Example, ExampleStore, TokenTable, Vocabulary
from aes_core.text.tokens import find_token_offsets, tokenize_sentence

if TYPE_CHECKING:
    from aes_core.interfaces.components import Trainable

TokenFunction = Callable[[str], int]


@dataclass(frozen=True)
class PreparedArray:
    """An array that a component computes on the host and reads as a tensor in `forward`.

    For a CUDA graph, each axis is padded to a static size. Padding rows are 0, so an array of ones
    is a mask. In an array of indices they point to a padding row of the indexed axis.

    Attributes:
        values: [rows, ...]. The other dimensions must be the same in every batch.
        axis: What the rows are: "token", "sentence", "document", or a name of the component's own.
        indexed_axis: If `values` are row indices, the axis that they refer to.
        normalizer: For loss weights from `prepare_targets`, the sum over the batch that they were
            divided by, such as its sentence count. Data-parallel training then divides by the sum
            over all workers instead. Set it in every batch or in none.
    """

    values: NDArray[Any]
    axis: str
    indexed_axis: str | None = None
    normalizer: float | None = None


class Window(Settings):
    """How much of a text the model reads at once."""

    sentences: int = Field(80, ge=1, description="Maximum sentences per text.")
    words: int = Field(64, ge=1, description="Maximum tokens per sentence.")
    truncate: bool = Field(
        False,
        description="Summarize from a document's first window only, as the papers' code does.",
    )

    def select_tokens(
        self, table: TokenTable, indices: Integers
    ) -> tuple[Integers, Integers, Integers]:
        """Truncate the texts `indices` of `table` to the window.

        Returns:
            Indices into `table.tokens`, the tokens per sentence and the sentences per text.
        """
        sentences, text_lengths = _truncate_segments(table.text_bounds, indices, self.sentences)
        tokens, sentence_lengths = _truncate_segments(table.sentence_bounds, sentences, self.words)
        return tokens, sentence_lengths, text_lengths

    def compute_truncated_fraction(self, table: TokenTable) -> float:
        """Return the fraction of the tokens of `table` that lie outside the window."""
        sentences, _ = _truncate_segments(table.text_bounds, np.arange(len(table)), self.sentences)
        lengths = np.diff(table.sentence_bounds)[sentences]
        return 1 - int(lengths.clip(max=self.words).sum()) / len(table.tokens)


def _truncate_segments(bounds: Integers, rows: Integers, limit: int) -> tuple[Integers, Integers]:
    """Return the indices of the first `limit` elements of each of `rows`, and their counts."""
    starts = bounds[rows]
    lengths = np.minimum(bounds[rows + 1] - starts, limit)
    return concatenate_ranges(starts, lengths), lengths


@dataclass(frozen=True, eq=False)
class TextBatch:
    """Documents, or summaries, as the model reads them. NumPy arrays are on the host.

    Attributes:
        tokens: Vocabulary ids [words], grouped by sentence.
        sentences: The number of sentences in each text.
        spellings: [words]: the tokens as strings, including unknown ones.
        inserted: [sentences]: true for those that an objective inserted.
        vocabulary: The model's vocabulary.
        indices: [texts]: the index of each text in its corpus split or group of inputs.
        example_store: Where `examples` come from.
        inserted_texts: [sentences]: the string of each inserted sentence; None if there is none.
        stem_token: The model's function from a token to its stem id.
    """

    tokens: Ragged
    sentences: Layout
    spellings: NDArray[np.object_]
    inserted: Mask
    vocabulary: Vocabulary
    indices: Integers = field(default_factory=lambda: np.empty(0, np.int64))
    example_store: ExampleStore = field(default_factory=ExampleStore)
    inserted_texts: NDArray[np.object_] | None = None
    stem_token: TokenFunction = get_stem_id
    # Derived values. `dataclasses.replace` resets them.
    token_lookup: Callable[[TokenFunction], Integers] | None = field(
        default=None, init=False, repr=False
    )
    memo: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def stems(self) -> Integers:
        """[words]: each token's stem id, the same in every batch; 0 for punctuation."""
        return self.map_tokens(self.stem_token)

    def map_tokens(self, function: TokenFunction) -> Integers:
        """Return [words]: the pure `function` of each token, computed once per distinct token."""
        return self.compute_once(_map_tokens, function)

    @cached_property
    def sentence_of_word(self) -> Integers:
        """[words]: the index of each token's sentence in the batch."""
        return self.tokens.layout.spread(np.arange(self.sentences.elements))

    @cached_property
    def text_of_word(self) -> Integers:
        """[words]: the index of each token's text in the batch."""
        return self.tokens.layout.spread(self.sentences.spread(np.arange(len(self.sentences))))

    @cached_property
    def examples(self) -> list[Example]:
        """[texts]: each original text, with its sentences, summary and fields."""
        return list(map(self.example_store.get_example, self.indices.tolist()))

    @cached_property
    def original_sentences(self) -> list[Sentence]:
        """[sentences]: each with its cased text and offsets. An inserted one has the index -1."""
        sentences: list[Sentence] = []
        for example, length in zip(self.examples, self.sentences.lengths, strict=True):
            originals = iter(example.sentences)
            for _ in range(length):
                text = None if self.inserted_texts is None else self.inserted_texts[len(sentences)]
                sentences.append(next(originals) if text is None else Sentence(-1, text, 0, 0))
        return sentences

    @cached_property
    def token_offsets(self) -> Integers:
        """[words, 2]: the start and end of each token in the text of its original sentence."""
        lengths = self.tokens.layout.lengths.tolist()
        offsets = [
            span
            for sentence, length in zip(self.original_sentences, lengths, strict=True)
            for span in find_token_offsets(sentence.text)[:length]
        ]
        return np.array(offsets, np.int64)

    def get_arrays(self, component: "Trainable") -> Mapping[str, Tensor]:
        """Return the arrays that `component` prepared for this batch, as tensors on its device."""
        if component not in self.memo:  # An objective may build a batch of its own in `forward`.
            arrays = component.prepare_batch(self)
            self.memo[component] = {name: self.tensor(arrays[name].values) for name in arrays}
        tensors: Mapping[str, Tensor] = self.memo[component]
        return tensors

    def compute_once[T](self, function: Callable[..., T], *arguments: Hashable) -> T:
        """Return `function(self, *arguments)`, memoized so that components can share it."""
        if (function, arguments) not in self.memo:
            self.memo[function, arguments] = function(self, *arguments)
        result: T = self.memo[function, arguments]
        return result

    def compute_per_example(
        self, key: str, compute: Callable[[Example], ArrayLike]
    ) -> list[NDArray[Any]]:
        """Return an expensive result for each example. For a training split it is cached on disk.

        Args:
            key: Identifies `compute` and its options. Change it when their results change.
            compute: Returns a one-dimensional numeric array for an example.
        """
        return [self.example_store.get_result(key, compute, i) for i in self.indices.tolist()]

    def tensor(self, array: ArrayLike) -> Tensor:
        """Return `array` on the batch's device."""
        return self.sentences.tensor(array)

    def spelled(self) -> list[list[list[str]]]:
        """Return the tokens of each sentence of each text."""
        spellings, layout = self.spellings.tolist(), self.tokens.layout
        bounds = zip(layout.starts.tolist(), layout.lengths.tolist(), strict=True)
        sentences = (spellings[start : start + length] for start, length in bounds)
        return [list(islice(sentences, count)) for count in self.sentences.lengths]

    def inserting(self, additions: Sequence[tuple[int, int, str]]) -> "TextBatch":
        """Return a batch with more sentences.

        Args:
            additions: For each new sentence: the index of its text in the batch, the number of that
                text's sentences before it, and its string.
        """
        if not additions:
            return self
        text_indices, positions, strings = zip(*sorted(additions, key=itemgetter(0)), strict=True)
        tokenized = list(map(tokenize_sentence, strings))
        new_spellings = np.array([token for tokens in tokenized for token in tokens], object)
        # The new sentences are appended first, and then everything is reordered.
        ids = torch.cat([self.tokens.values, self.tensor(self.vocabulary.ids(new_spellings))])
        appended = Layout([*self.tokens.layout.lengths, *map(len, tokenized)])
        old_count = self.sentences.elements
        sentence_order = np.insert(
            np.arange(old_count),
            self.sentences.starts[list(text_indices)] + positions,
            np.arange(old_count, len(appended)),
        )
        lengths = appended.lengths[sentence_order]
        token_order = concatenate_ranges(appended.starts[sentence_order], lengths)
        added_counts = np.bincount(text_indices, minlength=len(self.sentences))
        old_texts = np.full(old_count, None) if self.inserted_texts is None else self.inserted_texts
        batch = replace(
            self,
            tokens=Ragged(ids[self.tensor(token_order)], Layout(lengths, self.sentences.device)),
            sentences=Layout(self.sentences.lengths + added_counts, self.sentences.device),
            spellings=np.concatenate([self.spellings, new_spellings])[token_order],
            inserted=np.pad(self.inserted, (0, len(strings)), constant_values=True)[sentence_order],
            inserted_texts=np.concatenate([old_texts, np.array(strings, object)])[sentence_order],
        )
        return batch.attach_token_lookup(
            lambda function: np.concatenate(
                [self.map_tokens(function), apply_to_tokens(function, new_spellings)]
            )[token_order]
        )

    def attach_token_lookup(self, lookup: Callable[[TokenFunction], Integers]) -> Self:
        """Make `lookup` the fast path of `map_tokens`, and return this batch."""
        object.__setattr__(self, "token_lookup", lookup)
        return self


def _map_tokens(batch: TextBatch, function: TokenFunction) -> Integers:
    lookup = batch.token_lookup
    return lookup(function) if lookup else apply_to_tokens(function, batch.spellings)


def apply_to_tokens(function: TokenFunction, tokens: NDArray[np.object_]) -> Integers:
    """Return `function` of each of `tokens`."""
    return np.fromiter(map(function, tokens), np.int64, len(tokens))


@dataclass(frozen=True)
class Words(Ragged):
    """Word vectors grouped by sentence, with their `batch` for an encoder that reads the text."""

    batch: TextBatch


@dataclass(frozen=True)
class SentenceVectors(Ragged):
    """Sentence vectors grouped by text, with their `batch`."""

    batch: TextBatch
