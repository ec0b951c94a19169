"""Corpora on the Hugging Face Hub: hf://datasets/OWNER/NAME[@REVISION][/PATH]."""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

from fsspec.utils import glob_translate

from aes_core.data.formats.files import get_format_suffix
from aes_core.data.readers import list_corpus_suffixes
from aes_core.data.split import infer_split_name
from aes_core.errors import AesError, InputError

# As in the Hub's own file system, a slash in any other revision is written %2F.
_URI_PATTERN = re.compile(
    r"(hf://datasets/([\w.-]+/[\w.-]+)(?:@(refs/(?:convert|pr)/[^/]+|[^/]+))?)/*(.*)"
)
_METADATA_FILE_NAMES = ("dataset_info.json", "dataset_infos.json")


@dataclass(frozen=True)
class HubLocation:
    """A file, directory or glob (`pattern`) in one revision of a data set.

    Its methods raise `InputError` if the data set does not exist, and `AesError` if it is neither
    reachable nor cached.
    """

    repository_uri: str
    repository_id: str
    revision: str | None
    pattern: str

    @classmethod
    def parse_uri(cls, uri: str) -> "HubLocation":
        """Parse `uri`, or raise `InputError` if it is malformed."""
        if not (match := _URI_PATTERN.fullmatch(uri)):
            raise InputError(f"{uri} should have the form hf://datasets/OWNER/NAME[/PATH].")
        repository_uri, repository_id, revision, pattern = match.groups()
        return cls(
            repository_uri, repository_id, revision and unquote(revision), pattern.rstrip("/")
        )

    def download_matches(self) -> Path | None:
        """Download the matches of `pattern`. Return the snapshot directory, or None if no match."""
        if not any(map(self._matches_path, self._list_corpus_files())):
            return None
        return self._download_snapshot([self.pattern, Path(self.pattern, "*").as_posix()])

    def download_splits(self) -> dict[str, list[Path]]:
        """Download the training files that `pattern` matches, and their config's official splits.

        Returns:
            The local files by split name; an empty dictionary if `pattern` matches nothing.

        Raises:
            InputError: `pattern` is a directory that contains several configs.
        """
        split_names = {path: infer_split_name(path) for path in self._list_corpus_files()}
        matches = list(filter(self._matches_path, split_names))
        if not matches:
            return {}
        train_paths = [path for path in matches if split_names[path] == "train"]
        configs = sorted({_get_config_name(path) for path in train_paths})
        if len(configs) > 1 and not glob.has_magic(self.pattern):
            raise InputError(
                f"{self.repository_uri} has several configs: {', '.join(configs)}. "
                f"Name one, as in {self.repository_uri}/{configs[-1]}."
            )
        train_paths = train_paths or [path for path in matches if not split_names[path]] or matches
        configs = sorted({_get_config_name(path) for path in train_paths})
        paths_by_split = {"train": train_paths}
        for path in sorted(split_names.keys() - set(train_paths)):
            name = split_names[path]
            if name in ("validation", "test") and _get_config_name(path) in configs:
                paths_by_split.setdefault(name, []).append(path)
        directory = self._download_snapshot(
            [glob.escape(path.as_posix()) for paths in paths_by_split.values() for path in paths]
        )
        return {
            name: [directory / path for path in paths] for name, paths in paths_by_split.items()
        }

    def _matches_path(self, path: Path) -> bool:
        regex = glob_translate(self.pattern or "**")
        return any(re.match(regex, prefix.as_posix()) for prefix in (path, *path.parents))

    def _list_corpus_files(self) -> list[Path]:
        from huggingface_hub import HfApi, get_cached_repo_tree

        api = HfApi()
        with self._translate_errors():
            try:
                # Without a connection this fails at once, whereas a listing retries for 23 s.
                commit = api.dataset_info(self.repository_id, revision=self.revision).sha
                names = api.list_repo_files(
                    self.repository_id, repo_type="dataset", revision=commit
                )
            except Exception as request_error:
                try:
                    entries = get_cached_repo_tree(
                        self.repository_id, repo_type="dataset", revision=self.revision
                    )
                except Exception:
                    raise request_error from None
                names = [entry.path for entry in entries]
        suffixes = list_corpus_suffixes()
        return [
            path
            for path in sorted(map(Path, names))
            if get_format_suffix(path) in suffixes and path.name not in _METADATA_FILE_NAMES
        ]

    def _download_snapshot(self, allow_patterns: list[str]) -> Path:
        from huggingface_hub import snapshot_download

        with self._translate_errors():
            return Path(
                snapshot_download(
                    self.repository_id,
                    repo_type="dataset",
                    revision=self.revision,
                    allow_patterns=allow_patterns,
                )
            )

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        from huggingface_hub import errors

        advice = "To use a local copy, set data.root=DIRECTORY; for a trial, add --sample."
        try:
            yield
        except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError):
            raise InputError(
                f"The Hub has no {self.repository_uri}, or it needs a login (hf auth login).\n"
                f"{advice}"
            ) from None
        except Exception as error:
            raise AesError(
                f"Cannot download {self.repository_uri}: {error!s:.300}\n{advice}"
            ) from None


def _get_config_name(path: Path) -> str:
    """Return CONFIG for CONFIG/train-0.parquet and for CONFIG/train/0.parquet."""
    directory = path.parent if infer_split_name(Path(path.name)) else path.parent.parent
    if infer_split_name(Path(directory.name)) == infer_split_name(path):
        directory = directory.parent
    return directory.as_posix()
