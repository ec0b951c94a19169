"""SubRip (SRT) and WebVTT subtitles as running text, with one paragraph per speaker turn."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass

import regex

from aes_core.errors import InputError
from aes_core.text.source import ExtractedText, TextBuilder, get_line_separator

_TIMESTAMP = r"(?:\d{1,4}:)?\d\d?:\d\d?(?:[.,]\d{1,3})?"
_TIMING = re.compile(rf"\s*({_TIMESTAMP})\s*-->\s*({_TIMESTAMP})(?![\d:])")

_VOICE_TAG = re.compile(r"<v(?:\.[^\s<>]*+)?\s++([^<>]++)>")
_MARKUP = re.compile(r"<rt>[^<]*|</?[A-Za-z][^<>]*>|<\d[\d:.]*>|\{\\[^{}]*\}")
_SOUND_DESCRIPTION = re.compile(r"\[[^\[\]]*\]|^\([^()]*\)$|\([A-Z ]{6,}\)|[♪♫]")
_TURN_MARKER = re.compile(r"(?:>>+|[-–—](?![\d-]))\s*")
_SPEAKER_LABEL = regex.compile(r"(\p{Lu}[\w.'’-]*(?: [\p{Lu}\d][\w.'’-]*){0,3}): +")
# After a longer pause, a line that does not start in lowercase starts a paragraph.
_MAX_PAUSE_SECONDS = 3
# Scrolling captions repeat a line in cues that follow each other without a pause.
_MAX_SCROLLING_PAUSE_SECONDS = 0.02


@dataclass(frozen=True)
class _Cue:
    start_time: float
    end_time: float
    lines: list[str]


def extract_subtitle_text(source: str, name: str) -> ExtractedText:
    """Return the speech in `source`, located by the start time of each cue.

    Raises:
        InputError: `source` has no cue, or a malformed timing line. The message cites `name`.
    """
    builder, speaker, previous_line = TextBuilder(), None, ""
    previous_cue = _Cue(0, 0, [])
    for cue in _iter_cues(source, name):
        pause = cue.start_time - previous_cue.end_time
        lines = cue.lines
        is_scrolling = max(len(lines), len(previous_cue.lines)) > 1
        if is_scrolling and pause <= _MAX_SCROLLING_PAUSE_SECONDS:
            lines = lines[_count_repeated_lines(previous_cue.lines, lines) :]
        for index, line in enumerate(lines):
            starts_paragraph = index == 0 and pause > _MAX_PAUSE_SECONDS and not line[0].islower()
            if marker := _TURN_MARKER.match(line):
                line, starts_paragraph, speaker = line[marker.end() :], True, None
            if label := _SPEAKER_LABEL.match(line):
                if label[1] == speaker and not starts_paragraph:
                    line = line[label.end() :]
                else:
                    speaker, starts_paragraph = label[1], True
            if line:
                separator = "\n\n" if starts_paragraph else get_line_separator(previous_line, line)
                builder.append_text(line, separator, start_time=cue.start_time)
                previous_line = line
        previous_cue = cue
    return builder.build_text()


def _count_repeated_lines(previous_lines: list[str], lines: list[str]) -> int:
    return next((count for count in (3, 2, 1) if previous_lines[-count:] == lines[:count]), 0)


def _iter_cues(source: str, name: str) -> Iterator[_Cue]:
    lines = source.split("\n")
    is_webvtt = source.lstrip().startswith("WEBVTT")
    timings = []
    for index, line in enumerate(lines):
        if timing := _TIMING.match(line):
            timings.append((index, timing))
        elif "-->" in line and re.match(r"\s*\d+:", line):
            raise InputError(
                f"{name} line {index + 1}: {line[:60]!r} is not a valid timing. "
                "Write it as 00:00:01,000 --> 00:00:04,200."
            )
    if not timings:
        if source.strip() and not is_webvtt:
            raise InputError(f"{name} has no subtitle timings. For plain text, rename it to .txt.")
        return
    end_indices = [*(index for index, _ in timings[1:]), len(lines)]
    for (index, timing), end_index in zip(timings, end_indices, strict=True):
        content = lines[index + 1 : end_index]
        # The line directly above the next timing is that cue's identifier.
        if end_index < len(lines) and content:
            follows_blank_line = len(content) > 1 and not content[-2].strip()
            if follows_blank_line or content[-1].strip("\ufeff ").isdecimal():
                content.pop()
        # In WebVTT an empty line ends the cue, and comments or styles may follow.
        if is_webvtt and "" in content:
            content = content[: content.index("")]
        yield _Cue(_parse_time(timing[1]), _parse_time(timing[2]), _clean_lines(content))


def _parse_time(timestamp: str) -> float:
    parts = reversed(timestamp.replace(",", ".").split(":"))
    return round(float(sum(float(part) * 60**power for power, part in enumerate(parts))), 3)


def _clean_lines(lines: list[str]) -> list[str]:
    text = html.unescape(_MARKUP.sub("", _VOICE_TAG.sub(r"\n\1: ", "\n".join(lines))))
    text = _SOUND_DESCRIPTION.sub("", text.replace("\\N", "\n").strip())
    return [" ".join(line.split()) for line in text.split("\n") if line.strip()]
