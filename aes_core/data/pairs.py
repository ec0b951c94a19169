"""A corpus file's (document, summary) pairs."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from aes_core.data.records import Document, FieldLookup, get_row_id, read_references
from aes_core.data.rows import read_rows
from aes_core.data.settings import FieldSettings
from aes_core.errors import InputError
from aes_core.text.sentences import Text, join_text
from aes_core.text.source import Row
from aes_core.text.table import Example

_ASCII_WHITESPACE = bytes(code for code in range(128) if chr(code).isspace())


@dataclass(frozen=True)
class Pair:
    """A document with its summaries."""

    document: Text
    summary: Text  # to train on
    references: list[Text]  # to score against; at least one
    id: str | int = field(default="", compare=False)
    subset: str | None = None  # NewsRoom's density_bin
    fields: dict[str, Any] = field(default_factory=dict, compare=False)  # the row's other fields
    corpus: str | None = None  # in a mixture, the name of its corpus

    @property
    def is_empty(self) -> bool:
        """Whether either side is blank, so that there is nothing to learn from it."""
        return not all(join_text(side, "").strip() for side in (self.document, self.summary))

    def to_document(self) -> Document:
        """Return the input of a summarizer. It has no query, so the summary is generic."""
        return Document(self.id, self.document, self.fields)

    def to_example(self) -> Example:
        """Return the sentences of both sides, with the row's other fields."""
        return Example.from_text(self.document, self.summary, self.fields)

    def compute_fingerprint(self, seed: int = 0) -> int:
        """Return a 63-bit hash of the normalized document, salted with `seed`."""
        digest = hashlib.sha256(f"{seed} ".encode() + normalize_document(self.document)).digest()
        return int.from_bytes(digest[:8]) >> 1


def normalize_document(document: Text) -> bytes:
    """Return `document` as UTF-8, in lower case and without whitespace."""
    text = join_text(document, "").lower()
    if text.isascii():  # The same result, several times as fast.
        return text.encode().translate(None, _ASCII_WHITESPACE)
    return "".join(text.split()).encode(errors="replace")


def read_pairs(path: Path, settings: FieldSettings) -> Iterator[Pair]:
    """Read a corpus file lazily.

    Args:
        path: The file.
        settings: The field names, where they are not the default ones.

    Yields:
        One pair per row. Its default id is the file's base name and the line number.

    Raises:
        InputError: A row is malformed, or its summary field is ambiguous.
    """
    text_field, density_field = FieldLookup("text", settings.text_field), FieldLookup("density")
    summary_field = FieldLookup("summary", settings.summary_field)
    references_field = FieldLookup("references", settings.references_field)
    for row in read_rows(path, settings.text_field):
        document = text_field.get_text(row)
        summary, references = _read_summaries(row, summary_field, references_field, settings)
        subset = row.fields[key] if (key := density_field.find_key(row)) else None
        pair_id = get_row_id(row)
        if pair_id == row.location:  # Reports print ids, and must not contain local directories.
            pair_id = row.location.replace(str(path), path.name, 1)
        text_keys = [
            lookup.find_key(row) for lookup in (text_field, summary_field, references_field)
        ]
        fields = {key: value for key, value in row.fields.items() if key not in text_keys}
        yield Pair(document, summary, references, pair_id, str(subset) if subset else None, fields)


def _read_summaries(
    row: Row, summary_field: FieldLookup, references_field: FieldLookup, settings: FieldSettings
) -> tuple[Text, list[Text]]:
    """Return the row's training summary and its references."""
    references = read_references(row, references_field, settings)
    summary_key = summary_field.find_key(row)
    if references and not summary_key and not settings.summary_field:
        return references[0], references
    summary = summary_field.get_text(row)
    is_unambiguous = isinstance(summary, str) or settings.summary_field or references
    if summary_key == "target" and not is_unambiguous:
        raise InputError(
            f'{row.location}: the list in "target" may be the sentences of one summary, or '
            "several summaries. Set data.summary_field=target or data.references_field=target."
        )
    if references and summary and summary not in references and not settings.references_field:
        references_key = references_field.find_key(row)
        raise InputError(
            f'{row.location}: "{references_key}" does not hold the summary, so it may be a '
            f"bibliography. Set data.summary_field={summary_key} to skip it, or "
            f"data.references_field={references_key} to score against it."
        )
    if summary_key == settings.references_field and references:
        summary = references[0]
    return summary, references or [summary]
