"""What a reader extracts from a file: the rows of a corpus, or a text with its locations."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import regex

_UNSPACED_CHARACTER = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\u3001-\u303f\uff01-\uff60ー]"
)
_SENTENCE_END = regex.compile(r"(?r)[\p{Sentence_Terminal}…][\p{Pe}\p{Pf}\"'“]*\s*\Z")


@dataclass(frozen=True)
class Row:
    """One record of a corpus file."""

    location: str  # the location for messages, such as "train.jsonl line 812"
    fields: dict[str, Any]


@dataclass(frozen=True, slots=True)
class SourceLocation:
    """The position in a file of the text from `offset` up to the next location's offset.

    Attributes:
        offset: A character offset in the extracted text.
        page: The one-based page number, if the format has pages.
        start_time: In seconds, if the format has times.
    """

    offset: int
    page: int | None = None
    start_time: float | None = None

    def get_fields(self) -> dict[str, float]:
        """Return `page` and `start_time` by name, omitting each that is None."""
        fields = {"page": self.page, "start_time": self.start_time}
        return {name: value for name, value in fields.items() if value is not None}


@dataclass(frozen=True)
class ExtractedText:
    """The prose of one document.

    Attributes:
        text: Paragraphs, separated by blank lines.
        locations: In ascending order of offset.
    """

    text: str
    locations: Sequence[SourceLocation] = ()


class TextBuilder:
    """Concatenates strings into an `ExtractedText`, and records the offset of each location."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._locations: list[SourceLocation] = []
        self._length = 0

    def append_text(
        self, text: str, separator: str, page: int | None = None, start_time: float | None = None
    ) -> None:
        """Append `separator`, unless `text` is first, and then `text` at `page` or `start_time`."""
        separator = separator if self._parts else ""
        last = self._locations[-1] if self._locations else SourceLocation(0)
        if (last.page, last.start_time) != (page, start_time):
            self._locations.append(SourceLocation(self._length + len(separator), page, start_time))
        self._parts += separator, text
        self._length += len(separator) + len(text)

    def build_text(self) -> ExtractedText:
        """Return everything that was appended."""
        return ExtractedText("".join(self._parts), tuple(self._locations))


def get_line_separator(line: str, next_line: str) -> str:
    """Return what joins two wrapped lines: a space, or nothing in Chinese and Japanese."""
    is_unspaced = _UNSPACED_CHARACTER.match(line[-1:]) and _UNSPACED_CHARACTER.match(next_line)
    return "" if is_unspaced else " "


def has_final_punctuation(text: str) -> bool:
    """Return whether `text` ends with a sentence terminator, before any closing punctuation."""
    return bool(_SENTENCE_END.match(text))
