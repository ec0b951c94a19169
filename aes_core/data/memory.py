"""Pairs that a caller holds in memory, stored in the cache so that they are read like a file."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from shutil import move
from tempfile import TemporaryDirectory
from typing import Any

from aes_core.errors import InputError
from aes_core.storage import cached, hash_files


def store_pairs(pairs: Any, split_name: str) -> Path:
    """Return a cached corpus file with the rows of `pairs`.

    Args:
        pairs: An iterable of (document, summary) tuples or of mappings, such as a Hugging Face
            `Dataset`; or a pandas or Polars `DataFrame`.
        split_name: The split, which names the file.

    Raises:
        InputError: `pairs` or one of its rows has another type.
    """
    file_name = f"{split_name}.jsonl"
    with TemporaryDirectory() as temporary_directory:
        path = Path(temporary_directory, file_name)
        with path.open("w") as file:
            for row in _iter_rows(pairs, split_name):
                file.write(json.dumps(row, default=_convert_value) + "\n")

        def move_file(directory: Path) -> None:
            move(path, directory)

        return cached("pairs", [file_name, hash_files(path)], move_file) / file_name


def _iter_rows(pairs: Any, split_name: str) -> Iterator[dict[str, Any]]:
    if hasattr(pairs, "iter_rows"):
        pairs = pairs.iter_rows(named=True)
    elif hasattr(pairs, "itertuples"):  # a pandas DataFrame, but not a Series
        pairs = pairs.astype(object).where(pairs.notna(), None).to_dict("records")
    if isinstance(pairs, str | Path | Mapping) or not isinstance(pairs, Iterable):
        raise InputError(
            f"{split_name} must be an iterable of pairs, a DataFrame or a Dataset, not a "
            f"{type(pairs).__name__}. For a file, set data.{split_name}."
        )
    for index, row in enumerate(pairs):
        if isinstance(row, Mapping):
            yield dict(row)
        elif isinstance(row, tuple | list) and len(row) == 2:
            yield {"text": row[0], "summary": row[1]}
        else:
            raise InputError(
                f"{split_name}[{index}] must be a (document, summary) tuple or a mapping, "
                f"not {row!r:.40}."
            )


def _convert_value(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
