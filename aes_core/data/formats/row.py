"""The default names of the fields of corpus rows."""

import re
from collections.abc import Collection, Sequence

DEFAULT_FIELD_NAMES = {
    "text": ("text", "article", "document", "dialogue", "story", "body", "content", "source"),
    "summary": ("summary", "highlights", "abstract", "tldr", "target", "reference", "headline"),
    "references": ("references", "summaries"),
    "id": ("id", "url"),
    "documents": ("documents", "articles", "texts"),
    "query": ("query",),
    "density": ("density_bin",),
}
"""By role, in order of preference."""

DOCUMENT_SEPARATOR = re.compile(r"\|{5}|story_separator_special_tag")
"""Between the articles of a Multi-News cluster, in its raw and preprocessed releases."""


def split_documents(text: str) -> list[str]:
    """Return the non-blank parts of `text` between document separators."""
    return list(filter(None, map(str.strip, DOCUMENT_SEPARATOR.split(text))))


def normalize_field_name(name: str) -> str:
    """Return `name` in the form used for comparison."""
    return name.strip().casefold()


def find_field(fields: Collection[str], names: Sequence[str]) -> str | None:
    """Return the key in `fields` for the first of `names` that matches, ignoring case, or None."""
    keys = {normalize_field_name(key): key for key in fields}
    for name in names:
        # Among the default names, "source" without "target" is usually the publisher.
        if name == "source" and len(names) > 1 and "target" not in keys:
            continue
        if key := name if name in fields else keys.get(normalize_field_name(name)):
            return key
    return None


def get_text_field_names(text_field: str | None) -> tuple[str, ...]:
    """Return the normalized names of the document field: `text_field`, or the defaults."""
    if text_field:
        return (normalize_field_name(text_field),)
    return (*DEFAULT_FIELD_NAMES["text"], *DEFAULT_FIELD_NAMES["documents"])


def format_field_option(role: str) -> str:
    """Return the option that sets the field name for `role`, for error messages."""
    option = f"data.{role}_field"
    return f"{option} (in aes summarize: --text-field)" if role == "text" else option
