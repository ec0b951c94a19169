"""Building host batches from a token table."""

import threading
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from aes_core.arrays import Integers
from aes_core.interfaces.batch import TextBatch, TokenFunction, Window, apply_to_tokens
from aes_core.interfaces.ragged import Layout, Ragged
from aes_core.text.table import Example, TokenTable, Vocabulary, WordEncoder

_NOT_COMPUTED = np.iinfo(np.int64).min
# A stream of texts starts a new lexicon past this size, which bounds its memory.
_MAX_STREAM_TOKENS = 300_000


class LexiconColumns:
    """Values for each token of `lexicon`, which may grow. Each is computed when first needed."""

    def __init__(self, lexicon: list[str]) -> None:
        self._lexicon = lexicon
        self._spellings = np.empty(0, object)
        self._spelling_count = 0
        self._columns: dict[TokenFunction, Integers] = {}

    def get_spellings(self, entries: NDArray[np.int32]) -> NDArray[np.object_]:
        """Return the tokens at the lexicon indices `entries`."""
        size = len(self._lexicon)
        self._spellings = _grow_array(self._spellings, size, None)
        self._spellings[self._spelling_count : size] = self._lexicon[self._spelling_count : size]
        self._spelling_count = size
        return self._spellings[entries]

    def get_values(self, entries: NDArray[np.int32], function: TokenFunction) -> Integers:
        """Return `function` of the tokens at the lexicon indices `entries`."""
        column = self._columns.get(function, np.empty(0, np.int64))
        column = self._columns[function] = _grow_array(column, len(self._lexicon), _NOT_COMPUTED)
        values = column[entries]
        if len(missing := entries[values == _NOT_COMPUTED]):
            missing = np.array(list(set(missing.tolist())))
            column[missing] = apply_to_tokens(function, self.get_spellings(missing))
            values = column[entries]
        return values


def _grow_array(array: NDArray[Any], size: int, fill_value: object) -> NDArray[Any]:
    """Return `array` with at least `size` elements. Doubling keeps growth linear in time."""
    if len(array) >= size:
        return array
    return np.concatenate([array, np.full(max(size, len(array)), fill_value, array.dtype)])


class Batcher:
    """Builds host batches of `table`, with one model's `vocabulary`, `window` and `stem_token`.

    Batchers of tables that share a lexicon may share its `columns`.
    """

    def __init__(
        self,
        table: TokenTable,
        vocabulary: Vocabulary,
        window: Window,
        stem_token: TokenFunction,
        columns: LexiconColumns | None = None,
    ) -> None:
        self.table, self.vocabulary, self.stem_token = table, vocabulary, stem_token
        self._window = window
        self._columns = columns or LexiconColumns(table.lexicon)

    def build_batch(self, indices: ArrayLike) -> TextBatch:
        """Return the batch of the table's texts `indices`."""
        indices = np.asarray(indices, np.int64)
        token_indices, sentence_lengths, text_lengths = self._window.select_tokens(
            self.table, indices
        )
        entries = self.table.tokens[token_indices]
        ids = self._columns.get_values(entries, self.vocabulary.get_id)
        return TextBatch(
            Ragged(torch.from_numpy(ids), Layout(sentence_lengths)),
            Layout(text_lengths),
            self._columns.get_spellings(entries),
            np.zeros(len(sentence_lengths), bool),
            self.vocabulary,
            indices,
            self.table.examples,
            stem_token=self.stem_token,
        ).attach_token_lookup(partial(self._columns.get_values, entries))


class StreamTokenizer(threading.local):
    """Tokenizes a stream of inputs with one lexicon per thread, so that a word is analyzed once."""

    def __init__(self) -> None:
        self._start_lexicon()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return type(self), ()

    def tokenize_examples(self, examples: Sequence[Example]) -> tuple[TokenTable, LexiconColumns]:
        """Return the table of `examples`, and the columns of its lexicon."""
        if len(self._encoder.lexicon) > _MAX_STREAM_TOKENS:
            self._start_lexicon()
        return TokenTable.from_examples(examples, self._encoder), self._columns

    def _start_lexicon(self) -> None:
        self._encoder = WordEncoder()
        self._columns = LexiconColumns(self._encoder.lexicon)
