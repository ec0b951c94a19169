"""Extractive summarization learned from (document, summary) pairs.

Plugin authors import from `aes_core.plugin`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from aes_core.data.documents import read_documents as read_documents
    from aes_core.data.records import Document as Document
    from aes_core.errors import InputError as InputError
    from aes_core.experiments.run import RunResult as RunResult
    from aes_core.experiments.run import run as run
    from aes_core.experiments.sweep import sweep as sweep
    from aes_core.inference.summarizer import Summarizer as Summarizer
    from aes_core.inference.summary import Summary as Summary
    from aes_core.interfaces.registry import register as register
    from aes_core.plugin_tools.conformance import check_component as check_component
    from aes_core.text.sentences import split_sentences as split_sentences

# Imported on first use, so that `aes --help` does not wait for torch.
_MODULE_BY_NAME = {
    "Document": "data.records",
    "InputError": "errors",
    "RunResult": "experiments.run",
    "Summarizer": "inference.summarizer",
    "Summary": "inference.summary",
    "check_component": "plugin_tools.conformance",
    "read_documents": "data.documents",
    "register": "interfaces.registry",
    "run": "experiments.run",
    "split_sentences": "text.sentences",
    "sweep": "experiments.sweep",
}
__all__ = list(_MODULE_BY_NAME)


def __getattr__(name: str) -> object:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)
