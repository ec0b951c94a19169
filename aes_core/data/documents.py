"""The inputs of `aes summarize`: files, directories, corpora and standard input."""

from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from pathlib import Path

from aes_core.console import log
from aes_core.data.formats.files import NoTextError, get_format_suffix
from aes_core.data.formats.input_file import STANDARD_INPUT, open_input
from aes_core.data.readers import find_reader, list_suffixes
from aes_core.data.records import Document, DocumentCluster, convert_rows
from aes_core.data.rows import exclude_target_files, list_input_files
from aes_core.data.settings import FieldSettings
from aes_core.errors import InputError
from aes_core.text.sentences import validate_text
from aes_core.text.source import ExtractedText


def read_documents(
    *paths: str | PathLike[str], text_field: str | None = None
) -> Iterator[Document]:
    """Return the documents that `aes summarize` reads from `paths`, lazily and in order.

    Args:
        *paths: Files in any format that has a reader, directories, or "-" for standard input.
        text_field: The document field of corpus rows, if it is unusual.

    Raises:
        InputError: A path is invalid or does not exist. During iteration: a file is malformed or
            too large, or a row holds several documents.
    """
    if invalid := [path for path in paths if not isinstance(path, str | PathLike)]:
        raise InputError(f"Pass each path as its own argument, not {invalid[0]!r:.40}.")
    entries = read_entries(list(map(Path, paths)), FieldSettings(text_field=text_field))
    return map(_require_document, entries)


def _require_document(entry: Document | DocumentCluster) -> Document:
    if isinstance(entry, DocumentCluster):
        raise InputError(f"The row {entry.id} holds several documents. Add --together.")
    return entry


def find_files(paths: Sequence[Path]) -> list[Path]:
    """Return `paths`, each directory replaced by its files that have a reader.

    Raises:
        InputError: A path does not exist, or a directory has no such file.
    """
    files = []
    for path in paths:
        if path == STANDARD_INPUT or (path.exists() and not path.is_dir()):
            files.append(path)
        elif not path.exists():
            raise InputError(f"{path} does not exist.")
        else:
            candidates = exclude_target_files(list_input_files(path))
            suffixes = set(list_suffixes())
            if skipped := [file for file in candidates if get_format_suffix(file) not in suffixes]:
                listing = ", ".join(sorted(set(map(get_format_suffix, skipped))))
                log.warning(
                    f"{path}: skipped {len(skipped):,} files that are not text ({listing})."
                )
            if len(skipped) == len(candidates):
                raise InputError(f"{path} holds no text file.")
            files += [file for file in candidates if get_format_suffix(file) in suffixes]
    return exclude_target_files(files)


def read_entries(
    paths: Sequence[Path], fields: FieldSettings
) -> Iterator[Document | DocumentCluster]:
    """Return the documents or clusters of `paths`, with a warning for each file that has none.

    Args:
        paths: Files, directories, pipes or `STANDARD_INPUT`.
        fields: The field names of corpus rows.

    Raises:
        InputError: An input is missing, unreadable, malformed or too large. A file without
            accessible text, such as a scan or a table without a text field, is skipped if it was
            found in a directory.
    """
    return _iter_entries(find_files(paths), paths, fields)


def _iter_entries(
    files: Iterable[Path], paths: Sequence[Path], fields: FieldSettings
) -> Iterator[Document | DocumentCluster]:
    has_entries, skipped_count = False, 0
    for path in files:
        entries = _read_file(path, fields)
        try:
            first_entry = next(entries, None)
        except NoTextError as error:
            if path in paths:
                raise
            log.warning(f"Skipped: {error}")
            skipped_count += 1
            continue
        if first_entry is None:
            log.warning(f"{path} has no rows, so there is nothing to summarize in it.")
            continue
        has_entries = True
        yield first_entry
        yield from entries
    if skipped_count and not has_entries:
        raise InputError(f"No file in {', '.join(map(str, paths))} has accessible text.")


def _read_file(path: Path, fields: FieldSettings) -> Iterator[Document | DocumentCluster]:
    with open_input(path, fields.text_field) as file:
        content = find_reader(file).read(file)
        if isinstance(content, ExtractedText):
            validate_text(content.text, file.name)
            yield Document(str(path), content.text, locations=content.locations)
        else:
            yield from convert_rows(content, fields)
