"""The prose of a paginated document: paragraphs that continue across lines, columns and pages."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import regex

from aes_core.data.formats.page_layout import Span, find_columns, remove_running_lines
from aes_core.text.source import (
    ExtractedText,
    TextBuilder,
    get_line_separator,
    has_final_punctuation,
)

_MAX_SIZE_RATIO = 1.08
_MAX_LINE_DISTANCE_RATIO = 1.3
_FULL_LINE_FRACTION = 0.8
_MIN_FULL_LINE_WIDTH = 8
_MAX_HEADING_LENGTH = 150
_MIN_LETTER_FRACTION = 0.4
# Footnotes, captions and tables may interrupt a sentence at a column or page break.
_MAX_INTERRUPTING_BLOCK_COUNT = 20
_MIN_COMPOUND_PART_LENGTH = 4
_COMPOUND_PREFIXES = frozenset({"self", "well", "non", "third"})
_COMPOUND_SUFFIXES = frozenset({"based", "defined", "level", "oriented", "specific"})

_BULLET = re.compile(r"[•◦▪■□●○‣▶►▸➢✓∙·*] ")
_LIST_ITEM = re.compile(rf"{_BULLET.pattern}|(?:[-–]|\(?(?:\d\d?|[a-z])\)|\d\d?\.|\[\w+\]) ")
_DOT_LEADER = re.compile(r"(?:\. ?){4}[\d ivx,–-]{1,30}$| \. \d{1,3}$|(?:\. ?){8}")
_CAPTION = re.compile(r"(?:Figure|Fig\.|Table|Listing) \d[\d.-]*[:.] |Key ?words: ")
_SECTION_NUMBER = r"(?:(?:\d+|[A-Z])(?:\.\d+)*\.? )?"
_NUMBERED_HEADING = regex.compile(r"\d+(?:\.\d+)+\.? \p{Lu}")
_REFERENCES_HEADING = re.compile(
    rf"(?i){_SECTION_NUMBER}(?:references|bibliography|works cited|literatur(?:verzeichnis)?"
    r"|références|bibliographie|referencias|bibliografía|参考文献)"
)
_CONTENTS_HEADING = re.compile(
    r"(?i)(?:table of )?contents|inhalt(?:sverzeichnis)?|sommaire|目[次录]"
)
_CONTENTS_ENTRY_END = re.compile(r"(?:(?:^|[ .])\d{1,3}| \.)$")
_CITATION = re.compile(r"\b(?:19|20)\d\d[a-z]?\b|^\[\w+\]|https?:|\bdoi\b")
_LIGATURE = re.compile("[\ufb00-\ufb06]")
# TeX's original fonts write an accent as a separate character before its letter.
_COMBINING_ACCENTS = dict(zip("´¨ˆ˜ˇ", "\u0301\u0308\u0302\u0303\u030c", strict=True))
_SEPARATE_ACCENT = re.compile(f"([{''.join(_COMBINING_ACCENTS)}])([aeiouncAEIOU])(?=\\w)")
_MATH_SYMBOL = regex.compile(r"\p{Sm}")
_LETTER_RUN = regex.compile(r"[\p{L}\p{M}]{2,}")
_WORD = regex.compile(r"\p{L}+(?:-\p{L}+)*")
_HYPHENATED_END = regex.compile(r"(?r)(\p{L}[\p{L}-]*)[-\u2010\u00ad]$")


@dataclass(frozen=True, slots=True)
class _Line:
    span: Span
    page: int
    is_full: bool  # whether it reaches the right edge of its column
    ends_column: bool


type _Block = list[_Line]


def extract_page_prose(pages: Sequence[Sequence[Span]]) -> ExtractedText:
    """Return the paragraphs of `pages`, located by page.

    Running lines, headings, contents, code, formulas, captions and references are omitted,
    unless the document has nothing else.
    """
    columns = [
        (number, column)
        for number, spans in enumerate(remove_running_lines(pages), 1)
        for column in find_columns(spans)
        if column
    ]
    if not columns:
        return ExtractedText("")
    line_distance = _find_line_distance([column for _, column in columns])
    blocks = [
        block
        for number, column in columns
        for block in _split_column(column, number, line_distance)
    ]
    body_style = _find_body_style([line for _, column in columns for line in column])
    paragraphs = _merge_blocks(list(_filter_prose(blocks, body_style)) or blocks)
    vocabulary = _build_vocabulary([line for paragraph in paragraphs for line in paragraph])
    builder = TextBuilder()
    for paragraph in paragraphs:
        texts = [_normalize_characters(line.span.text) for line in paragraph]
        if bullet := _BULLET.match(texts[0]):
            texts[0] = texts[0][bullet.end() :]
        separator = "\n\n"
        for line, text, next_text in zip(paragraph, texts, [*texts[1:], ""], strict=True):
            text, next_separator = _resolve_line_end(text, next_text, vocabulary)
            builder.append_text(text.replace("\N{SOFT HYPHEN}", ""), separator, line.page)
            separator = next_separator
    return builder.build_text()


def _find_line_distance(columns: Sequence[Sequence[Span]]) -> float:
    """Return the most frequent distance between the lines of a sentence, in em."""
    distances = Counter(
        round((next_line.baseline - line.baseline) / line.size, 1)
        for column in columns
        for line, next_line in pairwise(column)
        if not has_final_punctuation(line.text)
    )
    return distances.most_common(1)[0][0] if distances else 1.2


def _find_body_style(lines: Sequence[Span]) -> Span:
    """Return a line that has the font size and style of most of the text."""
    lengths: Counter[tuple[float, bool, bool]] = Counter()
    for line in lines:
        lengths[round(line.size, 1), line.is_bold, line.is_monospaced] += len(line.text)
    return Span("", 0, 0, 0, *lengths.most_common(1)[0][0])


def _has_same_size(span: Span, other: Span) -> bool:
    return max(span.size, other.size) <= _MAX_SIZE_RATIO * min(span.size, other.size)


def _split_column(column: Sequence[Span], page: int, line_distance: float) -> Iterator[_Block]:
    """Split the lines of `column` at gaps, font changes, list items and short lines."""
    groups = [[column[0]]]
    for span, next_span in pairwise(column):
        distance = (next_span.baseline - span.baseline) / span.size
        if distance > _MAX_LINE_DISTANCE_RATIO * line_distance or not _has_same_size(
            span, next_span
        ):
            groups.append([])
        groups[-1].append(next_span)
    column_right = sorted(span.right for span in column)[len(column) * 3 // 4]
    for group in groups:
        left = min(span.left for span in group)
        # An indented paragraph, such as an abstract, has its own right edge.
        right = max(span.right for span in group) if len(group) > 2 else column_right
        block: _Block = []
        for span, next_text in zip(group, [*(span.text for span in group[1:]), ""], strict=True):
            # In ragged text a line is full if the next word would not have fitted.
            next_word = next_text.partition(" ")[0]
            end = span.right + min(len(next_word), 15) * span.size / 2
            min_width = max(_FULL_LINE_FRACTION * (right - left), _MIN_FULL_LINE_WIDTH * span.size)
            is_full = end - left >= min_width
            if block and not _continues_block(block[-1], span):
                yield block
                block = []
            block.append(_Line(span, page, is_full, span is column[-1]))
        yield block


def _continues_block(line: _Line, next_span: Span) -> bool:
    text, next_text = line.span.text, next_span.text
    is_finished = has_final_punctuation(text) or text.endswith((":", ";"))
    if _BULLET.match(next_text) or _DOT_LEADER.search(text):
        return False
    if _LIST_ITEM.match(next_text) and (is_finished or not line.is_full):
        return False
    if line.span.is_monospaced and next_span.is_monospaced:
        return True
    if line.span.is_monospaced != next_span.is_monospaced:
        return line.is_full and not is_finished
    return line.is_full or (next_text[0].islower() and not is_finished)


def _filter_prose(blocks: Sequence[_Block], body_style: Span) -> Iterator[_Block]:
    is_in_contents = is_in_references = is_sentence_open = False
    for index, block in enumerate(blocks):
        spans = [line.span for line in block]
        text = " ".join(span.text for span in spans)
        if _CONTENTS_HEADING.fullmatch(text):
            is_in_contents = True
            continue
        if is_in_contents and _CONTENTS_ENTRY_END.search(text):
            continue
        is_in_contents &= not has_final_punctuation(text)
        if _REFERENCES_HEADING.fullmatch(text):
            following = (
                line.span.text for other in blocks[index + 1 : index + 4] for line in other
            )
            is_in_references = any(map(_CITATION.search, following))
        elif _is_heading(spans, text, body_style):
            is_in_references = False
        elif is_in_references and (len(block) < 4 or _CITATION.search(text)):
            continue
        elif _is_prose(spans, text, body_style) or (is_sentence_open and text.endswith(".")):
            is_in_references = False
            is_sentence_open = block[-1].ends_column and block[-1].is_full
            is_sentence_open &= not has_final_punctuation(text)
            yield block


def _is_heading(spans: Sequence[Span], text: str, body_style: Span) -> bool:
    if len(text) > _MAX_HEADING_LENGTH or text.endswith((".", "。", ",")) or text[0].islower():
        return False
    is_large = spans[0].size > _MAX_SIZE_RATIO * body_style.size
    is_bold = all(span.is_bold for span in spans) and not body_style.is_bold
    return is_large or is_bold or (len(spans) == 1 and bool(_NUMBERED_HEADING.match(text)))


def _is_prose(spans: Sequence[Span], text: str, body_style: Span) -> bool:
    if _DOT_LEADER.search(spans[-1].text) or _CAPTION.match(text):
        return False
    if all(span.is_monospaced for span in spans) and not body_style.is_monospaced:
        return False
    if has_final_punctuation(text) and not _MATH_SYMBOL.search(text):
        return True
    is_small = spans[0].size * _MAX_SIZE_RATIO < body_style.size
    if is_small and len(spans) == 1 and not has_final_punctuation(text):
        return False  # a label in a figure or a table
    return sum(map(len, _LETTER_RUN.findall(text))) >= _MIN_LETTER_FRACTION * len(text)


def _merge_blocks(blocks: Sequence[_Block]) -> list[_Block]:
    """Append each block that continues a sentence to the paragraph where the sentence starts."""
    paragraphs: list[_Block] = []
    for block in blocks:
        recent = reversed(paragraphs[-_MAX_INTERRUPTING_BLOCK_COUNT:])
        previous = next(
            (other for other in recent if _has_same_size(other[-1].span, block[0].span)), None
        )
        if previous and _continues_sentence(previous[-1], block[0], paragraphs[-1][-1]):
            previous += block
        else:
            paragraphs.append(block)
    return paragraphs


def _continues_sentence(line: _Line, next_line: _Line, preceding_line: _Line) -> bool:
    """`preceding_line` is directly before `next_line`: `line` itself, or a footnote."""
    text, next_text = line.span.text, next_line.span.text
    if has_final_punctuation(text) or text.endswith(":") or _LIST_ITEM.match(next_text):
        return False
    if not line.is_full or next_line.page > line.page + 2:
        return line is preceding_line and line.ends_column and next_text[0].islower()
    return next_text[0].islower() or preceding_line.ends_column or next_line.page > line.page


def _normalize_characters(text: str) -> str:
    if text.isascii():
        return text
    text = _LIGATURE.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text)
    text = _SEPARATE_ACCENT.sub(lambda match: match[2] + _COMBINING_ACCENTS[match[1]], text)
    return unicodedata.normalize("NFC", text)


def _build_vocabulary(lines: Sequence[_Line]) -> set[str]:
    """Return the lowercase words of `lines`, except the parts of words that a line end splits."""
    vocabulary: set[str] = set()
    starts_inside_word = False
    for line in lines:
        words = _WORD.findall(_normalize_characters(line.span.text).lower())
        ends_inside_word = bool(_HYPHENATED_END.match(line.span.text))
        vocabulary.update(words[starts_inside_word : len(words) - ends_inside_word])
        starts_inside_word = ends_inside_word
    return vocabulary


def _resolve_line_end(text: str, next_text: str, vocabulary: set[str]) -> tuple[str, str]:
    """Return `text` without a hyphen that only splits a word, and the separator that follows."""
    if not next_text or not (end := _HYPHENATED_END.match(text)):
        is_attached = re.search(r"\S[-–—/]$", text[-2:])
        return text, "" if is_attached else get_line_separator(text, next_text)
    if not (start := _WORD.match(next_text)):
        return text, ""
    prefix, suffix = end[1].lower(), start[0].lower()
    if prefix + suffix in vocabulary:
        return text[:-1], ""
    if suffix in ("and", "or", "und", "oder"):  # as in "short- and long-term"
        return text, " "
    is_compound = (
        f"{prefix}-{suffix}" in vocabulary
        or prefix in _COMPOUND_PREFIXES
        or suffix in _COMPOUND_SUFFIXES
        or (start[0][0].isupper() != end[1].isupper() and len(end[1]) > 1)
        or all(
            len(part) >= _MIN_COMPOUND_PART_LENGTH and part in vocabulary
            for part in (prefix, suffix)
        )
        or ("-" in prefix and len(prefix.rpartition("-")[2]) <= 3)
    )
    return (text if is_compound else text[:-1]), ""
