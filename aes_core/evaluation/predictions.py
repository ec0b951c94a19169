"""Summaries that another system made, read from a file and matched to a corpus."""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from pathlib import Path

from aes_core.console import log
from aes_core.data.formats.delimited import read_delimited
from aes_core.data.formats.files import get_format_suffix, iter_lines, open_text
from aes_core.data.formats.row import DEFAULT_FIELD_NAMES, find_field
from aes_core.data.records import get_row_id
from aes_core.data.rows import read_rows
from aes_core.errors import InputError
from aes_core.text.sentences import Sentence, Text, split_sentences, validate_text
from aes_core.text.source import Row

# In a file that has both, "summary" is the reference.
_FIELD_NAMES = ("prediction", "summary")
# PreSumm writes <q> between sentences, and Pegasus writes <n>.
_SENTENCE_SEPARATOR = re.compile(r"\n|<[nq]>")
# The id of a row without an id field. The group omits the directory.
_DEFAULT_ID = re.compile(r"(?:.*[/\\])?([^/\\]+(?: (?:line|row) \d+|\.story))")


class PredictionFile:
    """The summaries in `path`: rows in a corpus format, or else plain text with one per line.

    Raises:
        InputError: The file is empty or malformed, or only some of its rows have an id.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        rows = list(_read_prediction_rows(path))
        if not rows:
            raise InputError(f"{path} has no predictions.")
        self._summaries = list(map(_get_summary, rows))
        self._ids = [_normalize_id(get_row_id(row)) for row in rows if _has_id(row)]
        if 0 < len(self._ids) < len(rows):
            location = next(row.location for row in rows if not _has_id(row))
            raise InputError(f'{location}: no "id". Give every row an id, or none.')

    def iter_summaries(self, example_ids: Iterable[str | int]) -> Iterator[list[Sentence]]:
        """Yield the summary for each of `example_ids`: by id if both sides have ids, else in order.

        Raises:
            InputError: An example has no summary, or summaries without ids are left over.
        """
        indices_by_id = defaultdict[str, deque[int]](deque)
        for index, summary_id in enumerate(self._ids):
            indices_by_id[summary_id].append(index)
        matches_by_id, example_count = False, 0
        for example_count, example_id in enumerate(map(_normalize_id, example_ids), start=1):
            if example_count == 1:
                matches_by_id = self._can_match_by_id(example_id)
            if matches_by_id and not indices_by_id[example_id]:
                raise InputError(
                    f'{self._path} has no prediction with the id "{example_id}" among its '
                    f"{len(self._ids):,}. Evaluate on the rows that they were made for: for a "
                    "run's predictions, its test split."
                )
            if not matches_by_id and example_count > len(self._summaries):
                raise self._make_count_error("more")
            index = indices_by_id[example_id].popleft() if matches_by_id else example_count - 1
            yield _split_summary(self._summaries[index])
        if unused_count := len(self._summaries) - example_count:
            if not matches_by_id:
                raise self._make_count_error(f"{example_count:,}")
            log.warning(f"{self._path}: {unused_count:,} predictions match no row of the corpus.")

    def _can_match_by_id(self, example_id: str) -> bool:
        if not self._ids:
            return False
        if bool(_DEFAULT_ID.fullmatch(example_id)) == bool(_DEFAULT_ID.fullmatch(self._ids[0])):
            return True
        log.warning(f"Only one of {self._path} and the corpus has ids, so rows match by order.")
        return False

    def _make_count_error(self, corpus_count: str) -> InputError:
        return InputError(
            f"{self._path} has {len(self._summaries):,} predictions, and the corpus has "
            f'{corpus_count} rows. Give one per row in the same order, or give both an "id" field.'
        )


def _read_prediction_rows(path: Path) -> Iterator[Row]:
    suffix = get_format_suffix(path)
    if suffix in (".jsonl", ".ndjson", ".json", ".parquet"):
        yield from read_rows(path, _FIELD_NAMES[0])
        return
    with open_text(path) as stream:
        if suffix in (".csv", ".tsv"):
            yield from read_delimited(stream, str(path), _FIELD_NAMES)
        else:
            for number, line in enumerate(iter_lines(stream, str(path)), start=1):
                yield Row(f"{path} line {number}", {"prediction": line})


def _has_id(row: Row) -> bool:
    key = find_field(row.fields, DEFAULT_FIELD_NAMES["id"])
    return key is not None and row.fields[key] not in (None, "")


def _normalize_id(raw_id: str | int) -> str:
    match = _DEFAULT_ID.fullmatch(str(raw_id))
    return match[1] if match else str(raw_id)


def _get_summary(row: Row) -> Text:
    if not (key := find_field(row.fields, _FIELD_NAMES)):
        raise InputError(
            f'{row.location}: no "prediction" or "summary" field (found: {", ".join(row.fields)}).'
        )
    summary: Text = "" if row.fields[key] is None else row.fields[key]
    match key, row.fields.get("sentences"):
        # The output of a run or of `aes summarize`, whose sentence boundaries are exact.
        case "summary", [{"text": _}, *_] as sentences if all(
            isinstance(sentence, dict) and "text" in sentence for sentence in sentences
        ):
            summary = [sentence["text"] for sentence in sentences]
    validate_text(summary, f'{row.location}: "{key}"')
    return summary


def _split_summary(summary: Text) -> list[Sentence]:
    if isinstance(summary, str) and len(lines := _SENTENCE_SEPARATOR.split(summary.strip())) > 1:
        return split_sentences(lines)
    return split_sentences(summary)
