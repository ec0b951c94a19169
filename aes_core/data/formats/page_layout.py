"""Page geometry: lines, running headers and footers, and the reading order of columns.

Distances are in any unit, and thresholds are multiples of the font size (em).
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from operator import attrgetter

from aes_core.text.source import has_final_punctuation

_MAX_WORD_GAP = 0.9
_MAX_BASELINE_SHIFT = 0.5
_MIN_COLUMN_WIDTH = 8
_MIN_COLUMN_LINE_COUNT = 2
_MAX_GUTTER_CANDIDATE_COUNT = 5
_MAX_COLUMN_DEPTH = 4
_MAX_MARGIN_LINE_COUNT = 3
_MIN_MARGIN_DISTANCE = 1.7
_MAX_RUNNING_LINE_LENGTH = 200
_PAGE_NUMBER = re.compile(
    r"(?i)[-–—\[( ]*(?:(?:page|p\.|seite|página|pagina) ?)?"
    r"(?:\d{1,4}|(?=[ivx])x{0,3}(?:i[vx]|v?i{0,3}))"
    r"(?: ?(?:/|of|von|de|sur|di) ?\d{1,4})?[-–—\]) ]*"
)
_NUMBER = re.compile(r"(?<![\d.])\d{1,4}(?!\.?\d)")


@dataclass(frozen=True, slots=True)
class Span:
    """A word, or consecutive words on one line. `baseline` increases down the page."""

    text: str
    left: float
    right: float
    baseline: float
    size: float
    is_bold: bool = False
    is_monospaced: bool = False

    @property
    def width(self) -> float:
        return self.right - self.left


def merge_words(words: Sequence[Span]) -> list[Span]:
    """Merge the consecutive `words` that are on one line with no column gap between them."""
    groups: list[list[Span]] = []
    for previous, word in zip([None, *words], words, strict=False):
        if previous and _is_on_same_line(previous, word):
            gap = max(word.left - previous.right, previous.left - word.right)
            if gap < _MAX_WORD_GAP * max(word.size, previous.size):
                groups[-1].append(word)
                continue
        groups.append([word])
    return list(map(_join_spans, groups))


def _is_on_same_line(span: Span, other: Span) -> bool:
    return abs(span.baseline - other.baseline) < _MAX_BASELINE_SHIFT * max(span.size, other.size)


def _join_spans(spans: Sequence[Span]) -> Span:
    """Return one span with the baseline and the font size of most of the text in `spans`."""
    if len(spans) == 1:
        return spans[0]
    lengths: Counter[float] = Counter()
    for span in spans:
        lengths[span.size] += len(span.text)
    main_span = max(spans, key=lambda span: lengths[span.size])
    return Span(
        " ".join(span.text for span in spans),
        min(span.left for span in spans),
        max(span.right for span in spans),
        main_span.baseline,
        main_span.size,
        all(span.is_bold for span in spans),
        all(span.is_monospaced for span in spans),
    )


def _group_rows(spans: Sequence[Span]) -> list[list[Span]]:
    """Group `spans` by baseline, from top to bottom and then from left to right."""
    rows: list[list[Span]] = []
    for span in sorted(spans, key=attrgetter("baseline")):
        if rows and _is_on_same_line(rows[-1][0], span):
            rows[-1].append(span)
        else:
            rows.append([span])
    return [sorted(row, key=attrgetter("left")) for row in rows]


def find_columns(spans: Sequence[Span], depth: int = 0) -> Iterator[list[Span]]:
    """Yield the lines of each column of the page `spans`, in left-to-right reading order.

    Text that crosses a gutter, such as a title, ends the columns above it.
    """
    gutter = _find_gutter(spans) if depth < _MAX_COLUMN_DEPTH else None
    rows = _group_rows(spans)
    if gutter is None:
        yield list(map(_join_spans, rows))
        return
    full_width_rows: list[list[Span]] = []
    for is_crossing, group in groupby(
        rows, lambda row: any(span.left < gutter < span.right for span in row)
    ):
        band_rows = list(group)
        band = [span for row in band_rows for span in row]
        if is_crossing or _count_column_lines(band, gutter) < _MIN_COLUMN_LINE_COUNT:
            full_width_rows += band_rows
            continue
        yield list(map(_join_spans, full_width_rows))
        full_width_rows = []
        yield from find_columns([span for span in band if span.left < gutter], depth + 1)
        yield from find_columns([span for span in band if span.left >= gutter], depth + 1)
    yield list(map(_join_spans, full_width_rows))


def _is_column_line(span: Span) -> bool:
    return span.width >= _MIN_COLUMN_WIDTH * span.size


def _count_column_lines(spans: Sequence[Span], gutter: float) -> int:
    """Return the line count of the shorter side of `gutter`, or 0 if one is above the other."""
    lines = list(filter(_is_column_line, spans))
    left = [line.baseline for line in lines if line.right <= gutter]
    right = [line.baseline for line in lines if line.left >= gutter]
    if not left or not right or min(left) > max(right) or min(right) > max(left):
        return 0
    # The last column of a document may have a single line.
    return min(len(left), len(right) + (len(left) > 2 * _MIN_COLUMN_LINE_COUNT))


def _find_gutter(spans: Sequence[Span]) -> float | None:
    """Return the x coordinate just before the left edge of a second or later column."""
    edges = Counter(round(span.left - span.size / 2) for span in filter(_is_column_line, spans))
    candidates = [
        (_count_column_lines(spans, edge), -edge)
        for edge, _ in edges.most_common(_MAX_GUTTER_CANDIDATE_COUNT)
    ]
    line_count, negated_edge = max(candidates, default=(0, 0))
    return -negated_edge if line_count >= _MIN_COLUMN_LINE_COUNT else None


def remove_running_lines(pages: Sequence[Sequence[Span]]) -> list[list[Span]]:
    """Return `pages` without page numbers, and without the headers and footers that recur."""
    page_rows = list(map(_group_rows, pages))
    for _ in ("top", "bottom"):
        margins = [
            [" ".join(span.text for span in row) for row in rows[:_MAX_MARGIN_LINE_COUNT]]
            for rows in page_rows
        ]
        page_keys = [
            {key for text in texts for key in _get_recurrence_keys(text, index)}
            for index, texts in enumerate(margins)
        ]
        key_counts = Counter(key for keys in page_keys for key in keys)
        min_count = max(2, sum(map(bool, pages)) / 2)
        for index, rows in enumerate(page_rows):
            nearby_keys = page_keys[max(0, index - 2) : index] + page_keys[index + 1 : index + 3]
            margin_line_count, removed_count = _count_margin_lines(rows), 0
            for text in margins[index]:
                keys = _get_recurrence_keys(text, index)
                is_prose = text[0].islower() or has_final_punctuation(text)
                if removed_count < margin_line_count:
                    # A page number alone, without recurring text, needs more evidence.
                    is_running = bool(_PAGE_NUMBER.fullmatch(text)) or any(
                        sum(key in other for other in nearby_keys) >= (1 if key[0] else 2)
                        for key in keys
                    )
                else:
                    is_short = len(text) < _get_max_row_length(rows) * 0.7
                    is_frequent = any(key_counts[key] >= min_count for key in keys if key[0])
                    is_running = is_short and is_frequent and not is_prose
                if not is_running:
                    break
                removed_count += 1
            page_rows[index] = rows[removed_count:][::-1]
    return [[span for row in rows for span in row] for rows in page_rows]


def _get_max_row_length(rows: Sequence[Sequence[Span]]) -> int:
    return max(sum(len(span.text) for span in row) for row in rows)


def _count_margin_lines(rows: Sequence[Sequence[Span]]) -> int:
    """Return how many of the first `rows` are separated from the remaining ones by a gap."""
    if len(rows) == 1:
        return int(bool(_PAGE_NUMBER.fullmatch(rows[0][0].text)))
    line_count = 0
    for count, (row, next_row) in enumerate(pairwise(rows[: _MAX_MARGIN_LINE_COUNT + 1]), 1):
        distance = abs(row[0].baseline - next_row[0].baseline)
        if distance > _MIN_MARGIN_DISTANCE * min(row[0].size, next_row[0].size):
            line_count = count
        # Only the outermost block may be a sentence, such as a copyright notice.
        if line_count and has_final_punctuation(next_row[-1].text):
            break
    return line_count


def _get_recurrence_keys(text: str, page_index: int) -> set[tuple[str, int | None]]:
    """Return keys that `text` shares with the same running line on other pages.

    A key is the text without one number, and that number's difference from `page_index`. A header
    may name the current section, so a number at either end also has a key without any text.
    """
    if len(text) > _MAX_RUNNING_LINE_LENGTH:
        return set()
    keys: set[tuple[str, int | None]] = {(text, None)}
    is_sentence = has_final_punctuation(text)
    for match in _NUMBER.finditer(text):
        offset = int(match[0]) - page_index
        is_at_edge = match.start() == 0 or match.end() == len(text)
        if not is_sentence or re.search(r"(?i)\bp(?:age|\.) ?$", text[: match.start()]):
            keys.add((f"{text[: match.start()]}#{text[match.end() :]}", offset))
        if is_at_edge and not is_sentence:
            keys.add(("", offset))
    return keys
