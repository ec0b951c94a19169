"""Atomic file writes, content hashes and the on-disk cache."""

import hashlib
import json
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock
from platformdirs import user_cache_path


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, which replaces `path` if the block succeeds.

    Each writer gets its own temporary path, so concurrent writers never mix their content.
    """
    temporary_path = path.with_name(f".{path.name[:100]}.{uuid.uuid4().hex[:8]}.partial")
    try:
        yield temporary_path
        # Without fsync, a power loss after the rename could leave an empty file.
        for file_path in filter(Path.is_file, [temporary_path, *temporary_path.rglob("*")]):
            with file_path.open("r+b") as file:
                os.fsync(file.fileno())
        if temporary_path.is_dir():
            remove_path(path)
        temporary_path.replace(path)
    finally:
        remove_path(temporary_path)


def write_atomically(path: Path, content: bytes) -> None:
    """Write `content` to `path`, so that a crash leaves either the old file or the new one."""
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def write_json(path: Path, value: object) -> None:
    """Write `value` to `path` atomically, as indented JSON."""
    write_atomically(path, json.dumps(value, indent=2).encode() + b"\n")


def remove_partial_writes(directory: Path, name: str = "*") -> None:
    """Delete the temporary paths for `name` that killed writers left in `directory`.

    The caller must hold the lock that those writers held.
    """
    for path in directory.glob(f".{name}.*partial"):
        remove_path(path)


def remove_path(path: Path) -> None:
    """Delete the file or directory `path`, if it exists."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def list_files(directory: Path) -> list[Path]:
    """Return the non-hidden files under `directory`, recursively, sorted by path."""
    return sorted(
        path
        for path in directory.rglob("*")
        if path.is_file() and not any(part[0] == "." for part in path.relative_to(directory).parts)
    )


def hash_files(*paths: Path) -> str:
    """Return one SHA-256 hex digest of the contents of `paths`, in order."""
    combined = hashlib.sha256()
    for path in paths:
        with path.open("rb") as file:
            combined.update(hashlib.file_digest(file, "sha256").digest())
    return combined.hexdigest()


def get_cache_root() -> Path:
    """Return the cache directory: `AES_CACHE`, or else the platform's user cache."""
    return Path(os.environ.get("AES_CACHE") or user_cache_path("aes")).resolve()


def get_cache_lock(name: str) -> BaseFileLock:
    """Return the lock `name`, which all processes that use the same cache share."""
    return FileLock(get_cache_root() / "locks" / name)


def cached(kind: str, key: object, build: Callable[[Path], None]) -> Path:
    """Return the directory of a cache entry, and build the entry first if it is missing.

    Of several processes that request the same entry, one builds it and the others wait.

    Args:
        kind: The cache's subdirectory.
        key: Any JSON-serializable value that identifies the entry's content.
        build: Fills the empty directory that it is given.
    """
    name = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()[:24]
    directory = get_cache_root() / kind / name
    directory.parent.mkdir(parents=True, exist_ok=True)
    if directory.parent.stat().st_mode & 0o077:  # Entries hold corpus text.
        directory.parent.chmod(0o700)
    with get_cache_lock(f"{kind}-{name}"):
        if not directory.exists():
            remove_partial_writes(directory.parent, name)
            with replace_atomically(directory) as temporary_path:
                temporary_path.mkdir()
                build(temporary_path)
    return directory
