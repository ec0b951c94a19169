"""Documents and clusters, and their construction from the fields of corpus rows."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

from aes_core.data.formats.files import NoTextError
from aes_core.data.formats.row import (
    DEFAULT_FIELD_NAMES,
    DOCUMENT_SEPARATOR,
    find_field,
    format_field_option,
    normalize_field_name,
    split_documents,
)
from aes_core.data.settings import FieldSettings
from aes_core.text.sentences import Text, join_text, validate_text
from aes_core.text.source import Row, SourceLocation


class FieldLookup:
    """The field that has one role in a file.

    The first matching row fixes its name, so a later row without it is an error and is never
    read from another field.

    Args:
        role: A key of `DEFAULT_FIELD_NAMES`.
        name: The field name, which replaces the defaults.
    """

    def __init__(self, role: str, name: str | None = None) -> None:
        self.role = role
        self._names = (name,) if name else DEFAULT_FIELD_NAMES[role]

    def find_key(self, row: Row) -> str | None:
        """Return the field's key in `row`, or None if it is missing."""
        if key := find_field(row.fields, self._names):
            self._names = (key,)
        return key

    def get_text(self, row: Row) -> Text:
        """Return the field's text in `row`. A missing or invalid value raises `InputError`."""
        key = self._require_key(row)
        return _validate_text(row.fields[key], f'{row.location}: "{key}"')

    def get_texts(self, row: Row) -> list[Text]:
        """Return the field's texts in `row`. A missing or invalid value raises `InputError`."""
        key = self._require_key(row)
        values = value if isinstance(value := row.fields[key], list) else [value]
        return [_validate_text(value, f'{row.location}: each of "{key}"') for value in values]

    def _require_key(self, row: Row) -> str:
        if (key := self.find_key(row)) is None:
            raise NoTextError(
                f'{row.location}: no "{self._names[0]}" field (found: {", ".join(row.fields)}). '
                f"Add it, or set {format_field_option(self.role)}."
            )
        return key


def get_row_id(row: Row) -> str | int:
    """Return the id field of `row`, or its location if it has none."""
    key = find_field(row.fields, DEFAULT_FIELD_NAMES["id"])
    value = row.fields[key] if key else None
    return value if isinstance(value, int) else str(value or row.location)


def read_references(row: Row, references_field: FieldLookup, settings: FieldSettings) -> list[Text]:
    """Return the texts in `references_field` of `row`, or none if `settings` exclude that field."""
    # An explicit summary field is the only reference, unless a references field is explicit too.
    has_references = settings.references_field or (
        not settings.summary_field and references_field.find_key(row)
    )
    return references_field.get_texts(row) if has_references else []


def _validate_text(value: Any, location: str) -> Text:
    text: Text = "" if value is None else value
    validate_text(text, location)
    return text


@dataclass(frozen=True)
class Document:
    """One text to summarize.

    Attributes:
        id: The file path, or the row's id or location.
        text: A string or a list of sentences.
        fields: All fields of the row; empty for a plain file.
        query: The row's `query` field; None if it is missing or blank.
        locations: The pages or start times of `text`, in ascending order of offset.
    """

    id: str | int
    text: Text
    fields: Mapping[str, Any] = field(default_factory=dict, hash=False)
    query: str | None = None
    locations: Sequence[SourceLocation] = field(default=(), hash=False, repr=False)

    def get_location(self, offset: int) -> SourceLocation:
        """Return the location of the character at `offset`, such as a sentence's `start`.

        Its `page` and `start_time` are None if the format has no pages or times.
        """
        index = bisect_right(self.locations, offset, key=attrgetter("offset"))
        return self.locations[index - 1] if index else SourceLocation(0)


@dataclass(frozen=True)
class DocumentCluster:
    """A cluster of documents that are summarized together."""

    id: str | int
    documents: list[Document]
    references: Sequence[Text]
    query: str | None


def convert_rows(
    rows: Iterable[Row], settings: FieldSettings
) -> Iterator[Document | DocumentCluster]:
    """Yield a document or a cluster for each of one file's `rows`, with `settings` naming fields.

    Raises:
        InputError: A row's text is missing or invalid.
    """
    text_field, documents_field = FieldLookup("text", settings.text_field), FieldLookup("documents")
    has_separators = None
    for row in rows:
        key = text_field.find_key(row)
        if has_separators is None:
            has_separators = key == "document" and bool(
                DOCUMENT_SEPARATOR.search(str(row.fields[key]))
            )
        if has_separators:
            texts = split_documents(join_text(text_field.get_text(row), ""))
            yield _build_cluster(row, texts, settings)
        elif (
            key
            and normalize_field_name(key) in DEFAULT_FIELD_NAMES["documents"]
            and isinstance(row.fields[key], list)
        ):
            yield _build_cluster(row, text_field.get_texts(row), settings)
        elif not key and documents_field.find_key(row):
            yield _build_cluster(row, documents_field.get_texts(row), settings)
        else:
            yield Document(get_row_id(row), text_field.get_text(row), row.fields, _get_query(row))


def _get_query(row: Row) -> str | None:
    query_field = FieldLookup("query")
    query = query_field.get_text(row) if query_field.find_key(row) else ""
    return join_text(query, " ").strip() or None


def _build_cluster(row: Row, texts: Sequence[Text], settings: FieldSettings) -> DocumentCluster:
    cluster_id, query = get_row_id(row), _get_query(row)
    summary_field = FieldLookup("summary", settings.summary_field)
    references_field = FieldLookup("references", settings.references_field)
    references = read_references(row, references_field, settings)
    if not references and (settings.summary_field or summary_field.find_key(row)):
        references = [summary_field.get_text(row)]
    documents = [
        Document(f"{cluster_id}/{index}", text, row.fields, query)
        for index, text in enumerate(texts)
    ]
    return DocumentCluster(cluster_id, documents, references, query)
