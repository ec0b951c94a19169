"""Which line breaks end a sentence: paragraphs, headings, list items and speakers' turns."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from aes_core.text.languages import has_unspaced_script
from aes_core.text.tokens import BULLETS

Block = tuple[int, int, str | None]
"""The start, the end and the speaker of a span that no sentence crosses."""

_LIST_ITEM = re.compile(rf"(?:[{''.join(BULLETS)}]|#{{1,6}}|\(?(?:\d\d?|[a-z])\)|\d\d?\.\)?)\s")
_TERMINATOR = re.compile(r"[.!?][\"'”’)]*(?:\s|$)|[。！？．]")
_UNFINISHED_LINE = re.compile(
    r"(?:[,，、]|\b(?:a|an|the|of|to|in|and|or|for|with|by|from|at|that))$"
)
# Hard-wrapped text has a width in these ranges. Longer lines are whole paragraphs.
_WRAP_WIDTHS = range(40, 133)
_NARROW_WRAP_WIDTHS = range(16, 40)
_UNSPACED_WRAP_WIDTHS = range(12, 81)
_FULL_LINE_FRACTION = 0.8
_UNSPACED_FULL_LINE_FRACTION = 0.9

_TIME = r"[\[(]?\d{1,2}:\d\d(?::\d\d)?(?:[.,]\d+)?(?: ?[AaPp][Mm])?[\])]?"
SPEAKER_LABEL = re.compile(
    rf"(?:{_TIME}(?: -)? +)?"
    r"(?P<name>(?:[^\W\d_]|[#@])[^\s:：,;!?()\[\]\"“”，。]{0,29}+"
    r"(?: [^\s:：,;!?()\[\]\"“”，。]{1,20}+){0,4}?)"
    rf"(?:,? {_TIME}| ?\([^()\n]{{1,40}}\))? ?(?::(?!\S)|：)"
)
"""The start of a turn, such as "Ann Lee:", "[00:12] ann:" or "Dr. Lee (host):"."""
_MAX_LABEL_LENGTH = 100
# Labels that are further apart on average, in characters, are captions and not turns.
_MAX_MEAN_TURN_LENGTH = 2000
_MOSTLY_LABELLED_FRACTION = 0.8


def find_blocks(text: str, excluded_labels: frozenset[str]) -> Iterator[Block]:
    """Yield each paragraph, heading, list item and turn of `text`, without outer whitespace.

    Args:
        text: The text to divide.
        excluded_labels: Lowercase words that do not start the name of a speaker.
    """
    lines, starts, paragraph_starts = _split_lines(text)
    if not lines:
        return
    labels = find_labels(lines)
    turns = find_turns(lines, labels, excluded_labels)
    speaker = turns.get(0)
    start = starts[0]
    for first, last in zip(paragraph_starts, [*paragraph_starts[1:], len(lines)], strict=True):
        width = _find_wrap_width(lines[first:last]) if last - first > 1 else 0
        for index in range(max(first, 1), last):
            line = lines[index - 1]
            if index in turns or (index in labels and index - 1 in labels):
                is_soft = False
            elif index - 1 in turns and SPEAKER_LABEL.fullmatch(line):
                is_soft = True
            else:
                is_soft = index > first and _is_soft_line_break(line, lines[index], width)
            if not is_soft:
                yield start, starts[index - 1] + len(line), speaker
                start, speaker = starts[index], turns.get(index, speaker)
    yield start, starts[-1] + len(lines[-1]), speaker


def find_labels(lines: Sequence[str]) -> dict[int, str]:
    """Return, by line index, the name in each `SPEAKER_LABEL` that starts one of `lines`."""
    return {
        index: match["name"]
        for index, line in enumerate(lines)
        if (":" in line or "：" in line)
        and (match := SPEAKER_LABEL.match(line, 0, _MAX_LABEL_LENGTH))
    }


def find_turns(
    lines: Sequence[str], labels: dict[int, str], excluded_labels: frozenset[str]
) -> dict[int, str]:
    """Return those `labels` of `lines` that start a turn: none, unless `lines` are a transcript.

    In a transcript nearly every line has a label, or speakers alternate. A name that starts with
    one of `excluded_labels` is not a speaker.
    """
    if len(labels) < 2:
        return {}
    names = {
        index: name
        for index, name in labels.items()
        if name.split()[0].lower() not in excluded_labels
    }
    if len(names) >= max(2, _MOSTLY_LABELLED_FRACTION * len(lines)):
        return names
    counts = Counter(names.values())
    turns = {
        index: name
        for index, name in names.items()
        if counts[name] > 1 or ((name.istitle() or name.isupper()) and lines[index][-1] != ":")
    }
    speaker_sequence = [name for name, _ in groupby(turns.values())]
    has_alternation = len(speaker_sequence) > len(set(speaker_sequence))
    is_dense = len(turns) * _MAX_MEAN_TURN_LENGTH >= sum(map(len, lines))
    is_short_exchange = 0 in turns and 2 * len(turns) > len(lines)
    return turns if (has_alternation and is_dense) or is_short_exchange else {}


def _split_lines(text: str) -> tuple[list[str], list[int], list[int]]:
    """Return the stripped non-blank lines, their offsets, and each paragraph's first line index."""
    lines: list[str] = []
    starts, paragraph_starts = [], []
    offset, follows_blank_line = 0, True
    for raw_line in text.splitlines(keepends=True):
        if line := raw_line.strip():
            if follows_blank_line and not (lines and _continues_sentence(lines[-1], line)):
                paragraph_starts.append(len(lines))
            lines.append(line)
            starts.append(offset + raw_line.index(line[0]))
        follows_blank_line = not line or raw_line[-1] == "\u2029"
        offset += len(raw_line)
    return lines, starts, paragraph_starts


