"""Selection of the installed reader for a file."""

import inspect
import marshal
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from aes_core.data.formats.files import get_format_suffix
from aes_core.errors import InputError
from aes_core.storage import hash_files

if TYPE_CHECKING:
    from aes_core.interfaces.readers import InputFile, Reader


def list_readers() -> list["Reader"]:
    """Return an instance of each installed reader."""
    # Plugins import torch, which importing this package must not.
    from aes_core.interfaces.readers import Reader
    from aes_core.interfaces.registry import get_registry

    catalog = get_registry().components["reader"]
    classes = (entry.value.component for entries in catalog.entries.values() for entry in entries)
    return [cls(cls.Config(), 0) for cls in classes if issubclass(cls, Reader)]


def list_suffixes() -> list[str]:
    """Return the suffixes of all installed readers."""
    return list(dict.fromkeys(suffix for reader in list_readers() for suffix in reader.suffixes))


def list_corpus_suffixes() -> list[str]:
    """Return the suffixes of the installed corpus readers."""
    suffixes = (
        suffix for reader in list_readers() if reader.is_corpus for suffix in reader.suffixes
    )
    return list(dict.fromkeys(suffixes))


def find_corpus_reader(path: Path) -> "Reader | None":
    """Return the corpus reader for the suffix of `path`, or None if there is none."""
    suffix = get_format_suffix(path)
    readers = [
        reader for reader in list_readers() if reader.is_corpus and suffix in reader.suffixes
    ]
    return _select_by_priority(readers, str(path)) if readers else None


def find_reader(file: "InputFile") -> "Reader":
    """Return the reader for the suffix of `file`, or else for its content, or else the default.

    Raises:
        InputError: Several readers of the same priority match.
    """
    readers, suffix = list_readers(), get_format_suffix(file.path)
    candidates = (
        [reader for reader in readers if suffix in reader.suffixes and not reader.is_default]
        or [reader for reader in readers if reader.matches_content(file)]
        or [reader for reader in readers if reader.is_default]
    )
    return _select_by_priority(candidates, file.name)


def _select_by_priority(readers: Sequence["Reader"], file_name: str) -> "Reader":
    max_priority = max(reader.priority for reader in readers)
    selected = [reader for reader in readers if reader.priority == max_priority]
    if len(selected) > 1:
        names = " and ".join(f'"{reader.name}"' for reader in selected)
        raise InputError(
            f"{file_name}: the readers {names} all match it with priority {max_priority}. "
            "Uninstall one, or raise the `priority` of one."
        )
    return selected[0]


def get_reader_fingerprints(paths: Iterable[Path]) -> list[str]:
    """Return a hash of the code of each corpus reader of `paths`, for use in a cache key."""
    path_by_suffix = {get_format_suffix(path): path for path in paths}
    fingerprints = []
    for reader in filter(None, map(find_corpus_reader, path_by_suffix.values())):
        code = inspect.unwrap(reader.read).__code__
        # A class from a notebook has no source file.
        if Path(code.co_filename).is_file():
            fingerprints.append(hash_files(Path(code.co_filename)))
        else:
            fingerprints.append(marshal.dumps(code).hex())
    return fingerprints
