"""Decompression, decoding and size limits for input files."""

import lzma
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from io import TextIOWrapper
from pathlib import Path
from typing import BinaryIO, TextIO

import chardet
from fsspec.compression import compr

from aes_core.console import log
from aes_core.errors import InputError
from aes_core.text.sentences import MAX_TEXT_LENGTH, make_text_length_error

MAX_NESTING_DEPTH = 100
"""For JSON, YAML and Markdown, whose parsers and consumers are recursive."""

MAX_ROW_LENGTH = 2 * MAX_TEXT_LENGTH
"""In characters, for line-based formats: a document of the maximum length and its other fields."""

MEGABYTE = 1_000_000
COMPRESSION_BY_SUFFIX = {".gz": "gzip", ".xz": "xz", ".bz2": "bz2"}
_DETECTION_BYTE_COUNT = 1 << 20
_BINARY_FORMAT_DESCRIPTIONS = {
    "pdf": "a PDF",
    "image/": "an image",
    r"word|rtf|\.docx?|\.odt": "a Word or similar file",
    r"sheet|\.xlsx?|\.ods": "a spreadsheet",
    "zip|tar": "an archive",
    "": "a binary file",
}


class NoTextError(InputError):
    """A valid file has no accessible text. In a directory, it is skipped with a warning."""


def get_format_suffix(path: Path) -> str:
    """Return the lowercase format suffix of `path`: ".jsonl" for train.JSONL.gz."""
    name = path.stem if path.suffix.lower() in COMPRESSION_BY_SUFFIX else path.name
    # Multi-News is published as train.src.cleaned.
    return Path(name.lower().removesuffix(".cleaned")).suffix


@contextmanager
def open_bytes(path: Path) -> Iterator[BinaryIO]:
    """Open `path`, decompressed according to its suffix. Read errors raise `InputError`."""
    try:
        with path.open("rb") as file:
            yield compr[COMPRESSION_BY_SUFFIX.get(path.suffix.lower())](file, mode="rb")
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise InputError(f"Cannot read {path}: {getattr(error, 'strerror', 0) or error}.") from None


def require_byte_count(file: BinaryIO, max_byte_count: int, name: str) -> None:
    """Rewind `file`. If it exceeds `max_byte_count`, raise an `InputError` that cites `name`."""
    # Seeking to the end instead would decompress all of a compressed file.
    file.seek(max_byte_count)
    if file.read(1):
        raise InputError(
            f"{name} is over the limit of {max_byte_count / MEGABYTE:,g} MB. Split it into parts."
        )
    file.seek(0)


@dataclass(frozen=True)
class DetectedEncoding:
    """The encoding `name` of a file. For binary content it is None, and `label` has the type."""

    name: str | None
    is_uncertain: bool
    label: str


def detect_encoding(file: BinaryIO) -> DetectedEncoding:
    """Return the detected or declared encoding of the next megabyte of `file`."""
    head = file.read(_DETECTION_BYTE_COUNT)
    detection = chardet.detect(head, max_bytes=_DETECTION_BYTE_COUNT, compat_names=False)
    # Only the head is examined, so ASCII is decoded with its superset.
    name = "utf-8" if detection["encoding"] == "ascii" else detection["encoding"]
    return DetectedEncoding(
        None if head.startswith(rb"{\rtf") else name,
        bool(head) and detection["confidence"] < chardet.MINIMUM_THRESHOLD,
        f"{detection['mime_type']} {head[:5]!r}",
    )


@contextmanager
def decode_stream(
    file: BinaryIO, name: str, encoding: DetectedEncoding | None = None
) -> Iterator[TextIO]:
    """Decode `file` from its start, with universal newlines. It stays open afterwards.

    Args:
        file: A seekable binary stream.
        name: The file name for messages.
        encoding: The result of `detect_encoding`, if it is known.

    Raises:
        InputError: The file is binary, or is invalid in the encoding of its first megabyte.
    """
    encoding = encoding or detect_encoding(file)
    if encoding.name is None:
        description = next(
            description
            for pattern, description in _BINARY_FORMAT_DESCRIPTIONS.items()
            if re.search(pattern, f"{encoding.label} {Path(name).suffix.lower()}")
        )
        raise InputError(f"{name} is {description}, not text. Export or unpack its text first.")
    if encoding.is_uncertain:
        log.warning(
            f"{name} is not UTF-8 and is decoded as {encoding.name}, with low confidence. "
            "If characters are wrong, save it as UTF-8."
        )
    file.seek(0)
    stream = TextIOWrapper(file, encoding.name)
    try:
        yield stream
    except UnicodeError as error:
        raise InputError(f"{name} has mixed encodings ({error}). Save it as UTF-8.") from None
    finally:
        if not file.closed:
            stream.detach()


@contextmanager
def open_text(path: Path) -> Iterator[TextIO]:
    """Open `path` as a seekable text stream; see `open_bytes` and `decode_stream`."""
    with open_bytes(path) as file, decode_stream(file, str(path)) as stream:
        yield stream


def read_stream(stream: TextIO, name: str) -> str:
    """Return all of `stream`. Past the document limit, raise an `InputError` that cites `name`."""
    if len(text := stream.read(MAX_TEXT_LENGTH + 1)) > MAX_TEXT_LENGTH:
        raise make_text_length_error(name)
    return text


def read_text(path: Path) -> str:
    """Return the decoded content of `path`, or raise `InputError`."""
    with open_text(path) as stream:
        return read_stream(stream, str(path))


def iter_lines(stream: TextIO, name: str) -> Iterator[str]:
    """Yield the lines of `stream`. Past `MAX_ROW_LENGTH`, raise an `InputError` citing `name`."""
    for line_number, line in enumerate(iter(lambda: stream.readline(MAX_ROW_LENGTH + 1), ""), 1):
        if len(line) > MAX_ROW_LENGTH:
            raise make_row_length_error(f"{name} line {line_number}", MAX_ROW_LENGTH)
        yield line


def make_row_length_error(location: str, limit: int) -> InputError:
    """Return the error for a row at `location` that is longer than `limit` characters."""
    return InputError(
        f"{location}: the row exceeds the limit of {limit:,} characters. Split it into rows."
    )


def make_depth_error(location: str) -> InputError:
    """Return the error for a structure at `location` that exceeds `MAX_NESTING_DEPTH`."""
    return InputError(
        f"{location}: nesting exceeds the limit of {MAX_NESTING_DEPTH} levels. Flatten it."
    )
