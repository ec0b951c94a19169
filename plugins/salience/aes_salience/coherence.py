"""Heuristics for sentences that read badly out of context."""

import re
import string

import regex

from aes_core.plugin import Sentence

_ANAPHOR_OR_CONNECTIVE = re.compile(
    r"""(?ix) \W* (?:
        he | she | they | his | her | their | its | these | such | the \s latter
        | those (?! \s who ) | both (?! \s \w+ \s and \b )
        | it (?! \W+ (?: is | was | s ) \W+ \w+ \W+ (?: that | to | whether ) \b )
        | (?: this | that )
          (?! \W+ (?: paper | work | study | article | report | week | month | year ) \b )
        | but | and | or | so (?! \s far ) | yet | however | meanwhile | also | still | instead
        | then | thus | hence | therefore | moreover | furthermore | nevertheless | nonetheless
        | consequently | besides | similarly | likewise | additionally
        | in \s addition | as \s a \s result | for \s example
    ) (?! [\w-] )"""
)
_MIN_PROSE_WORDS = 6
_MAX_NON_LETTER_FRACTION = 0.4
_MAX_SYMBOL_COUNT = 3
_ASCII_LETTERS = string.ascii_letters.encode()
_LETTERS = regex.compile(r"[\p{L}\p{M}]+")
_SYMBOL = regex.compile(r"[\p{Sm}{}\\^_]")
_ADDRESS = re.compile(r"(?:https?://|www\.)\S+|\S+@\w\S+")
# Closing quotes and footnote numbers may follow the terminator. A list item needs none.
_TERMINATOR = regex.compile(r"[\p{Sentence_Terminal};…]\P{L}*$")
_LIST_MARKER = re.compile(r"[-*+•◦▪‣·]\s")


def is_prose(sentence: Sentence) -> bool:
    """Return whether `sentence` is no heading, fragment, formula, bare URL or filler turn."""
    text = sentence.text
    if "@" in text or "/" in text or "www." in text:
        text = _ADDRESS.sub("", text)
    if not (_TERMINATOR.search(text[-20:]) or _LIST_MARKER.match(text)):
        return False
    # Deleting the ASCII letters first leaves few characters for the slower Unicode patterns.
    characters = "".join(text.split())
    remainder = characters.encode(errors="replace").translate(None, _ASCII_LETTERS).decode()
    non_letters = remainder if remainder.isascii() else _LETTERS.sub("", remainder)
    return (
        len(non_letters) <= _MAX_NON_LETTER_FRACTION * len(characters)
        and len(_SYMBOL.findall(non_letters)) <= _MAX_SYMBOL_COUNT
        and Sentence(0, text, 0, len(text)).words >= _MIN_PROSE_WORDS
    )


def depends_on_previous_sentence(sentence: Sentence) -> bool:
    """Return whether `sentence` is not first and starts with an English anaphor or connective."""
    return sentence.index > 0 and bool(_ANAPHOR_OR_CONNECTIVE.match(sentence.text))


def has_unbalanced_quotes(sentence: Sentence) -> bool:
    """Return whether `sentence` holds only one end of a quotation."""
    text = sentence.text
    return text.count("“") != text.count("”") or text.count('"') % 2 == 1
