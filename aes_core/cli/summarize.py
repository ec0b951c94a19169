"""`aes summarize`."""

import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain, tee
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import click

from aes_core.cli import options
from aes_core.console import log, show_progress
from aes_core.errors import InputError

if TYPE_CHECKING:
    from aes_core.data.settings import FieldSettings
    from aes_core.inference.output import SummaryRecord
    from aes_core.inference.summarizer import Summarizer


@click.command("summarize")
@click.argument("paths", nargs=-1, metavar="[PATH]... | -", type=click.Path(path_type=Path))
@options.model
@options.length
@options.device
@click.option("--together", is_flag=True, help="One summary of all inputs, or of each cluster.")
@click.option("--method", metavar="NAME", help="With --together: a combiner from `aes plugins`.")
@click.option("--query", metavar="TEXT", help="What the summary should be about.")
@click.option(
    "--format", "output_format", type=click.Choice(["text", "json", "html"]), default="text"
)
@click.option("--output", type=click.Path(dir_okay=False, path_type=Path), help="Write to a file.")
@click.option("--text-field", metavar="NAME", help="A corpus's document field, if it is unusual.")
@options.address
@options.plugin
def summarize_inputs(
    paths: Sequence[Path],
    model: str | None,
    device: str | None,
    together: bool,
    method: str | None,
    output_format: str,
    output: Path | None,
    text_field: str | None,
    address: str | None,
    **request: Any,
) -> None:
    """Summarize files, directories, corpora or standard input.

    Without a length, the model decides; with --together it is 250 words.
    """
    from aes_core.data.formats.input_file import STANDARD_INPUT
    from aes_core.data.settings import FieldSettings
    from aes_core.inference.output import format_html, format_json, format_text
    from aes_core.inference.summarizer import Summarizer

    if not paths and sys.stdin.isatty():
        raise InputError("Name a file to summarize, or pipe a text in.")
    if method and not together:
        raise InputError("--method selects how to summarize many documents. Add --together.")
    if address and (together or output_format == "html"):
        raise InputError("--address summarizes each document separately, as text or JSON.")
    paths = paths or [STANDARD_INPUT]
    if output:
        _require_safe_output(output, paths, model)
    summarizer = Summarizer.load(model, device=device or "auto")
    summarizer.keeps_attention = output_format == "html"
    fields = FieldSettings(text_field=text_field)
    if together:
        records = _summarize_clusters(paths, fields, summarizer, request | {"method": method})
    elif address:
        from aes_core.experiments.ray_summarize import summarize_on_cluster

        summarizer.summarize_many([], **request)  # This validates the length before Ray starts.
        records = _summarize_documents(
            paths, fields, partial(summarize_on_cluster, address, model, **request)
        )
    else:
        records = _summarize_documents(paths, fields, partial(summarizer.summarize_many, **request))
    if output:
        records = iter(show_progress(records, "Summarizing", "summaries"))
    formatter = {"text": format_text, "json": format_json, "html": format_html}[output_format]
    with _open_output(output) as file:
        file.writelines(map(str.encode, formatter(_log_warnings(records, request["words"]))))


def _summarize_documents(
    paths: Sequence[Path], fields: "FieldSettings", summarize_many: Callable[..., Iterable[Any]]
) -> Iterator["SummaryRecord"]:
    from aes_core.data.documents import read_documents
    from aes_core.inference.output import SummaryRecord

    documents, inputs = tee(read_documents(*paths, text_field=fields.text_field))
    results = zip(documents, summarize_many(inputs), strict=True)
    return (SummaryRecord(document.id, [document], summary) for document, summary in results)


def _summarize_clusters(
    paths: Sequence[Path],
    fields: "FieldSettings",
    summarizer: "Summarizer",
    request: dict[str, Any],
) -> Iterator["SummaryRecord"]:
    from aes_core.data.clusters import read_clusters
    from aes_core.inference.output import SummaryRecord

    for cluster in read_clusters(paths, fields):
        query = cluster.query if request["query"] is None else request["query"]
        arguments: dict[str, Any] = request | {"query": query}
        summary = summarizer.summarize_together(cluster.documents, **arguments)
        yield SummaryRecord(cluster.id, cluster.documents, summary)


def _log_warnings(
    records: Iterable["SummaryRecord"], max_words: int | None
) -> Iterator["SummaryRecord"]:
    for record in records:
        if not record.summary.sentences:
            log.warning(f"{record.id}: there is no text, so the summary is empty.")
        elif max_words and (length := record.summary.sentences[0].words) > max_words:
            log.warning(
                f"{record.id}: the best sentence alone has {length} words, over {max_words}."
            )
        yield record


def _require_safe_output(output: Path, paths: Sequence[Path], model: str | None) -> None:
    """Reject an `output` that has no directory, or that the command also reads."""
    from aes_core.interfaces.registry import get_registry
    from aes_core.model.directory import locate_model
    from aes_core.storage import list_files

    if not output.parent.is_dir():
        raise InputError(f"--output: there is no directory {output.parent}.")
    if not output.is_file():
        return
    inputs = chain(
        paths, get_registry().plugin_files, *map(list_files, [*paths, locate_model(model)])
    )
    input_stats = [path.stat() for path in inputs if path.exists()]
    with suppress(OSError, ValueError):  # Standard input may be closed, or not a file.
        input_stats.append(os.fstat(sys.stdin.fileno()))
    if any(os.path.samestat(output.stat(), input_stat) for input_stat in input_stats):
        raise InputError(f"--output {output} is also an input, which would be lost.")


@contextmanager
def _open_output(output: Path | None) -> Iterator[IO[bytes]]:
    """Yield a stream for `output`. A regular file is replaced only if the block succeeds."""
    from aes_core.storage import replace_atomically

    if output is None or str(output) == "-":
        yield sys.stdout.buffer
        sys.stdout.flush()
    elif output.exists() and not output.is_file():  # a pipe or a device
        with output.open("wb") as file:
            yield file
    else:
        with replace_atomically(output.resolve()) as path, path.open("wb") as file:
            if output.exists():
                shutil.copymode(output, path)
            yield file
