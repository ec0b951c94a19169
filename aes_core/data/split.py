"""A split of a corpus: its pairs, its name, and holding it out from the training files."""

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path, PurePath

import numpy as np

from aes_core import data, text
from aes_core.console import log, show_progress
from aes_core.data.duplicates import compute_signatures, group_near_duplicates
from aes_core.data.pairs import Pair, read_pairs
from aes_core.data.readers import get_reader_fingerprints
from aes_core.data.settings import DataSettings
from aes_core.errors import InputError
from aes_core.storage import cached, hash_files, list_files

# run.json stores each split's key, so this order is part of its format.
_KEY_SETTINGS = ("split_seed", "text_field", "summary_field", "references_field")


@cache
def get_tokenizer_fingerprint() -> list[str]:
    """Return a hash of the reading and tokenizing code, so that an upgrade invalidates caches.

    The packages are located through their imports, so moving one cannot silently exclude it.
    """
    paths = [path for package in (text, data) for path in list_files(Path(str(files(package))))]
    sources = [path for path in paths if path.suffix != ".pyc"]
    return [hash_files(*sources), version("nltk"), version("regex"), version("chardet")]


@dataclass(frozen=True)
class Split:
    """An iterable of pairs.

    Attributes:
        name: "train", "validation" or "test".
        files: The corpus files to read.
        settings: The recipe's `data` section.
        group_range: If several splits share `files`, the group ids that belong to this one.
        group_ids: The group id by fingerprint, for documents that have near-duplicates. Any other
            document's group id is its fingerprint.
    """

    name: str
    files: list[Path]
    settings: DataSettings
    group_range: range | None = None
    group_ids: Mapping[int, int] = field(default_factory=dict, repr=False)

    def __iter__(self) -> Iterator[Pair]:
        for path in self.files:
            yield from filter(self._includes_pair, read_pairs(path, self.settings))

    def _includes_pair(self, pair: Pair) -> bool:
        if self.group_range is None:
            return True
        fingerprint = pair.compute_fingerprint(self.settings.split_seed)
        return self.group_ids.get(fingerprint, fingerprint) in self.group_range

    @cached_property
    def key(self) -> str:
        """A content key: it changes whenever the pairs might, but not when the files move."""
        key_settings = {name: getattr(self.settings, name) for name in _KEY_SETTINGS}
        key = f"{hash_files(*self.files)} {key_settings} {self.group_range}"
        if self.group_ids:
            key += " " + hashlib.sha256(repr(sorted(self.group_ids.items())).encode()).hexdigest()
        return key

    @property
    def source(self) -> str:
        """A description of the files, for messages."""
        prefix = "part of " if self.group_range else ""
        suffix = f" and {len(self.files) - 1:,} more files" if self.files[1:] else ""
        return f"{prefix}{self.files[0]}{suffix}"

    def cache_result(self, kind: str, key: object, build: Callable[[Path], None]) -> Path:
        """As `cached` with `kind`, `key` and `build`, for an entry derived from these pairs."""
        fingerprints = [*get_tokenizer_fingerprint(), *get_reader_fingerprints(self.files)]
        return cached(kind, [self.key, key, fingerprints], build)

    def require_pair_count(self, pair_count: int, min_pair_count: int) -> None:
        """Raise `InputError` if the usable `pair_count` is below `min_pair_count`."""
        if pair_count < min_pair_count:
            raise InputError(
                f"data.{self.name}: {self.source} has too few usable pairs: "
                f"{pair_count}, and the minimum is {min_pair_count}."
            )


@dataclass(frozen=True)
class MixedSplit(Split):
    """The concatenation of `parts`: the same split of each corpus of a mixture, by corpus name."""

    parts: Mapping[str, Split] = field(default_factory=dict)

    def __iter__(self) -> Iterator[Pair]:
        for name, part in self.parts.items():
            yield from (replace(pair, corpus=name) for pair in part)

    @cached_property
    def key(self) -> str:
        keys = {name: part.key for name, part in self.parts.items()}
        return hashlib.sha256(repr(keys).encode()).hexdigest()

    @property
    def source(self) -> str:
        return f"the mixture of {', '.join(self.parts)}"


_HOLDOUT_FRACTION = 0.1
_MIN_HOLDOUT_SIZE, _MAX_HOLDOUT_SIZE = 2, 5_000


def hold_out_splits(train: Split, split_names: list[str]) -> dict[str, Split]:
    """Partition `train` by group of near-duplicates, independent of row order and file format.

    Args:
        train: The split to partition.
        split_names: The splits to hold out.

    Returns:
        The held-out splits and the remaining "train" split, by name.

    Raises:
        InputError: `train` has too few distinct documents.
    """
    seed = train.settings.split_seed

    def write_groups(directory: Path) -> None:
        records = compute_signatures(show_progress(train, "Splitting", "pairs"), seed)
        np.save(directory / "ids.npy", [records["fingerprint"], group_near_duplicates(records)])

    fingerprints, group_ids = np.load(train.cache_result("groups", None, write_groups) / "ids.npy")
    sorted_ids = np.unique(group_ids)
    train.require_pair_count(len(sorted_ids), _MIN_HOLDOUT_SIZE * (len(split_names) + 1))
    size = round(_HOLDOUT_FRACTION * len(sorted_ids))
    size = min(max(size, _MIN_HOLDOUT_SIZE), _MAX_HOLDOUT_SIZE)
    bounds = [0, *sorted_ids[size::size][: len(split_names)].tolist(), 1 << 63]
    log.warning(
        f"{train.source} has no {' or '.join(split_names)} file beside it, so {size:,} of its "
        f"{len(sorted_ids):,} documents are held out for {'each' if split_names[1:] else 'it'}, "
        f"with their near-duplicates (data.split_seed={seed})."
    )
    is_grouped = fingerprints != group_ids
    groups = dict(
        zip(fingerprints[is_grouped].tolist(), group_ids[is_grouped].tolist(), strict=True)
    )
    return {
        name: replace(
            train, name=name, group_range=range(*bounds[index : index + 2]), group_ids=groups
        )
        for index, name in enumerate([*split_names, "train"])
    }


# Matches test, test.jsonl, test-00000-of-00001.parquet and xsum_test.csv, but not test_cases.csv.
# A .story file is one document, so its name never denotes a split.
_SPLIT_NAME_PATTERN = re.compile(
    r"(?:.*[-._])??(?:(?P<train>train(?:ing)?)|(?P<validation>validation|valid|val|dev)"
    r"|(?P<test>test))(?:[-_]?\d.*|\..*)?(?<!\.story)",
    re.IGNORECASE,
)


def infer_split_name(relative_path: PurePath) -> str | None:
    """Return the split that the innermost matching component of `relative_path` names, if any."""
    for component in reversed(relative_path.parts):
        if match := _SPLIT_NAME_PATTERN.fullmatch(component):
            return match.lastgroup
    return None
