"""Text that was exported from a PDF, laid out on a character grid so that it is cleaned as one."""

import re
from itertools import pairwise

from aes_core.data.formats.page_layout import Span
from aes_core.text.source import ExtractedText

# With more, form feeds separate records and not pages.
_MAX_PAGE_COUNT = 20_000
_PAGE_NUMBER_LINE = re.compile(r"(?im)^[ \t]*Page (\d{1,4})(?: of \d{1,4})?[ \t]*$")
# Three or more spaces separate columns.
_SPAN = re.compile(r"\S+(?:\s{1,2}\S+)*")
# In units of the font size.
_CHARACTER_WIDTH, _LINE_HEIGHT = 0.5, 1.2


def extract_paged_text(text: str) -> ExtractedText | None:
    """Return the prose of `text`, located by page, or None if it has no page breaks.

    A page break is a form feed. Without any, consecutive "Page N" lines delimit the pages.
    """
    pages = text.split("\f", _MAX_PAGE_COUNT) if "\f" in text else _split_at_page_numbers(text)
    if not 1 < len(pages) <= _MAX_PAGE_COUNT:
        return None
    from aes_core.data.formats.page_prose import extract_page_prose

    return extract_page_prose(list(map(_find_spans, pages)))


def _split_at_page_numbers(text: str) -> list[str]:
    matches = list(_PAGE_NUMBER_LINE.finditer(text))
    if len(matches) < 2 or [int(match[1]) for match in matches] != [*range(1, len(matches) + 1)]:
        return [text]
    if text[: matches[0].start()].strip().count("\n") < 1:  # The numbers are in headers.
        offsets = [match.start() for match in matches[1:]]
    else:
        offsets = [match.end() for match in matches]
    return [text[start:end] for start, end in pairwise([0, *offsets, len(text)])]


def _find_spans(page: str) -> list[Span]:
    return [
        Span(
            " ".join(match[0].split()),
            match.start() * _CHARACTER_WIDTH,
            match.end() * _CHARACTER_WIDTH,
            index * _LINE_HEIGHT,
            size=1,
        )
        for index, line in enumerate(page.split("\n"))
        for match in _SPAN.finditer(line.expandtabs())
    ]
