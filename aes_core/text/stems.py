"""Stems, their integer ids, and stop words."""

import re
import zlib
from collections.abc import Callable, Sequence
from functools import cache

from aes_core.text.tokens import cache_by_word, tokenize_sentence

_STOP_WORD_LISTING = """
    a an the this that these those some any each every either neither no all both few many much
    more most less least other others another such same own several
    i me my mine we us our ours you your yours he him his she her hers it its they them their
    theirs myself ourselves yourself himself herself itself themselves one ones two three
    who whom whose which what when where why how whether there here
    am is are was were be been being have has had having do does did doing done
    can could may might must shall should will would ca wo n't 's 're 've 'll 'd 'm
    about above across after against along among around as at before behind below between beyond by
    down during for from in inside into like near of off on onto out over per since than through
    to toward towards under until up upon via with within without
    and or nor but so yet if then because although though while unless however also not
    very too just only even still again ever never now once already often
    say says said told according get gets got mr mrs ms
"""
_NEUTRAL_WORD_LISTING = """
    a an the this that these those it its there is are was were be been being has have had
    do does did will 's 're 've 'll of on in at as and also say says said told according mr mrs ms
"""

STOP_WORDS = frozenset(_STOP_WORD_LISTING.split())
NEUTRAL_WORDS = frozenset(_NEUTRAL_WORD_LISTING.split())
"""Stop words that can be added to a sentence or removed from it without changing its facts."""
NEGATIONS = frozenset(["no", "not", "n't", "never", "neither", "nor", "without"])

# Starting with a character class, not with \b, lets the search skip to each capital.
_UPPERCASE_WORD = re.compile(r"[A-Z](?<!\w.)[A-Z]{1,4}\b")
# An all-uppercase text with more words is a heading, not a list of acronyms.
_MAX_CONSECUTIVE_ACRONYMS = 3
_UPPERCASE_PASSAGE = re.compile(r"\b[A-Z]+\b(?:[\s\"“”/-]+[A-Z]+\b){2,}")


@cache_by_word
def stem_word(word: str) -> str:
    """Return the Porter stem of the lowercase `word`, as rouge-score computes it."""
    return _load_porter_stemmer()(word) if len(word) > 3 else word


@cache_by_word
def get_stem_id(token: str) -> int:
    """Return a positive hash of the stem of `token`, or 0 for punctuation."""
    return hash_stem(stem_word(token))


def hash_stem(stem: str) -> int:
    """Return a positive hash of `stem`, or 0 for punctuation."""
    return 1 + zlib.crc32(stem.encode()) if stem.isalnum() or any(map(str.isalnum, stem)) else 0


def stem_ids(sentence: str) -> list[int]:
    """Return the stem id of each token of `sentence`, without punctuation."""
    return list(filter(None, map(get_stem_id, tokenize_sentence(sentence))))


@cache
def stop_stems() -> Sequence[int]:
    """Return the sorted stem ids of the English stop words."""
    return sorted(set(map(get_stem_id, STOP_WORDS)))


def find_acronyms(text: str) -> set[str]:
    """Return, in lowercase, the stop words that `text` writes in uppercase, such as WHO and US."""
    if not _find_uppercase_stop_words(text):
        return set()
    if text.isupper() and len(text.split()) > _MAX_CONSECUTIVE_ACRONYMS:
        return set()
    return _find_uppercase_stop_words(_UPPERCASE_PASSAGE.sub(" ", text))


def _find_uppercase_stop_words(text: str) -> set[str]:
    return {word.lower() for word in _UPPERCASE_WORD.findall(text)} & STOP_WORDS


def get_content_stems(sentence: str) -> frozenset[int]:
    """Return the stem ids of the acronyms and the non-stop words of `sentence`."""
    tokens = [token for token in tokenize_sentence(sentence) if token not in STOP_WORDS]
    tokens += [acronym.upper() for acronym in find_acronyms(sentence)]
    return frozenset(map(get_stem_id, tokens)) - {0}


@cache
def _load_porter_stemmer() -> Callable[[str], str]:
    from nltk.stem.porter import PorterStemmer

    stem: Callable[[str], str] = PorterStemmer().stem
    return stem
