"""Excel workbooks as corpora. Each cell is read as the string that a CSV export would have."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import closing
from datetime import datetime, time
from itertools import islice
from typing import Any, BinaryIO

from aes_core.console import log
from aes_core.data.formats.delimited import HEADER_SEARCH_LINE_COUNT, parse_cell, validate_header
from aes_core.data.formats.files import MEGABYTE, NoTextError
from aes_core.data.formats.office import open_archive, require_expanded_size
from aes_core.data.formats.row import format_field_option, normalize_field_name
from aes_core.text.source import Row

MAX_EXPANDED_BYTE_COUNT = 500 * MEGABYTE
"""For all parts of a workbook together. Its table of strings is held in memory."""

_MAX_ROW_NUMBER = 1 << 20  # Excel's own limit


def read_excel(file: BinaryIO, name: str, text_fields: Sequence[str]) -> Iterator[Row]:
    """Yield the rows of the first visible sheet that has a document column.

    Args:
        file: The seekable content.
        name: The file name for row locations.
        text_fields: Normalized field names. The first row that contains one is the header.

    Raises:
        InputError: No sheet has a header, or the file is malformed, encrypted or too large.
    """
    from openpyxl import load_workbook

    with open_archive(file, name, ".xlsx") as archive:
        byte_count = sum(member.file_size for member in archive.infolist())
        require_expanded_size(byte_count, MAX_EXPANDED_BYTE_COUNT, name)
        # openpyxl warns about styles and extensions that it would not preserve on saving.
        with warnings.catch_warnings(action="ignore"):
            workbook = load_workbook(file, read_only=True, data_only=True, keep_links=False)
        with closing(workbook):
            tables = [
                (sheet, header_number)
                for sheet in workbook.worksheets
                if sheet.sheet_state == "visible"
                and (header_number := _find_header_number(sheet, text_fields))
            ]
            if not tables:
                raise NoTextError(
                    f'{name}: no sheet has a "{text_fields[0]}" column. '
                    f"Name the column with {format_field_option('text')}."
                )
            # Sheets may be different splits of a corpus, so they are never concatenated.
            if other_titles := [f'"{sheet.title}"' for sheet, _ in tables[1:]]:
                log.warning(
                    f'{name}: only the sheet "{tables[0][0].title}" is read. '
                    f"To read {', '.join(other_titles)}, save each as a separate file."
                )
            yield from _read_sheet(*tables[0], name)


def _iter_cells(sheet: Any) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the cells of each row of `sheet`."""
    sheet.reset_dimensions()  # Some programs declare a range that omits rows.
    rows = sheet.iter_rows(values_only=True)
    for number in range(1, _MAX_ROW_NUMBER + 1):
        with warnings.catch_warnings(action="ignore"):
            values = next(rows, None)
        if values is None:
            return
        yield number, list(map(_format_cell, values))


def _find_header_number(sheet: Any, text_fields: Sequence[str]) -> int | None:
    """Return the number of the header row, preferring a row with several columns to a title."""
    candidates = [
        (sum(map(bool, cells)) < 2, number)
        for number, cells in islice(_iter_cells(sheet), HEADER_SEARCH_LINE_COUNT)
        if any(normalize_field_name(cell) in text_fields for cell in cells)
    ]
    return min(candidates)[1] if candidates else None


def _read_sheet(sheet: Any, header_number: int, name: str) -> Iterator[Row]:
    rows = islice(_iter_cells(sheet), header_number - 1, None)
    _, header = next(rows)
    validate_header(header, f"{name} row {header_number}")
    for number, cells in rows:
        cells += [""] * (len(header) - len(cells))
        fields = {key: cell for key, cell in zip(header, cells, strict=False) if key.strip()}
        if any(map(str.strip, fields.values())) and cells != header:
            values = {key: parse_cell(cell) for key, cell in fields.items()}
            yield Row(f"{name} row {number}", values)


def _format_cell(value: object) -> str:
    match value:
        case None:
            return ""
        case str():
            # Excel escapes the carriage return of a Windows line break.
            return value.replace("_x000D_\n", "\n").replace("_x000D_", "\n").replace("\r\n", "\n")
        case float() if value.is_integer():
            return str(int(value))
        case datetime() if value.time() == time():
            return value.date().isoformat()
    return str(value)
