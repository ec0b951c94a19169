"""Document clusters from corpus rows, from NIST's directory layout, or from all input files."""

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from string import ascii_letters

from aes_core.data.documents import read_entries
from aes_core.data.formats.files import read_text
from aes_core.data.formats.input_file import open_input
from aes_core.data.formats.nist import DOCUMENT_START, extract_nist_text, find_elements
from aes_core.data.records import Document, DocumentCluster
from aes_core.data.settings import FieldSettings
from aes_core.errors import InputError
from aes_core.storage import list_files


def read_clusters(paths: Sequence[Path], fields: FieldSettings) -> Iterator[DocumentCluster]:
    """Yield a cluster per multi-document row or NIST topic, or one cluster of all documents.

    Args:
        paths: Files and directories. Single documents keep their query if all have the same one.
        fields: The field names of corpus rows.

    Raises:
        InputError: An input is invalid, or `paths` mixes clusters and single documents.
    """
    entries = chain.from_iterable(_iter_entries(path, fields) for path in paths)
    if (first_entry := next(entries, None)) is None:
        return
    validated = (_require_same_type(first_entry, entry) for entry in chain([first_entry], entries))
    if isinstance(first_entry, DocumentCluster):
        yield from (entry for entry in validated if isinstance(entry, DocumentCluster))
    else:
        documents = [entry for entry in validated if isinstance(entry, Document)]
        is_query_shared = all(document.query == first_entry.query for document in documents)
        query = first_entry.query if is_query_shared else None
        yield DocumentCluster(" ".join(map(str, paths)), documents, [], query)


def has_clusters(path: Path, fields: FieldSettings) -> bool:
    """Return whether the first entry of `path`, read with the names in `fields`, is a cluster."""
    return isinstance(next(_iter_entries(path, fields), None), DocumentCluster)


def _iter_entries(path: Path, fields: FieldSettings) -> Iterator[Document | DocumentCluster]:
    if path.is_dir() and (directories := find_topic_directories(path)):
        return read_topics(path, directories)
    return read_entries([path], fields)


def _require_same_type(
    first_entry: Document | DocumentCluster, entry: Document | DocumentCluster
) -> Document | DocumentCluster:
    if type(entry) is not type(first_entry):
        raise InputError(
            f"Of {first_entry.id} and {entry.id}, one is a cluster and one a single document. "
            "Pass them in separate commands."
        )
    return entry


_TOPIC_NAME = re.compile(r"(?i)d\d{3,5}[a-z]?")


def find_topic_directories(root: Path) -> list[Path]:
    """Return the topic directories at or under `root`, such as D0601A."""
    paths = [root.absolute(), *root.rglob("*")]
    return [
        directory
        for directory in sorted(path for path in paths if _TOPIC_NAME.fullmatch(path.name))
        if any(map(_is_nist_document, list_files(directory)[:1]))
    ]


def _is_nist_document(path: Path) -> bool:
    with open_input(path) as file:
        return bool(DOCUMENT_START.match(file.head))


def read_topics(root: Path, directories: list[Path]) -> Iterator[DocumentCluster]:
    """Yield a cluster for each of `directories`, with its query and references from `root`."""
    files = list_files(root)
    queries = {
        "".join(find_elements(topic, "num")).upper(): " ".join(
            " ".join([*find_elements(topic, "title"), *find_elements(topic, "narr")]).split()
        )
        for file in files
        if "topics" in file.name.lower() and file.suffix.lower() == ".sgml"
        for topic in find_elements(read_text(file), "topic")
    }
    for directory in directories:
        documents = [
            Document(file.name, extract_nist_text(read_text(file)))
            for file in list_files(directory)
        ]
        # As in D0601.M.250.A.B: a final letter is a human annotator, and a number is a system.
        topic_number = directory.name.rstrip(ascii_letters)
        reference_name = re.compile(rf"(?i){topic_number}\.M\.\d+\.[A-Z]\.[A-Z]")
        reference_files = {file.name: file for file in files if reference_name.fullmatch(file.name)}
        references = [read_text(file).splitlines() for file in reference_files.values()]
        yield DocumentCluster(
            directory.name, documents, references, queries.get(directory.name.upper())
        )
