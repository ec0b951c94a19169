"""The description of a corpus that a tracked run records."""

import hashlib
import os
from pathlib import Path

from aes_core.data.corpus import Corpus
from aes_core.data.settings import is_on_hub
from aes_core.data.split import MixedSplit, Split
from aes_core.tracking.tracker import DatasetMetadata

_CONTEXT_BY_SPLIT = {"train": "training", "validation": "validation", "test": "testing"}


def describe_datasets(corpus: Corpus) -> list[DatasetMetadata]:
    """Return one data set per split of `corpus`. Its digest depends on content, not location."""
    return [
        DatasetMetadata(
            name=_get_dataset_name(split),
            digest=hashlib.sha256(split.key.encode()).hexdigest()[:8],
            source=split.source,
            context=_CONTEXT_BY_SPLIT[split.name],
        )
        for split in corpus.splits
    ]


def _get_dataset_name(split: Split) -> str:
    if isinstance(split, MixedSplit):
        return f"{split.name} of {', '.join(split.parts)}"
    if uri := next(filter(is_on_hub, [split.settings.train_pattern, split.settings.root]), None):
        return f"{split.name} of {uri}"
    path = Path(os.path.commonpath([file.absolute() for file in split.files]))
    name = f"{path.parent.name}/{path.name}"
    return f"{split.name} of {name}" if split.group_range or path.is_dir() else name
