"""Log messages and progress bars, both on standard error."""

import logging
import re
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

log = logging.getLogger("aes")

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def escape_control_characters(text: str) -> str:
    """Return `text` with control characters escaped, so that a terminal does not execute them."""
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)


def show_progress[T](items: Iterable[T], label: str, unit: str, **options: Any) -> "tqdm[T]":
    """Wrap `items` in a progress bar that appears only on a terminal, after half a second.

    Args:
        items: The iterable to wrap.
        label: The text before the bar.
        unit: The plural name of an item.
        **options: Further arguments of `tqdm`.
    """
    return tqdm(items, label, unit=f" {unit}", disable=None, leave=False, delay=0.5, **options)


class ConsoleHandler(logging.StreamHandler):  # type: ignore[type-arg]
    """Writes escaped log messages above any active progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        tqdm.write(escape_control_characters(self.format(record)), file=self.stream)
