"""Line-aligned .src and .tgt files, as Multi-News is published."""

import re
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path
from typing import TextIO

from aes_core.data.formats.files import COMPRESSION_BY_SUFFIX, iter_lines, open_text
from aes_core.data.formats.row import DOCUMENT_SEPARATOR, split_documents
from aes_core.errors import InputError
from aes_core.text.source import Row

_SEPARATOR_SEARCH_LENGTH = 1 << 20


def find_target_file(source_path: Path) -> Path | None:
    """Return the .tgt file beside the .src file `source_path`, or None if there is none."""
    stem = re.sub(r"(?i)\.src(\.cleaned)?(\.\w+)?$", "", source_path.name)
    names = (f"{stem}.tgt{compression}" for compression in ("", *COMPRESSION_BY_SUFFIX))
    return next(filter(Path.is_file, map(source_path.with_name, names)), None)


def read_parallel(stream: TextIO, path: Path) -> Iterator[Row]:
    """Yield a row per line of a .src file, with the same line of its .tgt file as the summary.

    Args:
        stream: The seekable content. If it has document separators, each row is a cluster.
        path: The .src file. Without a .tgt file beside it, rows have no summary.

    Raises:
        InputError: The line counts differ, or a line is too long.
    """
    rows = _iter_source_rows(stream, str(path))
    if (target_path := find_target_file(path)) is None:
        yield from filter(_has_text, rows)
        return
    with open_text(target_path) as target_stream:
        for row, line in zip_longest(rows, iter_lines(target_stream, str(target_path))):
            summary = _unescape_line(line or "")
            if row is not None and line is not None:
                yield Row(row.location, row.fields | {"summary": summary})
            elif summary or (row is not None and _has_text(row)):
                raise InputError(
                    f"{path} and {target_path} have different line counts. "
                    "Each line of the .src file needs its summary on that line of the .tgt file."
                )


def _iter_source_rows(stream: TextIO, name: str) -> Iterator[Row]:
    has_clusters = DOCUMENT_SEPARATOR.search(stream.read(_SEPARATOR_SEARCH_LENGTH))
    stream.seek(0)
    for line_number, text in enumerate(map(_unescape_line, iter_lines(stream, name)), 1):
        fields = {"documents": split_documents(text)} if has_clusters else {"text": text}
        yield Row(f"{name} line {line_number}", fields)


def _has_text(row: Row) -> bool:
    return any(row.fields.values())


def _unescape_line(line: str) -> str:
    return line.replace("NEWLINE_CHAR", "\n").strip()
