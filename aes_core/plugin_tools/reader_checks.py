"""The conformance checks of readers. Each docstring is shown as the usual fix for a failure."""

import gzip
from collections.abc import Callable
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from aes_core.data.formats.input_file import open_input
from aes_core.data.records import convert_rows
from aes_core.data.settings import FieldSettings
from aes_core.errors import InputError, PluginError
from aes_core.interfaces.readers import Reader
from aes_core.text.source import ExtractedText, Row


def check_sample(reader: Reader) -> None:
    """A DocumentReader returns an ExtractedText, with locations in ascending order of offset. A
    CorpusReader yields Row objects, each with a "text" or "documents" field.
    """
    content = _read_sample(reader)
    if isinstance(content, ExtractedText):
        if not isinstance(content.text, str) or not content.text.strip():
            raise PluginError(f"The text of `sample` is {content.text!r:.40}.")
        offsets = [0, *(location.offset for location in content.locations), len(content.text)]
        if any(offset > next_offset for offset, next_offset in pairwise(offsets)):
            raise PluginError(f"The offsets {offsets[1:-1]} are unordered or outside the text.")
        return
    try:
        entries = list(convert_rows(content, FieldSettings()))
    except InputError as error:
        raise PluginError(str(error)) from None
    if not entries:
        raise PluginError("It yields no row for `sample`.")


def check_determinism(reader: Reader) -> None:
    """Keep no state between calls of `read`."""
    if _read_sample(reader) != _read_sample(reader):
        raise PluginError("A second call returns different content.")


def check_compressed_input(reader: Reader) -> None:
    """Read with file.get_stream, file.open_text or file.read_text. `file.path` may be compressed,
    or standard input.
    """
    if _read_sample(reader) != _read_sample(reader, is_compressed=True):
        raise PluginError("A gzip file returns different content.")


def check_malformed_input(reader: Reader) -> None:
    """Catch the parser's exceptions, and raise an InputError that cites file.name."""
    truncated_sample = reader.sample[: len(reader.sample) // 2]
    for content in (b"", bytes(range(256)), b"Unrelated text.\n", truncated_sample):
        with suppress(InputError):
            _read_content(reader, content)


def _read_sample(reader: Reader, is_compressed: bool = False) -> ExtractedText | list[Row]:
    try:
        return _read_content(reader, reader.sample, is_compressed)
    except InputError as error:
        raise PluginError(f"It rejects `sample`: {error}") from None


def _read_content(
    reader: Reader, content: bytes, is_compressed: bool = False
) -> ExtractedText | list[Row]:
    """Read a temporary file with `content`. Rows lose their locations, which contain its path."""
    with TemporaryDirectory() as directory:
        path = Path(directory, f"sample{reader.suffixes[0]}{'.gz' if is_compressed else ''}")
        path.write_bytes(gzip.compress(content) if is_compressed else content)
        with open_input(path) as file:
            result = reader.read(file)
            if isinstance(result, ExtractedText) == reader.is_corpus:
                raise PluginError(f"`read` returns a {type(result).__name__}.")
            if isinstance(result, ExtractedText):
                return result
            rows = list(result)
    if not all(isinstance(row, Row) for row in rows):
        raise PluginError("`read` yields an object that is not a Row.")
    return [Row("sample", row.fields) for row in rows]


SAMPLE_CHECKS: dict[str, Callable[[Reader], None]] = {
    "sample": check_sample,
    "repeatable": check_determinism,
    "compressed input": check_compressed_input,
}
"""The checks that need `Reader.sample`. The later ones need the first to pass."""
