"""Tokenization and word counting.

A *word* is what lies between spaces. A *token* is a lowercase part of a word: "Isn't," has the
tokens "is", "n't" and ",".
"""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache

import regex

UNSPACED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
"""Scripts without spaces between words, in which each character counts as one word."""

BULLETS = tuple("-*+•◦▪‣·")

_WORD_CACHE_SIZE = 200_000
_TOKEN = regex.compile(rf"(?V1)n't|'(?:s|re|ve|ll|d|m)\b|[\w--[{UNSPACED_SCRIPTS}]]+|\S")
# str.split also treats \x1c to \x1f as whitespace.
_WORD = regex.compile(rf"[{UNSPACED_SCRIPTS}]\p{{P}}*|[^\s\x1c-\x1f{UNSPACED_SCRIPTS}]+")
_UNSPACED_SUPERSET = re.compile("[\u0e00-\u1fff\u2e80-\U0003ffff]")
_SINGLE_QUOTE = re.compile("[‘’‚`]")
_DOUBLE_QUOTE = re.compile("[“”„«»]|''")
_INVISIBLE_CHARACTER = re.compile("[\u00ad\u200b\u2060\ufeff]")


def cache_by_word[T](function: Callable[[str], T]) -> Callable[[str], T]:
    """Memoize `function`, a pure function of one word, in a bounded cache."""
    return lru_cache(_WORD_CACHE_SIZE)(function)


def tokenize_sentence(sentence: str) -> list[str]:
    """Return the tokens of `sentence`: at least one, and the same for raw and pretokenized text."""
    return [token for word in split_words(sentence) for token in tokenize_word(word)] or [sentence]


def split_words(sentence: str) -> list[str]:
    """Return the words of `sentence`, without a leading bullet."""
    words = sentence.split()
    if len(words) > 1 and words[0] in BULLETS:
        # A final period keeps a list item from looking like a heading.
        return words[1:] if words[-1].endswith((".", "!", "?", ":")) else [*words[1:], "."]
    return words


@cache_by_word
def tokenize_word(word: str) -> tuple[str, ...]:
    """Return the tokens of `word`, after normalizing case, quotes and compatibility characters."""
    if word.isascii() and word.isalnum():
        return (word.lower(),)
    if word.isascii() and word[:-1].isalnum() and word[-1] in ",.":
        return word[:-1].lower(), word[-1]
    normalized = _INVISIBLE_CHARACTER.sub("", unicodedata.normalize("NFKC", word)).lower()
    normalized = _DOUBLE_QUOTE.sub('"', _SINGLE_QUOTE.sub("'", normalized))
    return tuple(_TOKEN.findall(normalized.replace("n't", " n't")))


def find_token_offsets(sentence: str) -> list[tuple[int, int]]:
    """Return the (start, end) in `sentence` of each token of `tokenize_sentence`.

    If normalization changes a word's length, each of its tokens spans the whole word. The period
    that is appended to a list item has an empty span.
    """
    offsets, position = [], 0
    raw_words = sentence.split()
    if len(raw_words) > 1 and raw_words[0] in BULLETS:
        position = sentence.index(raw_words[0]) + 1
    for word in split_words(sentence):
        start = sentence.find(word, position)
        if start < 0:
            offsets.append((position, position))
            continue
        position = start + len(word)
        tokens = tokenize_word(word)
        is_aligned = sum(map(len, tokens)) == len(word)
        for token in tokens:
            offsets.append((start, start + len(token)) if is_aligned else (start, position))
            if is_aligned:
                start += len(token)
    return offsets or [(0, len(sentence))]


def count_words(text: str) -> int:
    """Count the words of `text` by spaces, and by characters in scripts without spaces."""
    is_spaced = text.isascii() or not _UNSPACED_SUPERSET.search(text)
    return len(text.split() if is_spaced else find_word_starts(text))


def find_word_starts(text: str) -> list[int]:
    """Return the offset in `text` of each word that `count_words` counts."""
    return [match.start() for match in _WORD.finditer(text)]
