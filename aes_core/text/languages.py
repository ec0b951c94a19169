"""Language detection, and each language's stop words, stemmer and word segmentation."""

import re
import threading
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from itertools import chain
from typing import Any

import regex

from aes_core.errors import InputError
from aes_core.text.stems import NEGATIONS, STOP_WORDS, find_acronyms
from aes_core.text.tokens import UNSPACED_SCRIPTS, cache_by_word, tokenize_word

_DETECTION_LENGTH = 1000
# Text with this fraction of English stop words needs no detector.
_ENGLISH_STOP_WORD_FRACTION = 0.25
# English stop words that are frequent in other languages too.
_SHARED_STOP_WORDS = frozenset(["a", "i", "in", "is", "me", "no", "do", "to", "as", "on", "an"])
_ENGLISH_ONLY_STOP_WORDS = STOP_WORDS - _SHARED_STOP_WORDS
_MIN_ACCENTED_WORDS = 4
# The detector's codes that differ from ISO 639-1. It often reports Indonesian as Malay.
_DETECTOR_CODES = {"iw": "he", "fil": "tl", "ms": "id"}

_UNSPACED_RUN = regex.compile(rf"([{UNSPACED_SCRIPTS}][{UNSPACED_SCRIPTS}ー]*)")
_NON_LATIN_LETTER = regex.compile(r"(?V1)[\p{L}--\p{Latin}]")
_LETTERS = re.compile(r"[^\W\d_]+")
_SURROGATE = re.compile("[\ud800-\udfff]")

# Stemmers and the detector keep state between calls, so calls are serialized.
_LIBRARY_LOCK = threading.Lock()


@dataclass(frozen=True)
class Language:
    """The word-level rules of one language. `get_language` and `detect_language` return these.

    Attributes:
        code: The ISO 639-1 code.
    """

    code: str

    @cached_property
    def stop_words(self) -> frozenset[str]:
        """The lowercase stop words. The set is empty for a language without a list."""
        if self.code == "en":
            return STOP_WORDS
        import stopwordsiso

        content_words = _load_language_table()[self.code].get("content_words", "").split()
        return frozenset(stopwordsiso.stopwords(self.code)).difference(content_words)

    @cached_property
    def negations(self) -> frozenset[str]:
        """The tokens that may negate a sentence. Without a list of them, any stop word may."""
        if self.code == "en":
            return NEGATIONS
        listing = _load_language_table()[self.code].get("negations", "")
        return frozenset(listing.split()) or self.stop_words

    def stem_word(self, word: str) -> str:
        """Return the Snowball stem of the lowercase `word`, or `word` if there is no stemmer."""
        if (stemmer := _load_stemmer(self.code)) is None:
            return word
        with _LIBRARY_LOCK:
            return stemmer.stemWord(word) or word

    def segment_words(self, text: str) -> list[str]:
        """Return the lowercase words of `text`, without punctuation.

        Scripts without spaces, such as Thai, Chinese and Japanese, are segmented by a dictionary.
        """
        if self.code == "tr":
            text = text.replace("İ", "i").replace("I", "ı")
        words: list[str] = []
        # The odd parts are the runs of unspaced script.
        for index, part in enumerate([text] if text.isascii() else _UNSPACED_RUN.split(text)):
            if index % 2:
                words += iter_segments(part)
            else:
                words += [token for word in part.split() for token in tokenize_word(word)]
        return [word for word in words if word.isalnum() or any(map(str.isalnum, word))]

    def get_content_stems(self, text: str) -> list[str]:
        """Return, in order, the stems of the words of `text` that are not stop words.

        A stop word that `text` writes as an acronym, such as WHO, is kept, in uppercase.
        """
        if (acronyms := find_acronyms(text)) or has_unspaced_script(text):
            return self._compute_content_stems(text, acronyms)
        return list(chain.from_iterable(map(_get_word_analyzer(self), text.split())))

    def _compute_content_stems(self, text: str, acronyms: Container[str] = ()) -> list[str]:
        stop_words = self.stop_words
        return [
            word.upper() if word in stop_words else self.stem_word(word)
            for word in self.segment_words(text)
            if word not in stop_words or word in acronyms
        ]


