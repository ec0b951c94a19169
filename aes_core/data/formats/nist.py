"""The SGML documents and topics of NIST's DUC conferences."""

import html
import re

DOCUMENT_START = re.compile(r"\s*<DOC>")

# Newswire typesetting codes, such as &QL; and &UR;.
_TYPESETTING_CODE = re.compile(r"&(?!AMP;)[A-Z][A-Za-z0-9]+;")
_TAG = re.compile(r"</?[A-Za-z][^<>]*>")


def find_elements(source: str, tag: str) -> list[str]:
    """Return the content of each `tag` element in the SGML `source`."""
    parts = re.split(f"(?i)<{tag}>", source)[1:]
    return [re.split(f"(?i)</{tag}>", part, maxsplit=1)[0].strip() for part in parts]


def extract_nist_text(source: str) -> str:
    """Return the paragraphs of the TEXT elements in `source`, separated by blank lines."""
    parts = (part for text in find_elements(source, "TEXT") for part in _TAG.split(text))
    paragraphs = (html.unescape(_TYPESETTING_CODE.sub("", part)).strip() for part in parts)
    return "\n\n".join(filter(None, paragraphs))
