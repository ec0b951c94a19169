"""A streaming Parquet reader."""

from collections.abc import Iterator
from typing import BinaryIO

from aes_core.errors import InputError
from aes_core.text.source import Row


def read_parquet(file: BinaryIO, name: str) -> Iterator[Row]:
    """Yield the rows of `file`, located by `name`. Invalid content raises `InputError`."""
    from pyarrow import ArrowException, parquet

    try:
        batches = parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False).iter_batches(256)
        rows = (row for batch in batches for row in batch.to_pylist())
        for number, row in enumerate(rows, start=1):
            yield Row(f"{name} row {number}", row)
    except ArrowException as error:
        raise InputError(f"{name} is not a valid Parquet file: {error}") from None
