"""MLflow's scoring server, and the loader module of MLflow models.

Their MLmodel files store the path `aes_core.serving`.
"""

import threading
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from aes_core.console import log
from aes_core.data.records import Document, FieldLookup
from aes_core.errors import InputError, suggest_choices
from aes_core.inference.output import convert_sentence_to_dict
from aes_core.inference.summarizer import Summarizer
from aes_core.inference.summary import Summary
from aes_core.text.source import Row
from aes_core.tracking.models import REQUEST_OPTION_TYPES, build_signature
from aes_core.tracking.server import LOOPBACK_ADDRESS, open_listener
from aes_core.tracking.store import mlflow_context

_BUDGET_OPTIONS = frozenset({"sentences", "words", "ratio"})


@dataclass(frozen=True)
class _Request:
    """One record: a single document, or a cluster of `documents`."""

    documents: list[Document]
    is_cluster: bool
    budget: dict[str, Any]
    query: str | None


class PyfuncModel:
    """Adapts a summarizer to `mlflow models serve` and `mlflow.pyfunc.load_model`."""

    def __init__(self, summarizer: Summarizer) -> None:
        self._summarizer = summarizer
        # The server calls `predict` from several threads, and components may keep state.
        self._lock = threading.Lock()

    def predict(
        self, model_input: Any, params: dict[str, Any] | None = None
    ) -> list[dict[str, Any]]:
        """Return `summary`, `sentences` and `keywords` for each input text.

        Args:
            model_input: A text, a list of texts or records, a dict of columns, or a DataFrame.
                A record has `text`, or `documents` for one summary of several texts, and any of
                `sentences`, `words`, `ratio` and `query`.
            params: Default options for all texts. A record's own length or query overrides them.

        Raises:
            MlflowException: A key or a value is invalid. The server responds with status 400.
        """
        from mlflow.exceptions import MlflowException

        try:
            defaults = _parse_options(params or {}, "params")
            requests = [
                _parse_record(record, defaults, f"input {index}")
                for index, record in enumerate(_to_records(model_input))
            ]
            with self._lock:
                return list(map(_format_summary, self._summarize_requests(requests)))
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None

    def _summarize_requests(self, requests: list[_Request]) -> Iterator[Summary[Any]]:
        """Consecutive single documents with the same budget are scored in batches."""
        groups = groupby(requests, lambda request: (request.is_cluster, request.budget))
        for (is_cluster, budget), group in groups:
            batch = list(group)
            if is_cluster:
                for request in batch:
                    yield self._summarizer.summarize_together(
                        request.documents, query=request.query, **budget
                    )
            else:
                documents = [request.documents[0] for request in batch]
                queries = [request.query for request in batch]
                yield from self._summarizer.summarize_many(documents, query=queries, **budget)


def run_server(summarizer: Summarizer, port: int) -> None:
    """Serve `summarizer` on the loopback `port` until the process is interrupted.

    Raises:
        InputError: `port` is not available.
    """
    with open_listener(port) as listener, mlflow_context("The scoring server failed"):
        import uvicorn

        config = uvicorn.Config(build_application(summarizer), log_level="warning")
        log.info(f"POST requests to http://{LOOPBACK_ADDRESS}:{port}/invocations. Ctrl-C stops it.")
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


def build_application(summarizer: Summarizer) -> Any:
    """Return MLflow's ASGI application for `summarizer`. Call it inside `mlflow_context`."""
    from mlflow import pyfunc
    from mlflow.models import Model
    from mlflow.pyfunc import scoring_server
    from starlette.middleware.trustedhost import TrustedHostMiddleware

    metadata = Model(signature=build_signature())
    pyfunc.add_to_model(metadata, __name__)
    application = scoring_server.init(pyfunc.PyFuncModel(metadata, PyfuncModel(summarizer)))
    # Otherwise a web page could reach the server through DNS rebinding.
    application.add_middleware(TrustedHostMiddleware, allowed_hosts=[LOOPBACK_ADDRESS, "localhost"])
    return application


def _parse_record(record: dict[str, Any], defaults: dict[str, Any], location: str) -> _Request:
    row = Row(location, record)
    is_cluster = isinstance(record.get("documents"), list)
    if is_cluster:
        texts, text_key = FieldLookup("documents").get_texts(row), "documents"
    else:
        text_field = FieldLookup("text")
        texts, text_key = [text_field.get_text(row)], text_field.find_key(row) or ""
    options = _parse_options({key: record[key] for key in record if key != text_key}, location)
    if options.keys() & _BUDGET_OPTIONS:
        defaults = {key: defaults[key] for key in defaults.keys() - _BUDGET_OPTIONS}
    budget = defaults | options
    query = budget.pop("query", None)
    return _Request([Document(location, text) for text in texts], is_cluster, budget, query)


def _format_summary(summary: Summary[Any]) -> dict[str, Any]:
    sentences = list(map(convert_sentence_to_dict, summary.sentences))
    return {"summary": summary.text, "sentences": sentences, "keywords": summary.keywords}


def _parse_options(raw_options: dict[str, Any], location: str) -> dict[str, Any]:
    import pandas

    # A DataFrame has NaN in the cells that a record omits, and MLflow passes None for params.
    options = {key: value for key, value in raw_options.items() if pandas.isna(value) is not True}
    for key in options:
        if key not in REQUEST_OPTION_TYPES:
            advice = suggest_choices(key, REQUEST_OPTION_TYPES)
            raise InputError(f'{location}: unknown key "{key}". {advice}')
    return options


def _to_records(model_input: Any) -> list[dict[str, Any]]:
    import pandas

    if isinstance(model_input, dict):
        columns = {key: _to_builtin(value) for key, value in model_input.items()}
        documents = columns.get("documents")
        if isinstance(documents, list) and all(isinstance(text, str) for text in documents):
            return [columns]  # one cluster, not a column
        lengths = {len(value) for value in columns.values() if isinstance(value, list)}
        if len(lengths) > 1:
            raise InputError("Each list in the request must have an entry for each text.")
        model_input = pandas.DataFrame(columns) if lengths else [columns]
    if isinstance(model_input, pandas.DataFrame):
        model_input = model_input.to_dict("records")
    entries = _to_builtin(model_input)
    if not isinstance(entries, list | tuple):
        entries = [entries]
    records = [entry if isinstance(entry, dict) else {"text": entry} for entry in entries]
    return [{str(key): _to_builtin(value) for key, value in record.items()} for record in records]


def _to_builtin(value: Any) -> Any:
    """MLflow converts JSON values to NumPy arrays, scalars included."""
    return value.tolist() if hasattr(value, "tolist") else value


def _load_pyfunc(path: str) -> PyfuncModel:
    return PyfuncModel(Summarizer.load(path))
