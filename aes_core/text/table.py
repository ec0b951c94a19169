"""Tokenized texts as three flat arrays, in memory or memory-mapped, and the model's vocabulary."""

import json
from array import array
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from io import BytesIO
from itertools import count, repeat
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike, NDArray

from aes_core.arrays import Integers
from aes_core.text.sentences import Sentence, Text, split_sentences
from aes_core.text.tokens import split_words, tokenize_word

_DTYPE_BY_ARRAY = {"tokens": np.int32, "sentence_bounds": np.int64, "text_bounds": np.int64}
_MAX_CACHED_WORDS = 500_000
_LEXICON_FILE = "lexicon.json"


@dataclass(frozen=True)
class Example:
    """One text of a batch, before tokenization.

    Attributes:
        text: The original string, or list of sentences.
        sentences: The sentences that the example covers, with their offsets in `text`.
        summary: The sentences of a document's reference summary; empty when summarizing.
        fields: The other fields of its corpus row, such as labels or a query.
    """

    text: Text
    sentences: Sequence[Sentence]
    summary: Sequence[Sentence] = ()
    fields: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def from_text(
        cls, text: Text, summary: Text = (), fields: Mapping[str, Any] | None = None
    ) -> "Example":
        """Return the example of all of `text`, with its `summary` and `fields`."""
        return cls(text, split_sentences(text), split_sentences(summary), fields or {})


class ExampleStore:
    """The `examples` behind a token table, and memoized results that are computed from them."""

    def __init__(self, examples: Sequence[Example] = ()) -> None:
        self._examples = examples
        self._results: dict[tuple[str, int], NDArray[Any]] = {}

    def get_example(self, index: int) -> Example:
        """Return the example of the table's row `index`."""
        return self._examples[index]

    def get_result(
        self, key: str, compute: Callable[[Example], ArrayLike], index: int
    ) -> NDArray[Any]:
        """Return `compute` of example `index`. It is called once per example and `key`."""
        if (key, index) not in self._results:
            self._results[key, index] = np.asarray(compute(self.get_example(index)))
        return self._results[key, index]


@dataclass(frozen=True)
class TokenTable:
    """Tokenized texts. Tokens index the table's own lexicon, so it serves every vocabulary.

    Attributes:
        lexicon: Each distinct token.
        tokens: The tokens of all texts, concatenated.
        sentence_bounds: Sentence i is `tokens[sentence_bounds[i] : sentence_bounds[i + 1]]`.
        text_bounds: Text i is the sentences from `text_bounds[i]` up to `text_bounds[i + 1]`.
        examples: The original of each text.
    """

    lexicon: list[str]
    tokens: NDArray[np.int32]
    sentence_bounds: Integers
    text_bounds: Integers
    examples: ExampleStore

    def __len__(self) -> int:
        return len(self.text_bounds) - 1

    @property
    def token_bounds(self) -> Integers:
        """Text i is `tokens[token_bounds[i] : token_bounds[i + 1]]`."""
        return self.sentence_bounds[self.text_bounds]

    @classmethod
    def from_examples(
        cls, examples: Sequence[Example], encoder: "WordEncoder | None" = None
    ) -> "TokenTable":
        """Tokenize `examples` in memory. Tables of one `encoder` share its growing lexicon."""
        encoder = WordEncoder() if encoder is None else encoder
        streams = {name: BytesIO() for name in _DTYPE_BY_ARRAY}
        writer = TableWriter(encoder, **streams)
        for example in examples:
            writer.add_text(example.sentences)
        arrays: dict[str, Any] = {
            name: np.frombuffer(streams[name].getvalue(), dtype)
            for name, dtype in _DTYPE_BY_ARRAY.items()
        }
        return cls(encoder.lexicon, examples=ExampleStore(examples), **arrays)

    @classmethod
    def from_texts(cls, texts: Iterable[Text]) -> "TokenTable":
        """Split and tokenize `texts` in memory."""
        return cls.from_examples([Example.from_text(text) for text in texts])

    @classmethod
    def from_directory(cls, directory: Path, examples: ExampleStore) -> "TokenTable":
        """Memory-map the table that `write_table` put in `directory`, with its `examples`."""
        arrays: dict[str, Any] = {
            name: np.asarray(np.memmap(directory / name, dtype, "r"))
            for name, dtype in _DTYPE_BY_ARRAY.items()
        }
        lexicon = json.loads((directory / _LEXICON_FILE).read_bytes())
        return cls(lexicon, examples=examples, **arrays)


