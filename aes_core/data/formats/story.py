"""A CNN/DailyMail .story file: the article, then each sentence of its summary after a marker."""

import re
from pathlib import Path

from aes_core.text.source import Row

_MARKER = re.compile(r"^[^\S\n]*@highlight[^\S\n]*$", re.MULTILINE)


def read_story(content: str, name: str) -> Row:
    """Return the row for the `content` of the file `name`, whose stem is the id."""
    article, *highlights = map(str.strip, _MARKER.split(content))
    return Row(
        name,
        {
            "id": re.sub(r"(?i)\.story(\.\w+)?$", "", Path(name).name),
            "text": article,
            "summary": highlights,
        },
    )