@cache
def _get_word_analyzer(language: Language) -> Callable[[str], list[str]]:
    """Return a memoized function from one word of `language` to its content stems."""
    return cache_by_word(language._compute_content_stems)


def get_language(code: str) -> Language:
    """Return the language with the ISO 639-1 `code`. Case and a region ("pt-BR") are ignored.

    Raises:
        InputError: `code` is not a supported language.
    """
    table = _load_language_table()
    base_code = re.split("[-_]", code)[0].lower() if isinstance(code, str) else None
    if base_code not in table:
        raise InputError(f"Unknown language code {code!r}. Use one of: {', '.join(table)}.")
    return _create_language(base_code)


def detect_language(text: str) -> Language:
    """Return the language of the first 1,000 characters of `text`, or English if it is unclear."""
    english = _create_language("en")
    prefix = _SURROGATE.sub(" ", text[: 4 * _DETECTION_LENGTH].lstrip()[:_DETECTION_LENGTH])
    words = _LETTERS.findall(prefix.lower())
    is_latin = is_latin_script(prefix)
    english_count = sum(map(_ENGLISH_ONLY_STOP_WORDS.__contains__, words))
    if is_latin and english_count >= _ENGLISH_STOP_WORD_FRACTION * len(words):
        return english
    with _LIBRARY_LOCK:
        result = _load_detector().FindLanguage(prefix)
    code = _DETECTOR_CODES.get(result.language, result.language)
    if code == "en" or code not in _load_language_table():
        return english
    language = _create_language(code)
    if not is_latin:
        return language
    # The detector is overconfident on short text, so stop words or accents have to confirm it.
    evidence = {word for word in words if word in language.stop_words and word not in STOP_WORDS}
    evidence_count = sum(word in evidence for word in words)
    has_stop_words = len(evidence) > 1 and evidence_count > english_count
    accented_count = sum(not word.isascii() for word in words)
    has_accents = accented_count >= _MIN_ACCENTED_WORDS and not english_count
    return language if has_stop_words or has_accents else english


def is_latin_script(text: str) -> bool:
    """Return whether at least three quarters of the letters at the start of `text` are Latin."""
    if (prefix := text[:_DETECTION_LENGTH]).isascii():
        return True
    return 4 * len(_NON_LATIN_LETTER.findall(prefix)) <= sum(map(str.isalpha, prefix))


def has_unspaced_script(text: str) -> bool:
    """Return whether `text` has a character of a script without spaces between words."""
    return not text.isascii() and bool(_UNSPACED_RUN.search(text))


def iter_segments(text: str) -> Iterator[str]:
    """Yield ICU's words, spaces and punctuation of `text`. Their lengths sum to its length."""
    from icu4py.breakers import WordBreaker

    # ICU selects a dictionary by script, not by locale.
    return iter(WordBreaker(_SURROGATE.sub("\ufffd", text), "en"))


def load_language_data(name: str) -> dict[str, dict[str, Any]]:
    """Return the tables, by language code, of the file `name` in `language_data`."""
    import tomllib

    path = files("aes_core.text") / "language_data" / name
    return tomllib.loads(path.read_text(encoding="utf-8"))


@cache
def _load_language_table() -> dict[str, dict[str, Any]]:
    return dict(sorted(load_language_data("languages.toml").items()))


@cache
def _create_language(code: str) -> Language:
    return Language(code)


@cache
def _load_stemmer(code: str) -> Any:
    if not (algorithm := _load_language_table()[code].get("stemmer")):
        return None
    import Stemmer

    return Stemmer.Stemmer(algorithm)


@cache
def _load_detector() -> Any:
    import gcld3

    return gcld3.NNetLanguageIdentifier(min_num_bytes=0, max_num_bytes=3 * _DETECTION_LENGTH)
