"""The words of a PDF's text layer, with their positions and fonts, from PDFium."""

import ctypes
import math
import re
from collections import defaultdict
from contextlib import closing
from typing import Any, BinaryIO

from aes_core.console import log
from aes_core.data.formats.files import MEGABYTE, NoTextError
from aes_core.data.formats.page_layout import Span, merge_words
from aes_core.data.formats.page_prose import extract_page_prose
from aes_core.errors import InputError
from aes_core.text.sentences import MAX_TEXT_LENGTH, make_text_length_error
from aes_core.text.source import ExtractedText

MAX_PDF_BYTE_COUNT = 200 * MEGABYTE
MAX_PAGE_COUNT = 2_000

# PDFium replaces a hyphen at the end of a line with U+0002, and omits the line break.
_WORD = re.compile(r"[^\s\x02]+\x02?")
_UNMAPPED_CHARACTER = re.compile(r"[\x00-\x1f\x7f-\x9f\ue000-\uf8ff\ufffd-\uffff]")
_FOOTNOTE_NUMBER = re.compile(r"(?:[^\W\d_]{3}|\D[.,;:?!)”])(\d{1,3})[.,;:]?$")
_FOOTNOTE_LABEL = re.compile(r"\d{1,3}(?=[A-Z](?:[a-z]|$))")
_BOLD_FONT = re.compile(rb"(?i)bold|black|demi|-medi|cmbx|sfbx")
_MONOSPACED_FONT = re.compile(rb"(?i)mono(?!type)|courier|consol|menlo|nimbusmon|(cm|sf|tx|sl)tt")
_MAX_SUPERSCRIPT_SCALE = 0.85
# A scanned page may have a stamp or a page number in its text layer.
_MAX_SCANNED_PAGE_LENGTH = 40


def extract_pdf_text(file: BinaryIO, name: str) -> ExtractedText:
    """Return the prose of the seekable `file`, located by page.

    Raises:
        InputError: The file is malformed, encrypted, scanned or too large. The error cites `name`.
    """
    import pypdfium2 as pdfium

    try:
        with closing(pdfium.PdfDocument(file.read())) as document:
            pages, scanned_numbers = _read_pages(document, name)
    except pdfium.PdfiumError as error:
        if error.err_code in (pdfium.raw.FPDF_ERR_PASSWORD, pdfium.raw.FPDF_ERR_SECURITY):
            raise NoTextError(f"{name} is encrypted. Save a copy without a password.") from None
        raise InputError(f"{name} is not a valid PDF. {error}") from None
    if not any(page for number, page in enumerate(pages, 1) if number not in scanned_numbers):
        raise NoTextError(
            f"{name} has no text layer: it is scanned or blank. Add one with an OCR program."
        )
    if scanned_numbers:
        log.warning(
            f"{name}: {len(scanned_numbers):,} of {len(pages):,} pages are images without a text "
            f"layer, starting at page {scanned_numbers[0]}. If they are scanned text, run OCR."
        )
    return extract_page_prose(pages)


def _read_pages(document: Any, name: str) -> tuple[list[list[Span]], list[int]]:
    """Return the spans of each page, and the numbers of the pages that are only images."""
    from pypdfium2 import raw

    if len(document) > MAX_PAGE_COUNT:
        raise InputError(
            f"{name} has {len(document):,} pages, over the limit of {MAX_PAGE_COUNT:,}. "
            "Split it into parts."
        )
    pages, scanned_numbers, total_length = [], [], 0
    for number, page in enumerate(document, 1):
        with closing(page), closing(page.get_textpage()) as text_page:
            length = text_page.count_chars()
            if (total_length := total_length + length) > MAX_TEXT_LENGTH:
                raise make_text_length_error(name)
            pages.append(merge_words(_read_words(text_page.raw, length)))
            images = page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])
            if length <= _MAX_SCANNED_PAGE_LENGTH and next(images, None):
                scanned_numbers.append(number)
    return pages, scanned_numbers


def _read_words(text_page: Any, length: int) -> list[Span]:
    """Return the words in the page's main direction, which excludes stamps and watermarks."""
    from pypdfium2 import raw

    codes = (raw.FPDFText_GetUnicode(text_page, index) for index in range(length))
    text = "".join(chr(min(code, 0x10FFFF)) for code in codes)
    matrix, box = raw.FS_MATRIX(), raw.FS_RECTF()
    x, y, font_name = ctypes.c_double(), ctypes.c_double(), ctypes.create_string_buffer(256)

    def get_font_size(index: int) -> float:
        raw.FPDFText_GetMatrix(text_page, index, matrix)
        return abs(float(raw.FPDFText_GetFontSize(text_page, index))) * math.hypot(
            matrix.c, matrix.d
        )

    words_by_angle: dict[int, list[Span]] = defaultdict(list)
    for match in _WORD.finditer(text):
        word, first, last = match[0], match.start(), match.end() - 1
        if number := _FOOTNOTE_NUMBER.search(word):
            number_size = get_font_size(first + number.start(1))
            if number_size < _MAX_SUPERSCRIPT_SCALE * get_font_size(first):
                word = word[: number.start(1)] + word[number.end(1) :]
        if label := _FOOTNOTE_LABEL.match(word):
            text_size = get_font_size(first + label.end())
            if get_font_size(first) < _MAX_SUPERSCRIPT_SCALE * text_size:
                word, first = word[label.end() :], first + label.end()
        size = get_font_size(first)
        angle = math.atan2(matrix.b, matrix.a)
        cosine, sine = math.cos(angle), math.sin(angle)
        raw.FPDFText_GetCharOrigin(text_page, first, x, y)
        raw.FPDFText_GetLooseCharBox(text_page, last, box)
        raw.FPDFText_GetFontInfo(text_page, first, font_name, len(font_name), None)
        # Coordinates are rotated so that text runs to the right and lines run downwards.
        edges = (
            x.value * cosine + y.value * sine,
            box.left * cosine + box.bottom * sine,
            box.right * cosine + box.top * sine,
        )
        baseline = x.value * sine - y.value * cosine
        if size > 0 and math.isfinite(size + baseline + sum(edges)) and (word := _clean_word(word)):
            is_bold = bool(_BOLD_FONT.search(font_name.value))
            is_monospaced = bool(_MONOSPACED_FONT.search(font_name.value))
            span = Span(word, min(edges), max(edges), baseline, size, is_bold, is_monospaced)
            words_by_angle[round(math.degrees(angle) / 15) % 24].append(span)
    return max(words_by_angle.values(), key=len, default=[])


def _clean_word(word: str) -> str:
    if not word.isascii():
        # PDFium returns a character outside the Basic Multilingual Plane as two surrogates.
        word = word.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
    # Word writes a bullet as a private-use character of the Symbol font.
    if word in ("\uf0b7", "\uf0a7"):
        return "•"
    return _UNMAPPED_CHARACTER.sub("", word.replace("\x02", "-"))
