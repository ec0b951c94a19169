"""The tokens and stems that ROUGE compares."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import chain

import regex

from aes_core.text.languages import detect_language, is_latin_script
from aes_core.text.sentences import Sentence
from aes_core.text.stems import stem_word
from aes_core.text.tokens import UNSPACED_SCRIPTS, cache_by_word

Stems = list[list[str]]
"""A text as ROUGE sees it: the stems of each sentence."""

# English is tokenized exactly as in rouge-score, so that figures match published ones.
# That would cut accented words and drop other scripts, so other languages keep every letter.
_ENGLISH_TOKEN = re.compile("[a-z0-9]+")
_UNICODE_TOKEN = regex.compile(
    rf"(?V1)[{UNSPACED_SCRIPTS}]"
    rf"|[[\p{{L}}\p{{N}}]--[{UNSPACED_SCRIPTS}]][\w--_--[{UNSPACED_SCRIPTS}]]*"
)
_NON_ASCII_WORD_CHARACTER = re.compile(r"[^\W\x00-\x7f]|[\u0300-\u036f]")


def uses_english_tokens(sentences: Iterable[Sentence]) -> bool:
    """Return whether rouge-score's tokenizer suits `sentences`. Compared texts need one answer."""
    text = " ".join(sentence.text for sentence in sentences)
    if text.isascii() or not _NON_ASCII_WORD_CHARACTER.search(text):
        return True
    return is_latin_script(text) and detect_language(text).code == "en"


def tokenize_for_rouge(text: str, is_english: bool = True) -> list[str]:
    """Return the lowercase, unstemmed tokens of `text`: only ASCII ones if `is_english`."""
    if is_english:
        return _ENGLISH_TOKEN.findall(text.lower())
    return _UNICODE_TOKEN.findall(unicodedata.normalize("NFC", text).replace("İ", "i").lower())


def stem_sentences(sentences: Iterable[Sentence], is_english: bool | None = None) -> Stems:
    """Return the stems of each of `sentences`. If `is_english` is None, it is detected in them."""
    sentences = list(sentences)
    if is_english is None:
        is_english = uses_english_tokens(sentences)
    stem_tokens = _stem_english_tokens if is_english else _stem_unicode_tokens
    return [flatten_stems(map(stem_tokens, sentence.text.split())) for sentence in sentences]


@cache_by_word
def _stem_english_tokens(word: str) -> tuple[str, ...]:
    return tuple(map(stem_word, tokenize_for_rouge(word)))


@cache_by_word
def _stem_unicode_tokens(word: str) -> tuple[str, ...]:
    return tuple(map(stem_word, tokenize_for_rouge(word, is_english=False)))


def flatten_stems(stems: Iterable[Iterable[str]]) -> list[str]:
    """Return the `stems` of all sentences as one list."""
    return list(chain.from_iterable(stems))
