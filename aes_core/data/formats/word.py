"""Prose extraction from Word documents, in transitional or strict Office Open XML."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any, BinaryIO
from zipfile import ZipFile

from aes_core.data.formats.files import MEGABYTE
from aes_core.data.formats.office import open_archive, require_expanded_size
from aes_core.text.source import has_final_punctuation

MAX_PART_BYTE_COUNT = 50 * MEGABYTE
"""The expanded size of the body's XML. Images are separate parts, which are never read."""

# Built-in styles have English names in every locale.
_NON_PROSE_STYLE = re.compile(
    r"(?i)(heading|toc|index) ?(\d|heading)|(sub)?title|author|date|(\w+ )?caption|bibliography"
    r"|endnote bibliography|table of figures|(source )?code|abstract title"
)
# Tracked deletions, ruby readings, and the second copy of each text box.
_REMOVED_TAGS = ("{*}del", "{*}moveFrom", "{*}rt", "{*}Fallback")
_TEXT_BY_TAG = {"tab": " ", "ptab": " ", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_MAX_HEADING_LENGTH = 100
_MIN_PROSE_CELL_LENGTH = 60


def extract_word_text(file: BinaryIO, name: str) -> str:
    """Return the paragraphs of `file`, without headings, captions, code or data cells.

    Raises:
        InputError: The file is malformed, encrypted or too large. The message cites `name`.
    """
    from lxml.etree import strip_elements

    with open_archive(file, name, ".docx") as archive:
        main_part = _find_main_part(archive, name)
        if (body := _parse_part(archive, main_part, name).find("{*}body")) is None:
            raise ValueError("it has no document body")
        styles_part = posixpath.join(posixpath.dirname(main_part), "styles.xml")
        has_styles = styles_part in archive.namelist()
        styles = _parse_part(archive, styles_part, name) if has_styles else None
    non_prose_styles = {
        style.get(_get_attribute_name(style, "styleId"))
        for style in (() if styles is None else styles.iterfind("{*}style"))
        if _NON_PROSE_STYLE.fullmatch(_get_value(style, "{*}name") or "")
    }
    strip_elements(body, *_REMOVED_TAGS)
    paragraphs = [(element, text) for element in body.iter("{*}p") if (text := _get_text(element))]
    prose = [text for element, text in paragraphs if _is_prose(element, text, non_prose_styles)]
    return "\n\n".join(prose or (text for _, text in paragraphs))


def _parse_part(archive: ZipFile, part: str, name: str) -> Any:
    from lxml import etree

    require_expanded_size(archive.getinfo(part).file_size, MAX_PART_BYTE_COUNT, name)
    with archive.open(part) as stream:
        return etree.parse(stream, etree.XMLParser(resolve_entities=False)).getroot()


def _find_main_part(archive: ZipFile, name: str) -> str:
    for relationship in _parse_part(archive, "_rels/.rels", name):
        if relationship.get("Type", "").endswith("/officeDocument"):
            return str(relationship.get("Target", "")).lstrip("/")
    raise ValueError("it has no main part")


def _get_attribute_name(element: Any, local_name: str) -> str:
    return f"{element.tag.rpartition('}')[0]}}}{local_name}"


def _get_value(element: Any, path: str) -> str | None:
    """Return the `val` of the element at `path`: "" if it has none, or None if it is absent."""
    child = element.find(path)
    return None if child is None else str(child.get(_get_attribute_name(child, "val"), ""))


def _has_property(run: Any, tag: str) -> bool:
    return _get_value(run, f"{{*}}rPr/{{*}}{tag}") not in (None, "0", "false", "off")


def _iter_runs(paragraph: Any) -> Iterator[Any]:
    """Yield the visible runs of `paragraph`, without those of the text boxes in it."""
    for run in paragraph.iter("{*}r"):
        if next(run.iterancestors("{*}p")) is paragraph and not _has_property(run, "vanish"):
            yield run


def _get_text(paragraph: Any) -> str:
    parts = []
    for run in _iter_runs(paragraph):
        for child in run.iterchildren("{*}*"):
            tag = child.tag.rpartition("}")[2]
            parts.append((child.text or "") if tag == "t" else _TEXT_BY_TAG.get(tag, ""))
    return "".join(parts).replace("\N{SOFT HYPHEN}", "").strip()


def _is_prose(paragraph: Any, text: str, non_prose_styles: set[str]) -> bool:
    if (_get_value(paragraph, "{*}pPr/{*}pStyle") or "") in non_prose_styles:
        return False
    if has_final_punctuation(text):
        return True
    if next(paragraph.iterancestors("{*}tc"), None) is not None:
        return len(text) >= _MIN_PROSE_CELL_LENGTH
    # A heading may be formatted directly, without a style.
    runs = (run for run in _iter_runs(paragraph) if (run.findtext("{*}t") or "").strip())
    return len(text) > _MAX_HEADING_LENGTH or not all(_has_property(run, "b") for run in runs)
