"""The ZIP container of Word and Excel files, and its size limits."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO
from zipfile import BadZipFile, ZipFile

from aes_core.data.formats.files import MEGABYTE, NoTextError, require_byte_count
from aes_core.errors import InputError

MAX_ARCHIVE_BYTE_COUNT = 200 * MEGABYTE

# The container of the formats before Office 2007, and of encrypted files.
_COMPOUND_FILE_SIGNATURE = b"\xd0\xcf\x11\xe0"
# XML parsers raise SyntaxError, and zipfile raises RuntimeError for an encrypted member.
_PARSING_ERRORS = (
    BadZipFile,
    EOFError,
    LookupError,
    OSError,
    RuntimeError,
    SyntaxError,
    TypeError,
    ValueError,
    zlib.error,
)


def has_member(file: BinaryIO, prefix: str) -> bool:
    """Return whether `file` is a ZIP archive with a member whose name starts with `prefix`."""
    try:
        require_byte_count(file, MAX_ARCHIVE_BYTE_COUNT, "")
        return any(name.startswith(prefix) for name in ZipFile(file).namelist())
    except _PARSING_ERRORS:
        return False


@contextmanager
def open_archive(file: BinaryIO, name: str, suffix: str) -> Iterator[ZipFile]:
    """Open an Office file. Parsing errors inside the block are raised as `InputError`.

    Args:
        file: The seekable content.
        name: The file name for messages.
        suffix: The expected format for messages, such as ".docx".
    """
    require_byte_count(file, MAX_ARCHIVE_BYTE_COUNT, name)
    if file.read(len(_COMPOUND_FILE_SIGNATURE)) == _COMPOUND_FILE_SIGNATURE:
        raise NoTextError(
            f"{name} is encrypted, or has a format from before Office 2007. "
            f"Save it as {suffix}, without a password."
        )
    try:
        with ZipFile(file) as archive:
            yield archive
    except InputError:
        raise
    except _PARSING_ERRORS as error:
        raise InputError(f"{name} is not a valid {suffix} file ({error}). Save it again.") from None


def require_expanded_size(byte_count: int, max_byte_count: int, name: str) -> None:
    """Raise `InputError` if the `byte_count` that the archive `name` declares is over the limit.

    The declared size is binding: zipfile returns no more than that many bytes of a member.
    """
    if byte_count > max_byte_count:
        raise InputError(
            f"{name} expands past the limit of {max_byte_count // MEGABYTE:,} MB. "
            "Split it into parts."
        )
