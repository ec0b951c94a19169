"""CSV and TSV, plain or as spreadsheets and data frames write them."""

import ast
import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TextIO

from aes_core.data.formats.files import (
    MAX_ROW_LENGTH,
    NoTextError,
    get_format_suffix,
    iter_lines,
    make_row_length_error,
)
from aes_core.data.formats.row import format_field_option, normalize_field_name
from aes_core.errors import InputError
from aes_core.text.sentences import MAX_TEXT_LENGTH, Text
from aes_core.text.source import Row

_DELIMITERS = ",;\t|"
# A title, notes or Excel's "sep=;" may precede the header.
HEADER_SEARCH_LINE_COUNT = 20
_HEADER_SEARCH_LINE_LENGTH = 1 << 16
_STRING_LITERAL = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_LIST_LITERAL = re.compile(rf"\[(?:(?:{_STRING_LITERAL})[,\s]*+)++\]")


class _QuotingError(InputError):
    """The file is not valid under CSV quoting rules."""


@dataclass(frozen=True)
class _Record:
    location: str
    cells: list[str]
    lines: list[str]


def read_delimited(stream: TextIO, name: str, text_fields: Sequence[str]) -> Iterator[Row]:
    """Yield the rows of a CSV or TSV file.

    Args:
        stream: The seekable content.
        name: The file name for row locations.
        text_fields: Normalized field names. The first line that contains one is the header,
            and determines the delimiter.

    Raises:
        InputError: There is no header, or a row is malformed or too long.
    """
    csv.field_size_limit(max(MAX_TEXT_LENGTH, csv.field_size_limit()))
    first_lines = [
        line[:_HEADER_SEARCH_LINE_LENGTH]
        for line in islice(iter_lines(stream, name), HEADER_SEARCH_LINE_COUNT)
    ]
    if not "".join(first_lines).strip():
        return
    header_index, delimiter = _find_header(first_lines, name, text_fields)
    is_tsv = "\t" in first_lines[header_index] or get_format_suffix(Path(name)) == ".tsv"
    is_quoted = True
    if delimiter == "\t" and is_tsv:
        is_quoted = _is_quoted_tsv(_iter_records(stream, name, header_index, "\t", is_quoted=True))
    records = _iter_records(stream, name, header_index, delimiter, is_quoted=is_quoted)
    header = next(records)
    validate_header(header.cells, header.location)
    column_count = _count_used_cells(header.cells)
    for record in records:
        used_cell_count = _count_used_cells(record.cells)
        # Concatenated files repeat the header.
        if not used_cell_count or record.cells == header.cells:
            continue
        if len(record.cells) < column_count or used_cell_count > column_count:
            raise InputError(
                f"{record.location}: {len(record.cells)} cells under {column_count} headers. "
                f"A cell that contains {delimiter!r} or a line break must be quoted."
            )
        values = map(parse_cell, record.cells)
        yield Row(record.location, dict(zip(header.cells[:column_count], values, strict=False)))


def validate_header(cells: Sequence[str], location: str) -> None:
    """Raise an `InputError` that cites `location` if two of the header's `cells` are equal."""
    column_names = [normalize_field_name(cell) for cell in cells if cell.strip()]
    if len(set(column_names)) < len(column_names):
        raise InputError(f"{location}: two columns have the same name. Rename one.")


def _iter_records(
    stream: TextIO, name: str, header_index: int, delimiter: str, *, is_quoted: bool
) -> Iterator[_Record]:
    """Parse `stream` from its header line, bounding the length of multi-line records too."""
    line_number, record_length = header_index + 1, 0
    record_lines: list[str] = []

    def iter_tracked_lines() -> Iterator[str]:
        nonlocal record_length
        for line in islice(iter_lines(stream, name), header_index, None):
            record_lines.append(line)
            record_length += len(line)
            if record_length > MAX_ROW_LENGTH:
                raise make_row_length_error(f"{name} line {line_number}", MAX_ROW_LENGTH)
            yield line

    stream.seek(0)
    reader = csv.reader(
        iter_tracked_lines(),
        delimiter=delimiter,
        quoting=csv.QUOTE_MINIMAL if is_quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    try:
        for cells in reader:
            yield _Record(f"{name} line {line_number}", cells, record_lines)
            line_number += len(record_lines)
            record_lines, record_length = [], 0
    except csv.Error as error:
        raise _QuotingError(
            f"{name} line {line_number}: {error}. A cell that begins with a quote must end with "
            "one, and quotes inside it must be doubled."
        ) from None


def _is_quoted_tsv(records: Iterator[_Record]) -> bool:
    """Return whether a TSV file uses CSV quoting, given its `records` parsed as if it did.

    The first record with evidence decides: a quoting error, a doubled quote, or quotes that
    enclose a tab or a line break.
    """
    try:
        tab_count = next(records).lines[0].count("\t")
        for record in records:
            if len(record.lines) > 1 or any("\t" in cell for cell in record.cells):
                lines = filter(str.strip, record.lines)
                return not tab_count or any(line.count("\t") != tab_count for line in lines)
            if '""' in record.lines[0] and any(
                '"' in cell and '"' + cell.replace('"', '""') + '"' in record.lines[0]
                for cell in record.cells
            ):
                return True
    except _QuotingError:
        return False
    return True


def _find_header(lines: list[str], name: str, text_fields: Sequence[str]) -> tuple[int, str]:
    """Return the header's line index and delimiter, preferring lines with several columns."""
    candidates = [
        (len(cells) < 2, index, -len(cells), delimiter)
        for index, line in enumerate(lines)
        for delimiter in _DELIMITERS
        if (cells := _split_header(line, delimiter)) and any(cell in text_fields for cell in cells)
    ]
    if not candidates:
        raise NoTextError(
            f'{name}: no header has a "{text_fields[0]}" column (the file begins '
            f"{''.join(lines).strip()[:80]!r}). Name the column with {format_field_option('text')}."
        )
    _, index, _, delimiter = min(candidates)
    return index, delimiter


def _split_header(line: str, delimiter: str) -> list[str]:
    """Return the normalized cells of `line`. A delimiter inside quotes does not separate cells."""
    cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return list(map(normalize_field_name, cells))


def _count_used_cells(cells: list[str]) -> int:
    """Return the number of cells, excluding trailing blank ones."""
    return next((count for count in range(len(cells), 0, -1) if cells[count - 1].strip()), 0)


def parse_cell(cell: str) -> Text:
    """Parse a sentence list as pandas writes it: a list's repr, or an array's without commas."""
    if _LIST_LITERAL.fullmatch(cell):
        with suppress(SyntaxError, ValueError):
            return [ast.literal_eval(literal) for literal in re.findall(_STRING_LITERAL, cell)]
    return cell
