"""Length budgets, and the selection of sentences within one."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Self

from pydantic import Field, model_validator

from aes_core.settings import Settings
from aes_core.text.languages import Language, get_language
from aes_core.text.sentences import Sentence
from aes_core.text.stems import NEUTRAL_WORDS
from aes_core.text.tokens import tokenize_sentence

_DEFAULT_SENTENCE_COUNT = 3
# The shorter of two near-duplicates has at least this fraction of the longer one's stems.
_MIN_LENGTH_RATIO = 0.7
# Only the most recently selected sentences with each stem are compared, so time stays linear.
_MAX_POSTINGS = 20


class Budget(Settings):
    """The length of a summary, in at most one unit. With none, the selector decides."""

    sentences: int | None = Field(None, ge=1, description="Exactly this many sentences.")
    words: int | None = Field(None, ge=1, description="At most this many words.")
    ratio: float | None = Field(None, gt=0, le=1, description="This fraction of the sentences.")

    @model_validator(mode="after")
    def _require_one_unit(self) -> Self:
        if len(units := self.model_dump(exclude_none=True)) > 1:
            raise ValueError(f"give one length, not {' and '.join(units)}")
        return self

    @classmethod
    def from_arguments(
        cls, sentences: int | None, words: int | None, ratio: float | None
    ) -> Self | None:
        """Validate a caller's `sentences`, `words` and `ratio`. Return None if all are None."""
        if sentences is None and words is None and ratio is None:
            return None
        return cls.parse_options({"sentences": sentences, "words": words, "ratio": ratio})

    @property
    def is_free(self) -> bool:
        """Whether no length is given."""
        return not (self.sentences or self.words or self.ratio)

    def count(self, total: int) -> int:
        """Return how many of `total` sentences to select, for a budget that is not in words."""
        if self.ratio:
            return max(1, int(self.ratio * total + 0.5))
        return self.sentences or _DEFAULT_SENTENCE_COUNT

    def fill[S: Sentence](self, preferred: Iterable[S], total: int) -> list[S]:
        """Return each of `preferred` that still fits, for a document of `total` sentences."""
        return Selection[S](self, total).fill(preferred)


class Selection[S: Sentence]:
    """A summary under construction.

    Args:
        budget: Its length.
        total: The number of sentences in the document, for a budget that is a ratio.
    """

    def __init__(self, budget: Budget, total: int) -> None:
        self.sentences: list[S] = []
        self._is_word_budget = bool(budget.words)
        self._remaining_capacity = budget.words or budget.count(total)

    def fits(self, sentence: S) -> bool:
        """Return whether `sentence` can be added. The first always can, so no summary is empty."""
        return not self.sentences or self._get_cost(sentence) <= self._remaining_capacity

    def add(self, sentence: S) -> None:
        """Add `sentence`, without checking that it fits."""
        self.sentences.append(sentence)
        self._remaining_capacity -= self._get_cost(sentence)

    def fill(self, preferred: Iterable[S]) -> list[S]:
        """Add each of `preferred` that still fits, and return all selected sentences."""
        for sentence in filter(self.fits, preferred):
            self.add(sentence)
        return self.sentences

    def _get_cost(self, sentence: S) -> int:
        return sentence.words if self._is_word_budget else 1


def select_lazy_greedy(
    indices: Iterable[int], get_gain: Callable[[int], float], fits: Callable[[int], bool]
) -> Iterator[int]:
    """Yield the index with the highest current gain, repeatedly. Ties go to the lower index.

    Args:
        indices: The candidates.
        get_gain: The marginal gain of a candidate. It must not increase after a yield, so only
            the head of the queue is re-evaluated.
        fits: Whether a candidate is still allowed. One that is not is dropped permanently.
    """
    queue = sorted((-get_gain(index), index) for index in indices)
    while queue:
        _, index = heapq.heappop(queue)
        if not fits(index):
            continue
        entry = -get_gain(index), index
        if queue and entry > queue[0]:
            heapq.heappush(queue, entry)
        else:
            yield index


@dataclass(frozen=True)
class _Statement:
    """The parts of a sentence that decide whether another one states the same."""

    stems: frozenset[str]
    bigrams: frozenset[tuple[str, str]]
    qualifiers: frozenset[str]  # negations and numbers

    @classmethod
    def from_text(cls, text: str, language: Language) -> "_Statement":
        neutral_words = NEUTRAL_WORDS if language.code == "en" else ()
        tokens = [token for token in tokenize_sentence(text) if token not in neutral_words]
        words = (token for token in tokens if token.isalnum() or any(map(str.isalnum, token)))
        stems = list(map(language.stem_word, words)) or [text.casefold()]
        negations = language.negations
        qualifiers = (token for token in tokens if token in negations or token[0].isdigit())
        return cls(frozenset(stems), frozenset(pairwise(stems)), frozenset(qualifiers))

    def is_near_duplicate(self, other: "_Statement") -> bool:
        """True if one only adds a few words to the other. A replaced word may be another fact."""
        shorter, longer = sorted([self, other], key=lambda statement: len(statement.stems))
        return (
            shorter.stems <= longer.stems
            and len(shorter.stems) >= _MIN_LENGTH_RATIO * len(longer.stems)
            and shorter.qualifiers == longer.qualifiers
            # Word order tells "Spain beat Italy" from "Italy beat Spain".
            and 2 * len(shorter.bigrams & longer.bigrams) >= len(shorter.bigrams)
        )


class DistinctSelection[S: Sentence](Selection[S]):
    """A `Selection` in which a near-duplicate of a selected sentence does not fit.

    Args:
        budget: As for `Selection`.
        total: As for `Selection`.
        language: Provides the stems and negations. None means English.
    """

    def __init__(self, budget: Budget, total: int, language: Language | None = None) -> None:
        super().__init__(budget, total)
        self._language = language or get_language("en")
        self._inverted_index: dict[str, list[_Statement]] = defaultdict(list)

    def fits(self, sentence: S) -> bool:
        if not super().fits(sentence):
            return False
        statement = _Statement.from_text(sentence.text, self._language)
        postings = (self._inverted_index[stem][-_MAX_POSTINGS:] for stem in statement.stems)
        return not any(map(statement.is_near_duplicate, set(chain.from_iterable(postings))))

    def add(self, sentence: S) -> None:
        statement = _Statement.from_text(sentence.text, self._language)
        for stem in statement.stems:
            self._inverted_index[stem].append(statement)
        super().add(sentence)

    def complete_count(self, preferred: Iterable[S]) -> list[S]:
        """Meet a budget in sentences with near-duplicates from `preferred`, but no exact copies.

        Call it last. It adds nothing under a budget in words.
        """
        selected_texts = {sentence.normalized_text for sentence in self.sentences}
        for sentence in [] if self._is_word_budget else preferred:
            if super().fits(sentence) and sentence.normalized_text not in selected_texts:
                selected_texts.add(sentence.normalized_text)
                self.add(sentence)
        return self.sentences
