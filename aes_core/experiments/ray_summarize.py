"""Summarizing a large corpus on Ray Data."""

import logging
import pickle
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from aes_core.data.formats.yaml import dump_yaml
from aes_core.data.records import Document
from aes_core.experiments.ray_session import ray_session
from aes_core.experiments.ray_workers import WorkerEnvironment
from aes_core.inference.summarizer import Summarizer, group_documents
from aes_core.inference.summary import Summary
from aes_core.model.directory import load_model, locate_model
from aes_core.model.recipe_loading import read_recipe_config
from aes_core.storage import list_files

# Groups of documents in Ray's object store at once: about 200 MB.
_MAX_PENDING_GROUPS = 1_000


def summarize_on_cluster(
    address: str,
    model: str | None,
    load_options: dict[str, Any],
    documents: Iterable[Document],
    **options: Any,
) -> Iterator[Summary[Any]]:
    """Yield the results of `Summarizer.summarize_many`, without their rankings.

    Args:
        address: The Ray cluster. It needs no shared storage: the model is sent to the workers.
        model: As for `Summarizer.load`.
        load_options: Further arguments of `Summarizer.load`.
        documents: They are batched as in one process, so the summaries are identical.
        **options: The length and the query.
    """
    model_path, groups = locate_model(model).resolve(), group_documents(documents)
    files = _read_model_files(model_path)
    with ray_session(address) as ray:
        from ray import data

        environment = WorkerEnvironment.from_driver({})
        architecture = load_model(model_path, load_options.get("overrides", ())).architecture
        environment.validate_nodes([architecture], [])
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        context = data.DataContext.get_current()
        context.execution_options.preserve_order, context.enable_progress_bars = True, False
        summarize_row = partial(
            _summarize_row, ray.put((environment, model_path.name, files, load_options)), options
        )
        while rows := [
            {"group": pickle.dumps(group)} for group in islice(groups, _MAX_PENDING_GROUPS)
        ]:
            dataset = data.from_items(rows, override_num_blocks=len(rows))
            for row in dataset.map(summarize_row).iter_rows():
                yield from pickle.loads(row["summaries"])


def _read_model_files(model_path: Path) -> dict[Path, bytes]:
    """Return the files of a model directory or recipe, by path relative to its parent."""
    if model_path.is_file():  # The recipes that it extends are merged into it.
        return {Path(model_path.name): dump_yaml(read_recipe_config(model_path)).encode()}
    return {
        path.relative_to(model_path.parent): path.read_bytes() for path in list_files(model_path)
    }


def _summarize_row(
    model_ref: Any, options: dict[str, Any], row: dict[str, bytes]
) -> dict[str, bytes]:
    summaries = _load_summarizer(model_ref).summarize_many(pickle.loads(row["group"]), **options)
    return {"summaries": pickle.dumps([replace(summary, ranking=[]) for summary in summaries])}


@lru_cache(1)
def _load_summarizer(model_ref: Any) -> Summarizer:
    """Load the model once per worker process. The result depends only on the immutable object."""
    import ray

    environment, model_name, files, load_options = ray.get(model_ref)
    with environment.apply_to_worker(thread_count=1), TemporaryDirectory() as directory:
        for name, content in files.items():
            (path := Path(directory, name)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        return Summarizer.load(Path(directory, model_name), **load_options)