def _continues_sentence(line: str, next_line: str) -> bool:
    """Double spacing or a page break puts a blank line inside a sentence."""
    return (
        next_line[0].islower()
        and len(line) in _WRAP_WIDTHS
        and (line[-1].isalpha() or line[-1] == ",")
        and next_line.split(maxsplit=1)[0].islower()
    )


def _find_wrap_width(lines: list[str]) -> int:
    """Return the width at which the paragraph `lines` is hard-wrapped, or 0 if it is not."""
    width = max(map(len, lines))
    if width >= _WRAP_WIDTHS.stop or not any(map(_TERMINATOR.search, lines)):
        return 0
    if has_unspaced_script(max(lines, key=len)[-4:]):
        return width if width in _UNSPACED_WRAP_WIDTHS else 0
    if width in _NARROW_WRAP_WIDTHS:
        # Headings are as short, so another line break has to be inside a sentence.
        is_wrapped = any(map(_is_inside_sentence, lines, lines[1:]))
        return width if is_wrapped else 0
    return width if width in _WRAP_WIDTHS else 0


def _is_soft_line_break(line: str, next_line: str, wrap_width: int) -> bool:
    if _LIST_ITEM.match(next_line):
        # "... rose to\n12. The rest" is a wrapped number, not a list item.
        return next_line[0].isdigit() and bool(_UNFINISHED_LINE.search(line[-8:]))
    if _is_inside_sentence(line, next_line):
        return True
    if not wrap_width:
        return False
    if has_unspaced_script(next_line[:2]):
        return len(line) >= _UNSPACED_FULL_LINE_FRACTION * wrap_width
    return len(line) + 1 + len(next_line.split(maxsplit=1)[0]) > _FULL_LINE_FRACTION * wrap_width


def _is_inside_sentence(line: str, next_line: str) -> bool:
    return next_line[0].islower() or (line[-1] != "." and bool(_UNFINISHED_LINE.search(line[-8:])))
