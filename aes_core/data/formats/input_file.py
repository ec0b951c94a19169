"""The `InputFile` that readers receive, for a file, a pipe or standard input."""

import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, TextIO

from aes_core.data.formats.files import (
    DetectedEncoding,
    decode_stream,
    detect_encoding,
    open_bytes,
    read_stream,
    require_byte_count,
)
from aes_core.data.formats.row import get_text_field_names

STANDARD_INPUT = Path("-")

_HEAD_LENGTH = 1000
_MAX_BYTES_PER_CHARACTER = 4


@dataclass
class SeekableInput:
    """An implementation of `aes_core.plugin.InputFile`, which documents its members."""

    path: Path
    text_fields: Sequence[str]
    _stream: BinaryIO

    @property
    def name(self) -> str:
        return "standard input" if self.path == STANDARD_INPUT else str(self.path)

    @cached_property
    def _encoding(self) -> DetectedEncoding:
        return detect_encoding(self.get_stream())

    @cached_property
    def head(self) -> str:
        encoding = self._encoding.name or "latin-1"
        content = self.get_stream().read(_MAX_BYTES_PER_CHARACTER * _HEAD_LENGTH)
        return content.decode(encoding, "replace")[:_HEAD_LENGTH]

    def get_stream(self, max_byte_count: int | None = None, /) -> BinaryIO:
        if max_byte_count is not None:
            require_byte_count(self._stream, max_byte_count, self.name)
        self._stream.seek(0)
        return self._stream

    def open_text(self) -> AbstractContextManager[TextIO]:
        return decode_stream(self._stream, self.name, self._encoding)

    def read_text(self) -> str:
        with self.open_text() as stream:
            return read_stream(stream, self.name)


@contextmanager
def open_input(path: Path, text_field: str | None = None) -> Iterator[SeekableInput]:
    """Open `path`, whose rows have their document in `text_field` or in a default field.

    Raises:
        InputError: `path` is unreadable.
    """
    text_fields = get_text_field_names(text_field)
    with nullcontext(sys.stdin.buffer) if path == STANDARD_INPUT else open_bytes(path) as stream:
        if path != STANDARD_INPUT and path.is_file():
            yield SeekableInput(path, text_fields, stream)
            return
        with TemporaryFile() as copy:
            shutil.copyfileobj(stream, copy)
            yield SeekableInput(path, text_fields, copy)
