"""Budgets in the unit of a caller's `length_function`.

Selectors and combiners compare `sentence.words` with `budget.words`. They get sentences and a
budget in which both are in the caller's unit, so that every one of them supports it.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from numbers import Real
from operator import attrgetter
from typing import Any

from aes_core.console import log
from aes_core.errors import InputError
from aes_core.interfaces.extraction import ScoredSentence, SourcedSentence
from aes_core.text.selection import Budget
from aes_core.text.sentences import Sentence

LengthFunction = Callable[[str], float]
"""Returns the length of a text, such as its token count."""


@dataclass(frozen=True, slots=True)
class _MeasuredSentence(SourcedSentence):
    length: int

    @property
    def words(self) -> int:
        return self.length


class LengthConverter:
    """Converts one summary's sentences and budget to the unit of `length_function`.

    Args:
        length_function: It is called once for each distinct text of `sentences`.
        budget: Its `words` is the maximum length of the summary's text.
        sentences: All sentences of the document or cluster.

    Attributes:
        budget: The budget for converted sentences, whose lengths include a line break.
        words_per_unit: The mean number of words per unit of length.
    """

    def __init__(
        self, length_function: LengthFunction, budget: Budget, sentences: Sequence[Sentence]
    ) -> None:
        self._length_function, self._max_length = length_function, budget.words or 0
        separator_length = max(0, self._measure_text("a\na") - 2 * self._measure_text("a"))
        self._lengths = {
            text: self._measure_text(text) + separator_length
            for text in dict.fromkeys(sentence.text for sentence in sentences)
        }
        self.budget = Budget(words=self._max_length + separator_length)
        total_length = sum(self._lengths[sentence.text] for sentence in sentences)
        self.words_per_unit = sum(sentence.words for sentence in sentences) / max(total_length, 1)
        # If no sentence fits, all remain candidates, because a summary is never empty.
        self._max_sentence_length: float = self._max_length + separator_length
        if min(self._lengths.values()) > self._max_sentence_length:
            log.warning(f"Every sentence of a text is over words={self._max_length}. One is kept.")
            self._max_sentence_length = math.inf

    def is_candidate(self, sentence: Sentence) -> bool:
        """Return whether `sentence` alone fits the budget, or else no sentence does."""
        return self._lengths[sentence.text] <= self._max_sentence_length

    def convert_sentence(self, sentence: ScoredSentence) -> SourcedSentence:
        """Return a copy of `sentence` whose `words` is its length in the caller's unit."""
        values: dict[str, Any] = {"document": 0} | _get_field_values(sentence, type(sentence))
        values["length"] = self._lengths[sentence.text]
        return _MeasuredSentence(**values)

    def restore_summary[S: ScoredSentence](
        self, selected: Iterable[ScoredSentence], sentence_class: type[S]
    ) -> list[S]:
        """Return `selected` as `sentence_class`, without the worst ones if their text is too long.

        That happens only if the length of a text exceeds the sum of the lengths of its parts.
        """
        summary = [
            sentence_class(**_get_field_values(sentence, sentence_class)) for sentence in selected
        ]
        while len(summary) > 1:
            text = "\n".join(sentence.text for sentence in summary)
            if self._measure_text(text) <= self._max_length:
                break
            summary.remove(min(summary, key=attrgetter("score")))
        return summary

    def _measure_text(self, text: str) -> int:
        length = self._length_function(text)
        if not isinstance(length, Real) or not 0 <= float(length) < math.inf:
            raise InputError(
                f"length_function must return a non-negative number, not {length!r:.40}."
            )
        return math.ceil(length)


def validate_length_function(length_function: object, words: int | None) -> None:
    """Raise `InputError` unless `length_function` is None, or is callable and `words` is given."""
    if length_function is None:
        return
    if not callable(length_function):
        raise InputError(f"length_function must be callable, not {length_function!r:.40}.")
    if words is None:
        raise InputError("length_function sets the unit of `words`. Pass `words` too.")


def _get_field_values(sentence: Sentence, sentence_class: type[Sentence]) -> dict[str, Any]:
    return {field.name: getattr(sentence, field.name) for field in fields(sentence_class)}
