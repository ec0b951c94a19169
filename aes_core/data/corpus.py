"""Resolving a recipe's `data` section to three splits."""

import os
import re
from dataclasses import dataclass
from glob import glob
from pathlib import Path

from aes_core.console import log
from aes_core.data.formats.files import get_format_suffix
from aes_core.data.hub import HubLocation
from aes_core.data.readers import list_corpus_suffixes
from aes_core.data.rows import list_corpus_files
from aes_core.data.settings import DataSettings, is_on_hub
from aes_core.data.split import MixedSplit, Split, hold_out_splits, infer_split_name
from aes_core.errors import InputError

type FilesBySplit = dict[str, list[Path]]

_EVALUATION_SPLITS = ("validation", "test")
_SPLIT_NAMES = ("train", *_EVALUATION_SPLITS)
# A recipe's default for a split. Any other pattern that matches nothing is an error.
_CONVENTIONAL_PATTERN = re.compile(r"(train|validation|dev|test)[.*]")
_SIMILAR_PREFIXES = {"validation": ("val", "dev"), "test": ("test",)}
# What "test.*" may match in a project directory. Any other match that is not a corpus file, such
# as test.xls, is rejected by name and not skipped.
_IGNORED_SUFFIXES = (".py", ".ipynb", ".sh", ".log", ".md", ".yaml")


@dataclass(frozen=True)
class Corpus:
    """The training, validation and test splits of a run."""

    train: Split
    validation: Split
    test: Split

    @property
    def splits(self) -> tuple[Split, Split, Split]:
        return self.train, self.validation, self.test

    def get_split_keys(self) -> dict[str, str]:
        """Return `Split.key` by split name."""
        return {split.name: split.key for split in self.splits}

    def describe_sources(self) -> str:
        """Return one line per split that describes its files."""
        return "\n".join(f"{split.name}: {split.source}" for split in self.splits)


def find_corpus(settings: DataSettings) -> Corpus:
    """Find each split's files by `settings`, and hold out from training any split that has none.

    Raises:
        InputError: Files are missing, or there are too few documents to hold any out.
    """
    if settings.mixture:
        return _find_mixture(settings)
    files = _find_split_files(settings)
    splits = {name: Split(name, files[name], settings) for name in _SPLIT_NAMES}
    if absent_names := [name for name in _EVALUATION_SPLITS if not files[name]]:
        splits |= hold_out_splits(splits["train"], absent_names)
    return Corpus(**splits)


def _find_mixture(settings: DataSettings) -> Corpus:
    for name in _EVALUATION_SPLITS:
        if (pattern := getattr(settings, name)) and not _CONVENTIONAL_PATTERN.match(pattern):
            raise InputError(
                f"data.{name} does not apply to a mixture. Set `{name}` in an entry of data.train."
            )
    corpora = {entry.name: find_corpus(settings.select_corpus(entry)) for entry in settings.mixture}
    splits = {}
    for name in _SPLIT_NAMES:
        parts = {corpus_name: getattr(corpus, name) for corpus_name, corpus in corpora.items()}
        files = [path for part in parts.values() for path in part.files]
        splits[name] = MixedSplit(name, files, settings, parts=parts)
    return Corpus(**splits)


def _find_split_files(settings: DataSettings) -> FilesBySplit:
    """Return each split's files. An empty list means that the split must be held out."""
    inferred_files = _find_training_layout(settings)
    files = {"train": inferred_files.get("train", [])}
    for name in _EVALUATION_SPLITS:
        pattern = getattr(settings, name)
        files[name] = match_files(settings.root, pattern)
        if not files[name] and (not pattern or _CONVENTIONAL_PATTERN.match(pattern)):
            files[name] = inferred_files.get(name, [])
            if (
                not files[name]
                and files["train"]
                and not _get_hub_uri(settings.root, settings.train_pattern)
            ):
                files[name] = match_files(str(files["train"][0].parent), pattern)
    _check_missing_files(settings, files)
    for name in _EVALUATION_SPLITS:
        # Where two patterns overlap, the broader one loses the shared files.
        files["train"] = _exclude_files(files["train"], files[name]) or files["train"]
        if remaining_files := _exclude_files(files[name], files["train"]):
            files[name] = remaining_files
        elif files[name]:
            log.warning(f"data.{name} names the training files, so its scores are not held out.")
    return files


