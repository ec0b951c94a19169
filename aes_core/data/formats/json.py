"""JSON objects, one per line or in an array, read incrementally."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, TextIO

from aes_core.data.formats.files import MAX_NESTING_DEPTH, make_depth_error, make_row_length_error
from aes_core.data.formats.row import find_field
from aes_core.errors import InputError
from aes_core.text.sentences import MAX_TEXT_LENGTH
from aes_core.text.source import Row

_CHUNK_LENGTH = 1 << 20
# An escaped character takes six characters, and a row has fields other than its document.
_MAX_JSON_ROW_LENGTH = 8 * MAX_TEXT_LENGTH
# Concatenated files may contain a byte order mark between rows.
_ROW_SEPARATOR = re.compile(r"[\s,\[\]\ufeff]*")


def read_json(stream: TextIO, name: str, text_fields: Sequence[str]) -> Iterator[Row]:
    """Yield the rows of a JSON or JSON Lines file.

    Args:
        stream: The content.
        name: The file name for row locations.
        text_fields: Normalized field names. An object with none of them may wrap its rows, as in
            `{"version": 1, "data": [...]}`.

    Raises:
        InputError: A row is malformed, too long, too deeply nested or not an object.
    """
    for location, value in _iter_values(stream, name):
        if not isinstance(value, dict):
            raise InputError(f"{location}: each row must be a JSON object, not {value!r:.40}.")
        rows = None if "data" not in value or find_field(value, text_fields) else value["data"]
        if isinstance(rows, list) and rows and all(isinstance(row, dict) for row in rows):
            yield from (Row(f"{name} row {number}", row) for number, row in enumerate(rows, 1))
        else:
            yield Row(location, value)


def _iter_values(stream: TextIO, name: str) -> Iterator[tuple[str, Any]]:
    decode = json.JSONDecoder().raw_decode
    buffer, start, line_number, open_array_count = "", 0, 1, 0
    while True:
        separator = _ROW_SEPARATOR.match(buffer, start)[0]  # type: ignore[index]
        start += len(separator)
        line_number += separator.count("\n")
        location = f"{name} line {line_number}"
        open_array_count += separator.count("[") - separator.count("]")
        if open_array_count > MAX_NESTING_DEPTH:
            raise make_depth_error(location)
        try:
            value, end = decode(buffer, start)
        except json.JSONDecodeError as error:
            row_length = len(buffer) - start
            if row_length > _MAX_JSON_ROW_LENGTH:
                raise make_row_length_error(location, _MAX_JSON_ROW_LENGTH) from None
            read_length = min(max(_CHUNK_LENGTH, row_length), _MAX_JSON_ROW_LENGTH + 1 - row_length)
            # With no newline after the error, the buffer may end inside the row.
            if buffer.find("\n", error.pos) < 0 and (chunk := stream.read(read_length)):
                buffer, start = buffer[start:] + chunk, 0
                continue
            if row_length:
                context = buffer[max(start, error.pos - 30) : error.pos + 10]
                raise InputError(
                    f"{location}: this row is not JSON ({error.msg}: {context!r})."
                ) from None
            if open_array_count:
                raise InputError(f"{location}: the file ends inside its array.") from None
            return
        except RecursionError:
            raise make_depth_error(location) from None
        except ValueError:
            raise InputError(f"{location}: an integer has too many digits. Quote it.") from None
        _validate_depth(value, location)
        yield location, value
        line_number += buffer.count("\n", start, end)
        start = end


def _validate_depth(value: Any, location: str) -> None:
    level = [value]
    for _ in range(MAX_NESTING_DEPTH + 1):
        containers = [node for node in level if isinstance(node, dict | list)]
        if not containers:
            return
        level = [
            child
            for container in containers
            for child in (container.values() if isinstance(container, dict) else container)
        ]
    raise make_depth_error(location)
