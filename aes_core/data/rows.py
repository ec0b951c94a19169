"""Discovery of corpus files, and reading their rows."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import cast

from aes_core.data.formats.files import get_format_suffix
from aes_core.data.formats.input_file import open_input
from aes_core.data.formats.parallel import find_target_file
from aes_core.data.readers import find_corpus_reader, list_corpus_suffixes
from aes_core.errors import InputError
from aes_core.storage import list_files
from aes_core.text.source import Row


def read_rows(path: Path, text_field: str | None) -> Iterator[Row]:
    """Yield the rows of a corpus file.

    Args:
        path: A file with the suffix of a corpus reader, optionally compressed.
        text_field: The name of the document field, or None for the defaults.

    Raises:
        InputError: The format is unsupported, or the file is unreadable or malformed.
    """
    if (reader := find_corpus_reader(path)) is None:
        raise InputError(
            f"{path} has no corpus suffix: {', '.join(list_corpus_suffixes())}, each also with "
            ".gz, .xz or .bz2. Unpack an archive, save a spreadsheet as CSV, or rename the file."
        )
    with open_input(path, text_field) as file:
        yield from cast(Iterable[Row], reader.read(file))


def list_input_files(directory: Path) -> list[Path]:
    """Return the files under `directory`, without hidden files and Microsoft Office lock files."""
    return [path for path in list_files(directory) if not path.name.startswith("~$")]


def exclude_target_files(paths: Sequence[Path]) -> list[Path]:
    """Return `paths` without the .tgt files that are read with a .src file among them."""
    target_paths = {find_target_file(path) for path in paths if get_format_suffix(path) == ".src"}
    return [path for path in paths if path not in target_paths]


def list_corpus_files(paths: Iterable[Path]) -> list[Path]:
    """Return `paths` without duplicates, each directory replaced by its corpus files."""
    files: list[Path] = []
    suffixes = list_corpus_suffixes()
    for path in paths:
        if path.is_dir():
            files += [
                file for file in list_input_files(path) if get_format_suffix(file) in suffixes
            ]
        else:
            files.append(path)
    return exclude_target_files(list(dict.fromkeys(files)))
