"""Splitting a text into sentences, each a verbatim span."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

from aes_core.errors import InputError
from aes_core.text.abbreviations import WordLists, load_word_lists
from aes_core.text.blocks import SPEAKER_LABEL, find_blocks, find_labels, find_turns
from aes_core.text.boundaries import find_sentence_spans
from aes_core.text.languages import has_unspaced_script, iter_segments
from aes_core.text.tokens import count_words, find_word_starts

Text = str | Sequence[str]
"""A string, or the list of its sentences."""

MAX_TEXT_LENGTH = 20_000_000
"""In characters: about three million words."""

# A span with more words is not one sentence, and is split into chunks.
_MAX_SENTENCE_WORDS = 120
_MAX_UNPUNCTUATED_WORDS = 60
_CHUNK_WORDS = 30
_CLAUSE_PUNCTUATION = frozenset(".,;:!?，、；。")


@dataclass(frozen=True, slots=True)
class Sentence:
    """The sentence with the zero-based `index` in a text, which is that text's `[start:end]`.

    In a transcript, `speaker` is set for every sentence of a turn. Only the `text` of the turn's
    first sentence includes the label.
    """

    index: int
    text: str
    start: int
    end: int
    speaker: str | None = field(default=None, kw_only=True)

    @property
    def words(self) -> int:
        """The word count."""
        return count_words(self.text)

    @property
    def normalized_text(self) -> str:
        """The text without differences of case and spacing."""
        return " ".join(self.text.casefold().split())


def get_document_index(sentence: Sentence) -> int:
    """Return the index of the document of `sentence`, which is 0 unless there are several."""
    return getattr(sentence, "document", 0)


def get_sentence_position(sentence: Sentence) -> tuple[int, int]:
    """Return the index of the document of `sentence`, and its own index."""
    return get_document_index(sentence), sentence.index


def split_sentences(
    text: Text, language: str | None = None, abbreviations: Iterable[str] = ()
) -> list[Sentence]:
    """Return the sentences of `text` in order. Only whitespace lies between them.

    Args:
        text: A string, or a list that is already split. The offsets of a list refer to
            `"\\n".join(text)`, and a blank entry is skipped but keeps its index.
        language: A language code, which adds that language's ambiguous abbreviations and ordinals.
            None applies the unambiguous rules of all languages.
        abbreviations: More abbreviations, such as "Tbsp.", after which no sentence ends.

    Raises:
        InputError: `text` has another type, or is over the size limit; `language` is unknown;
            or `abbreviations` is not a list of strings.
    """
    validate_text(text)
    word_lists = load_word_lists(language, validate_abbreviations(abbreviations))
    if isinstance(text, str):
        return _split_string(text, word_lists)
    return _convert_entries(text, word_lists)


def validate_abbreviations(abbreviations: Iterable[str]) -> tuple[str, ...]:
    """Return `abbreviations` as a tuple. Anything but a list of strings raises `InputError`."""
    is_iterable = isinstance(abbreviations, Iterable) and not isinstance(abbreviations, str)
    titles = tuple(abbreviations) if is_iterable else ()
    if not is_iterable or not all(isinstance(title, str) for title in titles):
        raise InputError(f"abbreviations must be a list of strings, not {abbreviations!r:.40}.")
    return titles


def validate_text(text: Text, name: str = "The text") -> None:
    """Raise an `InputError` that cites `name` unless `text` is a `Text` within the size limit."""
    parts = [text] if isinstance(text, str) else text
    if not isinstance(parts, Sequence) or not all(isinstance(part, str) for part in parts):
        raise InputError(f"{name} must be a string or a list of sentences, not {text!r:.40}.")
    if count_characters(text) > MAX_TEXT_LENGTH:
        raise make_text_length_error(name)


def count_characters(text: Text) -> int:
    """Return the length of `text`, or the total length of its sentences."""
    return len(text) if isinstance(text, str) else sum(map(len, text))


def join_text(text: Text, separator: str) -> str:
    """Return `text` if it is a string, or else its sentences joined by `separator`."""
    return text if isinstance(text, str) else separator.join(text)


def make_text_length_error(name: str) -> InputError:
    """Return the error for the text `name`, which exceeds `MAX_TEXT_LENGTH`."""
    return InputError(
        f"{name} is over the limit of {MAX_TEXT_LENGTH:,} characters for one document. "
        "Split it into parts."
    )


def _split_string(text: str, word_lists: WordLists) -> list[Sentence]:
    sentences: list[Sentence] = []
    for block_start, block_end, speaker in find_blocks(text, word_lists.labels):
        label = SPEAKER_LABEL.match(text, block_start, block_end) if speaker else None
        label_end = label.end() if label and label["name"] == speaker else 0
        for start, end in find_sentence_spans(text, block_start, block_end, word_lists, label_end):
            span = text[start:end]
            if not _is_too_long(span):
                sentences.append(Sentence(len(sentences), span, start, end, speaker=speaker))
                continue
            for chunk in _split_long_span(span):
                chunk_text = chunk.strip()
                chunk_start = start + len(chunk) - len(chunk.lstrip())
                chunk_end = chunk_start + len(chunk_text)
                sentences.append(
                    Sentence(len(sentences), chunk_text, chunk_start, chunk_end, speaker=speaker)
                )
                start += len(chunk)
    return sentences


def _convert_entries(entries: Sequence[str], word_lists: WordLists) -> list[Sentence]:
    turns = find_turns(entries, find_labels(entries), word_lists.labels)
    sentences, start, speaker = [], 0, None
    for index, entry in enumerate(entries):
        speaker = turns.get(index, speaker)
        if entry.strip():
            sentences.append(Sentence(index, entry, start, start + len(entry), speaker=speaker))
        start += len(entry) + 1
    return sentences


def _is_too_long(span: str) -> bool:
    # A word takes at least two characters: with its space, or on average in Chinese.
    if len(span) <= 2 * _MAX_UNPUNCTUATED_WORDS:
        return False
    max_words = _get_max_words(span)
    return len(span) > 2 * max_words and count_words(span) > max_words


def _get_max_words(span: str) -> int:
    is_punctuated = span[-1] in _CLAUSE_PUNCTUATION or not _CLAUSE_PUNCTUATION.isdisjoint(span)
    return _MAX_SENTENCE_WORDS if is_punctuated else _MAX_UNPUNCTUATED_WORDS


def _split_long_span(span: str) -> list[str]:
    starts = _find_segment_starts(span) if has_unspaced_script(span) else find_word_starts(span)
    if len(starts) <= _get_max_words(span):
        return [span]
    count = round(len(starts) / _CHUNK_WORDS)
    offsets = [_find_split_offset(span, starts, i * len(starts) // count) for i in range(1, count)]
    return [span[start:end] for start, end in pairwise([0, *offsets, len(span)])]


def _find_segment_starts(span: str) -> list[int]:
    """Return the offset of each word of `span`, by dictionary segmentation."""
    starts = accumulate(map(len, iter_segments(span)), initial=0)
    return [start for start in starts if span[start : start + 1].isalnum()]


def _find_split_offset(span: str, word_starts: list[int], target: int) -> int:
    """Return the start of the word `target`, or of the nearest word that follows a clause."""
    nearby = range(target - _CHUNK_WORDS // 3, target + _CHUNK_WORDS // 3)
    for index in sorted(nearby, key=lambda index: abs(index - target)):
        word = span[word_starts[index - 1] : word_starts[index]]
        # Thai puts a space between clauses, and none between words.
        is_spaced_clause = word[-1].isspace() and has_unspaced_script(word)
        if is_spaced_clause or word.rstrip()[-1:] in _CLAUSE_PUNCTUATION:
            return word_starts[index]
    return word_starts[target]