def _find_training_layout(settings: DataSettings) -> FilesBySplit:
    """Resolve `data.train`, and assign files named for another split to that split."""
    if uri := _get_hub_uri(settings.root, settings.train_pattern):
        files = HubLocation.parse_uri(uri).download_splits()
        if not files and _CONVENTIONAL_PATTERN.match(settings.train_pattern):
            return HubLocation.parse_uri(settings.root).download_splits()
        return files
    if not (matches := match_files(settings.root, settings.train_pattern)):
        return {}
    common_directory = os.path.commonpath([path.absolute().parent for path in matches])
    files = {}
    for path in matches:
        name = infer_split_name(path.absolute().relative_to(common_directory)) or "train"
        files.setdefault(name, []).append(path)
    if "train" not in files:
        return {"train": matches}
    return files


def _get_hub_uri(root: str, pattern: str) -> str | None:
    if is_on_hub(pattern):
        return pattern
    if is_on_hub(root) and not pattern.startswith("~") and not Path(pattern).is_absolute():
        return f"{root.rstrip('/')}/{pattern}"
    return None


def match_files(root: str, pattern: str | None) -> list[Path]:
    """Return the corpus files that `pattern` matches under `root`, downloaded if on the Hub."""
    if not pattern:
        return []
    directory = Path(root)
    if uri := _get_hub_uri(root, pattern):
        location = HubLocation.parse_uri(uri)
        if not (snapshot_directory := location.download_matches()):
            return []
        directory, pattern = snapshot_directory, location.pattern
    elif pattern.startswith("~"):
        pattern = str(Path(pattern).expanduser())
    if (directory / pattern).exists():
        return list_corpus_files([directory / pattern])
    names = sorted(glob(pattern, root_dir=directory, recursive=True))  # noqa: PTH207
    return list_corpus_files(
        directory / name for name in names if not name.endswith(_IGNORED_SUFFIXES)
    )


def _exclude_files(files: list[Path], excluded_files: list[Path]) -> list[Path]:
    resolved_paths = {path.resolve() for path in excluded_files}
    return [path for path in files if path.resolve() not in resolved_paths]


def _check_missing_files(settings: DataSettings, files: FilesBySplit) -> None:
    """Raise `InputError` for a misspelt pattern, or for a split's file under another name."""
    lines = []
    for name in _SPLIT_NAMES:
        pattern = getattr(settings, name)
        if files[name] or not pattern:
            continue
        message = f"  data.{name}: no corpus file at {pattern}"
        if not files["train"]:
            if name == "train" or "*" not in pattern:
                lines.append(message)
            continue
        suggestions = _suggest_files(settings.root, name, files)
        if suggestions or not _CONVENTIONAL_PATTERN.match(pattern):
            suggestions.append("null (to hold some pairs out from training)")
            lines.append(f"{message}. Set it to {' or '.join(suggestions)}.")
    if not files["train"]:
        lines += [
            settings.origin,
            "Put the files there, or name their directory with data.root=DIRECTORY.",
            "To try the recipe without a corpus, use `aes run` with --sample.",
        ]
    if lines:
        heading = f"Files of the corpus are missing from {settings.root}:"
        raise InputError("\n".join(filter(None, [heading, *lines])))


def _suggest_files(root: str, split_name: str, files: FilesBySplit) -> list[str]:
    """Return unused files beside the training files, as values for `data.<split_name>`."""
    suffixes = list_corpus_suffixes()
    candidates = [
        path
        for path in sorted(files["train"][0].parent.iterdir())
        if get_format_suffix(path) in suffixes
        and path.name.lower().startswith(_SIMILAR_PREFIXES[split_name])
    ]
    unused_files = _exclude_files(candidates, [path for paths in files.values() for path in paths])
    return [
        str(path.relative_to(root) if path.is_relative_to(root) else path) for path in unused_files
    ]