class WordEncoder(dict[str, bytes]):
    """Maps a word to the lexicon indices of its tokens, as int32. A known word costs one lookup.

    Attributes:
        lexicon: Each distinct token so far.
    """

    def __init__(self) -> None:
        self.lexicon: list[str] = []
        self._index_by_token: dict[str, int] = {}

    def __missing__(self, word: str) -> bytes:
        if len(self) >= _MAX_CACHED_WORDS:
            self.clear()
        encoded = self[word] = array("i", map(self.add_token, tokenize_word(word))).tobytes()
        return encoded

    def add_token(self, token: str) -> int:
        """Return the lexicon index of `token`, which is appended if it is new."""
        index = self._index_by_token.setdefault(token, len(self.lexicon))
        if index == len(self.lexicon):
            self.lexicon.append(token)
        return index


class TableWriter:
    """Appends texts to the three streams of a table. Only `encoder` stays in memory."""

    def __init__(
        self,
        encoder: WordEncoder,
        tokens: BinaryIO,
        sentence_bounds: BinaryIO,
        text_bounds: BinaryIO,
    ) -> None:
        self._encoder = encoder
        self._streams = tokens, sentence_bounds, text_bounds
        self._token_count = self._sentence_count = 0
        for stream in (sentence_bounds, text_bounds):
            stream.write(array("q", [0]))

    def add_text(self, sentences: Iterable[Sentence]) -> None:
        """Append one text that consists of `sentences`."""
        tokens, sentence_ends = array("i"), array("q")
        encode_word = self._encoder.__getitem__
        for sentence in sentences:
            if encoded := b"".join(map(encode_word, split_words(sentence.text))):
                tokens.frombytes(encoded)
            else:
                tokens.append(self._encoder.add_token(sentence.text))
            sentence_ends.append(self._token_count + len(tokens))
        self._token_count += len(tokens)
        self._sentence_count += len(sentence_ends)
        additions = tokens, sentence_ends, array("q", [self._sentence_count])
        for stream, addition in zip(self._streams, additions, strict=True):
            stream.write(addition)


@contextmanager
def write_table(directory: Path) -> Iterator[TableWriter]:
    """Create `directory`, and yield a writer of a table in it."""
    directory.mkdir()
    encoder = WordEncoder()
    with ExitStack() as stack:
        files = (stack.enter_context((directory / name).open("wb")) for name in _DTYPE_BY_ARRAY)
        yield TableWriter(encoder, *files)
    (directory / _LEXICON_FILE).write_text(json.dumps(encoder.lexicon))


class Vocabulary:
    """The `tokens` that a model knows. `tokens[i]` has the id i + 1; every other token has 0."""

    def __init__(self, tokens: Sequence[str]) -> None:
        self.tokens = list(tokens)
        self._id_by_token = dict(zip(tokens, count(1)))

    def __len__(self) -> int:
        """The number of ids, including that of unknown tokens."""
        return len(self.tokens) + 1

    def ids(self, tokens: Iterable[str]) -> Integers:
        """Return the id of each of `tokens`."""
        return np.fromiter(map(self._id_by_token.get, tokens, repeat(0)), dtype=np.int64)

    def get_id(self, token: str) -> int:
        """Return the id of `token`."""
        return self._id_by_token.get(token, 0)
