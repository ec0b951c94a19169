"""The directory of a run or sweep. It belongs to one run, and to one process at a time."""

import json
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from glob import escape
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout
from pydantic import BaseModel

from aes_core.data.formats.yaml import dump_yaml, read_yaml
from aes_core.errors import InputError
from aes_core.model.directory import RUN_FILE
from aes_core.model.migrations import (
    CURRENT_FORMAT,
    migrate_component_options,
    require_supported_format,
)
from aes_core.model.overrides import describe_changes, flatten_config
from aes_core.model.recipe import Recipe
from aes_core.settings import Settings
from aes_core.storage import remove_partial_writes, write_atomically, write_json
from aes_core.training.plan import RunOptions

_RUNS_DIRECTORY = Path("runs")

# Key prefixes that do not affect what a run learns. The data is compared by content instead.
_RESUME_MUTABLE_KEYS = (
    "concurrent",
    "data.",
    "description",
    "tracking.",
    "training.checkpoint_every",
    "training.device",
    "training.graphs",
    "training.loader_workers",
    "training.workers",
)


class _RunFile(BaseModel):
    """The content of `run.json`."""

    format: int = 1
    id: str
    data: dict[str, str]  # `Split.key` by split name


def get_resume_invariants(settings: Settings) -> dict[str, Any]:
    """Return the values of `settings` that a resumed run must keep, by dotted path."""
    values = flatten_config(settings.dump())
    invariants = {
        path: value for path, value in values.items() if not path.startswith(_RESUME_MUTABLE_KEYS)
    }
    # A mixture's weights are the only data settings that `Split.key` does not reflect.
    mixture = settings.data.mixture if isinstance(settings, Recipe) else []
    return invariants | {
        f"data.train.{index}.weight": entry.weight for index, entry in enumerate(mixture)
    }


def write_settings(path: Path, settings: Settings) -> None:
    """Write every key of `settings` to the YAML file `path`."""
    write_atomically(path, dump_yaml(settings.dump()).encode())


class RunDirectory:
    """The files of the run in `path`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.model_path = path / "model"
        self.settings_path = path / "recipe.yaml"
        self.metrics_path = path / "metrics.json"
        self.predictions_path = path / "predictions.jsonl"
        self.report_path = path / "report.html"
        self.checkpoint_path = path / "checkpoint.safetensors"
        self._run_file_path = path / RUN_FILE

    @classmethod
    def from_options(cls, name: str, output: str | Path | None, resume: bool) -> Self:
        """Return `output`; else, to `resume`, the newest run of `name`; else a new directory."""
        if output:
            return cls(Path(output).expanduser())
        run_files = sorted(_RUNS_DIRECTORY.glob(f"{escape(name)}-[0-9]*/{RUN_FILE}"))
        if resume and run_files:
            return cls(run_files[-1].parent)
        return cls(
            _RUNS_DIRECTORY / f"{name}-{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}"
        )

    @property
    def has_run(self) -> bool:
        return self._run_file_path.exists()

    @property
    def is_finished(self) -> bool:
        return self.metrics_path.exists() and not self.checkpoint_path.exists()

    def get_run_options(self, is_sample: bool, uses_cluster: bool = False) -> RunOptions:
        """Return options with `is_sample` and `uses_cluster`, and those of any stored run."""
        if not self.has_run:
            return RunOptions(is_sample, uses_cluster=uses_cluster)
        run_file = self._read_run_file()
        return RunOptions(is_sample, run_file.format, run_file.data, uses_cluster)

    def require_usable(self, settings: Settings, resume: bool) -> None:
        """Raise `InputError` unless this is empty, or has a run of `settings` to `resume`."""
        if not self.has_run:
            if self.path.is_file() or any(self.path.glob("[!.]*")):
                raise InputError(f"{self.path} is not empty. Choose another --output.")
        elif not resume:
            raise InputError(f"{self.path} holds a run. Add --resume, or choose another --output.")
        elif self.settings_path.exists():
            self.require_same_settings(self.settings_path, settings)

    def require_same_settings(self, path: Path, settings: Settings) -> None:
        """Compare `settings` with those stored in `path`, parsed by the current schema."""
        config = migrate_component_options(read_yaml(path), self._read_run_file().format)
        stored = get_resume_invariants(type(settings).parse(config, str(path)))
        changes = [
            description
            for key, description in describe_changes(stored, get_resume_invariants(settings))
            # Format 1 stored no direction.
            if key not in ("direction", "training.direction") or stored[key]
        ]
        if changes:
            raise self.make_resume_error(changes)

    def make_resume_error(self, changes: list[str]) -> InputError:
        """Return the error for `changes` that prevent resuming."""
        lines = [f"Cannot resume {self.path}:", *(f"  {change}" for change in changes)]
        lines.append(f"Undo that, or start a new run. {self.settings_path} has its settings.")
        return InputError("\n".join(lines))

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Hold the directory's lock, or raise `InputError` if another process does."""
        try:
            lock = FileLock(self.path / ".lock").acquire(blocking=False)
        except Timeout:
            raise InputError(f"Another process is running in {self.path}.") from None
        with lock:
            remove_partial_writes(self.path)
            yield

    def initialize_run(self, settings: Settings, split_keys: dict[str, str]) -> str:
        """Store `settings` and `split_keys`, or verify the stored keys. Return the run's id."""
        if not self.has_run:
            run_file = _RunFile(format=CURRENT_FORMAT, id=uuid.uuid4().hex, data=split_keys)
            write_json(self._run_file_path, run_file.model_dump())
        run_file = self._read_run_file()
        if changed := [name for name, key in split_keys.items() if key != run_file.data.get(name)]:
            raise self.make_resume_error(
                [f"the pairs of data.{name} have changed" for name in changed]
            )
        write_settings(self.settings_path, settings)
        return run_file.id

    def read_metrics(self) -> dict[str, Any]:
        """Return the content of `metrics.json`."""
        return dict(json.loads(self.metrics_path.read_bytes()))

    def _read_run_file(self) -> _RunFile:
        run_file = _RunFile.model_validate_json(self._run_file_path.read_bytes())
        require_supported_format(run_file.format, self._run_file_path)
        return run_file
