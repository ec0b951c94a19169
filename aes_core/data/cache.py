"""Token tables, examples and samples of a split, computed once and cached on disk."""

import heapq
import json
import random
import re
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from aes_core.console import show_progress
from aes_core.data.pairs import Pair
from aes_core.data.split import MixedSplit, Split
from aes_core.storage import hash_files, list_files
from aes_core.text.sentences import split_sentences
from aes_core.text.table import Example, ExampleStore, TokenTable, write_table

_COUNT_CHUNK_SIZE = 1 << 20
# Three or more digits, unless they are a year or a small round number.
_IDENTIFIER = re.compile(r"(?!(?:(?:1[5-9]|20)\d\ds?|\d\d?0{1,3})$)(?:\D*\d){3}")


class TokenizedPairs:
    """The usable pairs of `split` as two memory-mapped token tables. It is a `TrainingText`.

    Attributes:
        document_table: Row i is the document of pair i.
        summary_table: Row i is the summary of pair i.
        empty_count: The number of pairs that were skipped for a blank side.
        key: A hash of the tokens.
        corpus_sizes: [corpora]: the number of pairs of each corpus of a mixture, in table order.
        corpus_probabilities: [corpora]: the probability of sampling a pair from each.
    """

    def __init__(self, split: Split) -> None:
        directory = split.cache_result("tokens", None, partial(_write_tables, split))
        metadata = json.loads((directory / "metadata.json").read_bytes())
        self.empty_count: int = metadata["empty_count"]
        self.key: str = metadata["key"]
        self.corpus_sizes = np.array(metadata["corpus_sizes"])
        weights = [entry.weight for entry in split.settings.mixture]
        if any(weight is not None for weight in weights):
            masses = np.array([1.0 if weight is None else weight for weight in weights])
        else:
            masses = self.corpus_sizes
        self.corpus_probabilities = masses / masses.sum()
        self.document_table, self.summary_table = (
            TokenTable.from_directory(directory / side, _CachedExampleStore(split, side))
            for side in ("documents", "summaries")
        )

    def __len__(self) -> int:
        return len(self.document_table)

    def count_longer_summaries(self) -> int:
        """Count the pairs whose summary has more tokens than their document."""
        summary_lengths = np.diff(self.summary_table.token_bounds)
        return int(np.sum(summary_lengths > np.diff(self.document_table.token_bounds)))

    def counts(self) -> dict[str, int]:
        """Return each token's frequency in the documents, in descending order.

        Identifiers such as phone numbers are omitted, so that no vocabulary stores them. In a
        mixture, each corpus counts by its sampling probability, however long its documents are.
        """
        table, lexicon = self.document_table, self.document_table.lexicon
        weighted_counts = np.zeros(len(lexicon))
        bounds = table.token_bounds[[0, *self.corpus_sizes.cumsum()]]
        for probability, tokens in zip(
            self.corpus_probabilities, np.split(table.tokens, bounds[1:-1]), strict=True
        ):
            weight = probability * len(table.tokens) / len(tokens)
            for chunk in np.array_split(tokens, len(tokens) // _COUNT_CHUNK_SIZE + 1):
                weighted_counts += weight * np.bincount(chunk, minlength=len(lexicon))
        counts = np.ceil(weighted_counts).astype(np.int64)
        # Ties are sorted alphabetically, since corpus order would reveal phrases.
        ranked = sorted(zip((-counts).tolist(), lexicon, strict=True))
        return {token: -count for count, token in ranked if count and not _IDENTIFIER.match(token)}

    def count_documents(self) -> dict[str, int]:
        """Return the number of documents that contain each token."""
        table = self.document_table
        counts = np.zeros(len(table.lexicon), np.int64)
        for start, end in pairwise(table.token_bounds.tolist()):
            counts[table.tokens[start:end]] += 1  # A repeated index is incremented once.
        return dict(zip(table.lexicon, counts.tolist(), strict=True))

    def documents(self) -> Iterator[list[str]]:
        """Yield each document's tokens."""
        table = self.document_table
        for start, end in pairwise(table.token_bounds.tolist()):
            yield [table.lexicon[token] for token in table.tokens[start:end].tolist()]


def _write_tables(split: Split, directory: Path) -> None:
    usable_counts: Counter[str | None] = Counter()
    empty_count = 0
    with (
        write_table(directory / "documents") as documents,
        write_table(directory / "summaries") as summaries,
    ):
        for pair in show_progress(split, "Tokenizing", "pairs"):
            if pair.is_empty:
                empty_count += 1
            else:
                documents.add_text(split_sentences(pair.document))
                summaries.add_text(split_sentences(pair.summary))
                usable_counts[pair.corpus] += 1
    for name, part in split.parts.items() if isinstance(split, MixedSplit) else [(None, split)]:
        part.require_pair_count(usable_counts[name], 1)
    metadata = {
        "empty_count": empty_count,
        "key": hash_files(*list_files(directory)),
        "corpus_sizes": list(usable_counts.values()),
    }
    (directory / "metadata.json").write_text(json.dumps(metadata))


class _RecordFile:
    """A cached sequence of byte strings with random access. `build_records` runs on a miss."""

    def __init__(self, split: Split, key: object, build_records: Callable[[], Iterable[bytes]]):
        def write_records(directory: Path) -> None:
            bounds = array("q", [0])
            with (directory / "records").open("wb") as file:
                for record in build_records():
                    bounds.append(bounds[-1] + file.write(record))
            np.save(directory / "bounds.npy", bounds)

        directory = split.cache_result("examples", key, write_records)
        self._records = np.memmap(directory / "records", np.uint8, "r")
        self._bounds = np.load(directory / "bounds.npy")

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def read_record(self, index: int) -> bytes:
        return bytes(self._records[self._bounds[index] : self._bounds[index + 1]].data)


class _CachedExampleStore(ExampleStore):
    """One `side` of the usable pairs of `split`. Nothing is cached until a component reads it."""

    def __init__(self, split: Split, side: str) -> None:
        super().__init__()
        self._split, self._side = split, side
        self._result_files: dict[str, _RecordFile] = {}

    @cached_property
    def _pair_file(self) -> _RecordFile:
        pairs = (pair for pair in self._split if not pair.is_empty)
        return _RecordFile(self._split, None, lambda: (_dump_json(vars(pair)) for pair in pairs))

    def get_example(self, index: int) -> Example:
        pair = Pair(**json.loads(self._pair_file.read_record(index)))
        return pair.to_example() if self._side == "documents" else Example.from_text(pair.summary)

    def get_result(
        self, key: str, compute: Callable[[Example], ArrayLike], index: int
    ) -> NDArray[Any]:
        def compute_records() -> Iterator[bytes]:
            for row in show_progress(range(len(self._pair_file)), f"Computing {key}", "pairs"):
                result = np.asarray(compute(self.get_example(row)))
                yield _dump_json([result.tolist(), result.dtype.str])

        if key not in self._result_files:
            self._result_files[key] = _RecordFile(self._split, [self._side, key], compute_records)
        values, dtype = json.loads(self._result_files[key].read_record(index))
        return np.array(values, dtype)


def _dump_json(value: object) -> bytes:
    # A Parquet field may have a type that JSON lacks, such as a date.
    return json.dumps(value, default=str).encode()


@dataclass(frozen=True)
class SplitSample:
    """A split's pair counts, and a random sample of its usable pairs."""

    pair_count: int
    empty_count: int  # the number of pairs with a blank side
    pairs: list[Pair]  # independent of the training seed, so that runs are comparable


def sample_split(split: Split, size: int) -> SplitSample:
    """Count the pairs of `split` and sample at most `size` of them, or read the cached result.

    The corpora of a mixture get equal parts of `size`.
    """
    if isinstance(split, MixedSplit):
        part_size = max(1, size // len(split.parts))
        samples = {name: sample_split(part, part_size) for name, part in split.parts.items()}
        return SplitSample(
            sum(sample.pair_count for sample in samples.values()),
            sum(sample.empty_count for sample in samples.values()),
            [replace(pair, corpus=name) for name in samples for pair in samples[name].pairs],
        )

    def write_sample(directory: Path) -> None:
        is_empty, rng = bytearray(), random.Random(0)

        def iter_usable_pairs() -> Iterator[Pair]:
            for pair in split:
                is_empty.append(pair.is_empty)
                if not is_empty[-1]:
                    yield pair

        pairs = heapq.nsmallest(size, iter_usable_pairs(), key=lambda _: rng.random())
        sample = SplitSample(len(is_empty), sum(is_empty), pairs)
        (directory / "sample.json").write_bytes(_dump_json(asdict(sample)))

    file_names = [path.name for path in split.files]  # Default pair ids contain them.
    directory = split.cache_result("samples", [file_names, size], write_sample)
    stored = json.loads((directory / "sample.json").read_bytes())
    return SplitSample(**stored | {"pairs": [Pair(**pair) for pair in stored["pairs"]]})
