"""The result of summarizing, and its keywords."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, pairwise
from operator import attrgetter
from typing import Any

from aes_core.inference.scoring import ScoredDocument
from aes_core.interfaces.extraction import ScoredSentence
from aes_core.text.languages import Language, has_unspaced_script
from aes_core.text.query_input import resolve_language
from aes_core.text.sentences import Sentence
from aes_core.text.stems import find_acronyms
from aes_core.text.tokens import tokenize_sentence

_KEYWORD_COUNT = 10
_MIN_ACRONYM_FRACTION = 1 / 3
# Japanese writes particles and inflections in hiragana.
_HIRAGANA_WORD = re.compile("[\u3041-\u309f]+")

_PackedSentence = tuple[int, str, int, int, float, str | None]
_pack_sentence = attrgetter("index", "text", "start", "end", "score", "speaker")


@dataclass(frozen=True)
class Summary[S: ScoredSentence]:
    """An extractive summary.

    Attributes:
        sentences: The selected sentences, in document order.
        ranking: Every sentence, best first.
        scored_documents: The network's output, for keywords and the HTML page. It is not pickled.
        language: The language code for keywords, or None to detect it in each document.
    """

    sentences: list[S]
    ranking: list[S] = field(repr=False)
    scored_documents: Sequence[ScoredDocument] = field(default=(), repr=False, compare=False)
    language: str | None = field(default=None, repr=False, compare=False)

    @property
    def text(self) -> str:
        """The selected sentences, separated by line breaks."""
        return "\n".join(sentence.text for sentence in self.sentences)

    @cached_property
    def keywords(self) -> list[str]:
        """Up to ten words of the document, in lowercase, best first."""
        return _extract_keywords(self.scored_documents, self.language)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"keywords": self.keywords, "scored_documents": ()}

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class PackedSummary:
    """A single-document `Summary` in builtin types and arrays, which pickle quickly.

    Unlike a pickled `Summary`, it keeps the token scores, and so need not compute the keywords.
    """

    sentences: list[_PackedSentence]
    ranking: list[_PackedSentence]
    scored_documents: list[ScoredDocument]
    language: str | None
    keywords: list[str] | None

    @classmethod
    def from_summary(cls, summary: Summary[ScoredSentence], with_keywords: bool) -> "PackedSummary":
        """Pack `summary`, and compute its keywords if `with_keywords`."""
        scored_documents = [
            replace(
                scored,
                sentences=(),
                signals={},
                # A view would be pickled with the storage of its whole batch.
                attention_maps=[attention.clone() for attention in scored.attention_maps],
            )
            for scored in summary.scored_documents
        ]
        return cls(
            list(map(_pack_sentence, summary.sentences)),
            list(map(_pack_sentence, summary.ranking)),
            scored_documents,
            summary.language,
            summary.keywords if with_keywords else None,
        )

    def restore_summary(self) -> Summary[ScoredSentence]:
        """Return the summary that was packed."""
        ranking = _restore_sentences(self.ranking)
        sentences = sorted(ranking, key=attrgetter("index"))
        documents = [replace(scored, sentences=sentences) for scored in self.scored_documents]
        summary = Summary(_restore_sentences(self.sentences), ranking, documents, self.language)
        if self.keywords is not None:
            vars(summary)["keywords"] = self.keywords
        return summary


def _restore_sentences(packed_sentences: list[_PackedSentence]) -> list[ScoredSentence]:
    return [
        ScoredSentence(index, text, start, end, score, speaker=speaker)
        for index, text, start, end, score, speaker in packed_sentences
    ]


def _extract_keywords(documents: Sequence[ScoredDocument], language_code: str | None) -> list[str]:
    """Return the stems with the highest total score, each in its most frequent spelling."""
    sentences = [sentence for document in documents for sentence in document.sentences]
    acronyms = _find_consistent_acronyms(sentences, documents)
    speakers = {sentence.speaker for sentence in sentences if sentence.speaker}
    speaker_words = {token for speaker in speakers for token in tokenize_sentence(speaker)}
    total_scores: dict[str, float] = defaultdict(float)
    spelling_counts: dict[str, dict[str, int]] = defaultdict(dict)
    for document in documents:
        language = resolve_language(language_code, document.sentences)
        stop_words = language.stop_words - acronyms | speaker_words
        scores_by_word = defaultdict(list)
        for word, score in _iter_word_scores(document, language):
            if word not in stop_words:
                scores_by_word[word].append(score)
        for word, scores in scores_by_word.items():
            if len(word) > 1 and word[0].isalpha() and not _HIRAGANA_WORD.fullmatch(word):
                stem = language.stem_word(word)
                total_scores[stem] += sum(scores)
                counts = spelling_counts[stem]
                counts[word] = counts.get(word, 0) + len(scores)
    top_stems = sorted(total_scores, key=total_scores.__getitem__, reverse=True)[:_KEYWORD_COUNT]
    return [max(spelling_counts[stem], key=spelling_counts[stem].__getitem__) for stem in top_stems]


def _find_consistent_acronyms(
    sentences: Sequence[Sentence], documents: Sequence[ScoredDocument]
) -> set[str]:
    """Return the stop words that are acronyms in a fair part of their occurrences."""
    counts = Counter(word for sentence in sentences for word in find_acronyms(sentence.text))
    return {
        word
        for word, count in counts.items()
        if count >= _MIN_ACRONYM_FRACTION * sum((d.tokens == word).sum() for d in documents)
    }


def _iter_word_scores(document: ScoredDocument, language: Language) -> Iterator[tuple[str, float]]:
    """Yield each word that the model read, with the mean score of its tokens."""
    token_bounds = pairwise(accumulate(document.token_counts.tolist(), initial=0))
    for sentence, (start, end) in zip(document.sentences, token_bounds, strict=True):
        tokens, scores = document.tokens[start:end], document.token_scores[start:end]
        if not has_unspaced_script(sentence.text):
            words = tokens.tolist()
            if not sentence.text.isascii():  # Lowercasing the Turkish İ leaves a combining dot.
                words = [word.replace("i\u0307", "i") for word in words]
            yield from zip(words, scores.tolist(), strict=True)
            continue
        # In these scripts a token is one character, so a word spans several tokens.
        characters, offset = "".join(tokens), 0
        character_scores = scores.repeat([len(token) for token in tokens])
        for word in language.segment_words(sentence.text):
            normalized_word = unicodedata.normalize("NFKC", word)
            if (word_start := characters.find(normalized_word, offset)) >= 0:
                offset = word_start + len(normalized_word)
                yield word, float(character_scores[word_start:offset].mean())
