"""The base classes of the components that read input files.

    file -> DocumentReader -> one text        file -> CorpusReader -> rows

A file's suffix or content selects its reader, so no recipe names one.
"""

import re
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import BinaryIO, ClassVar, Protocol, TextIO

from aes_core.errors import PluginError
from aes_core.interfaces.components import Component
from aes_core.text.source import ExtractedText, Row


class InputFile(Protocol):
    """A file or standard input, decompressed. Each method starts at its first byte."""

    @property
    def path(self) -> Path:
        """The path as the user gave it, which is "-" for standard input."""

    @property
    def name(self) -> str:
        """The name for messages and row locations."""

    @property
    def text_fields(self) -> Sequence[str]:
        """The names that a row's document field may have, in lowercase."""

    @property
    def head(self) -> str:
        """The first 1,000 characters. Binary content is decoded as Latin-1."""

    def get_stream(self, max_byte_count: int | None = None, /) -> BinaryIO:
        """Return the seekable content. If it exceeds `max_byte_count`, raise `InputError`."""

    def open_text(self) -> AbstractContextManager[TextIO]:
        """Open the content in its detected encoding. Binary content raises `InputError`."""

    def read_text(self) -> str:
        """Return the decoded content. Past the limit for one document, raise `InputError`."""


class Reader(Component):
    """Reads one file format. Inherit from `DocumentReader` or from `CorpusReader`.

    Attributes:
        suffixes: Those of its files, in lowercase and with the period, such as (".rst",).
        priority: Among the readers of a file, the one with the highest priority is used.
        is_default: Whether it reads the files that no other reader does. For its own suffixes,
            a reader whose `matches_content` is true takes precedence.
        is_corpus: Whether it is a `CorpusReader`.
        sample: The content of a small valid file, for the conformance checks.
    """

    suffixes: ClassVar[tuple[str, ...]] = ()
    priority: ClassVar[int] = 0
    is_default: ClassVar[bool] = False
    is_corpus: ClassVar[bool] = False
    sample: ClassVar[bytes] = b""

    def matches_content(self, file: InputFile) -> bool:
        """Return whether `file`, whose suffix does not identify a format, has this format."""
        return False

    @abstractmethod
    def read(self, file: InputFile) -> ExtractedText | Iterable[Row]:
        """Return the content of `file`. If it is malformed, raise `InputError`."""


class DocumentReader(Reader):
    """Reads a format that has one document per file."""

    @abstractmethod
    def read(self, file: InputFile) -> ExtractedText:
        """Return the prose of `file`. If it is malformed, raise `InputError`."""


class CorpusReader(Reader):
    """Reads a format that has one document per row, for summarizing, training and evaluation."""

    is_corpus = True

    @abstractmethod
    def read(self, file: InputFile) -> Iterable[Row]:
        """Yield the rows of `file`. If it is malformed, raise `InputError`."""


def validate_reader_class(reader: type[Reader]) -> None:
    """Raise `PluginError` if the class `reader` could not be selected or constructed."""
    if not issubclass(reader, DocumentReader | CorpusReader):
        raise PluginError(f"{reader.__name__} must inherit from DocumentReader or CorpusReader.")
    if isinstance(reader.suffixes, str) or not reader.suffixes:
        raise PluginError(f'{reader.__name__}.suffixes must be a tuple such as (".rst",).')
    for suffix in reader.suffixes:
        if not re.fullmatch(r"(\.[a-z0-9_+-]+)?", suffix):
            raise PluginError(
                f"{reader.__name__}.suffixes: {suffix!r} must be lowercase, with one period first."
            )
    if any(field.is_required() for field in reader.Config.model_fields.values()):
        raise PluginError(f"{reader.__name__}.Config: each option of a reader needs a default.")
