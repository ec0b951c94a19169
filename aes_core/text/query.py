"""The relevance of sentences to a query."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import compress, groupby
from typing import ClassVar, Protocol

import numpy as np

from aes_core.arrays import Floats, normalize_scores
from aes_core.console import log
from aes_core.errors import InputError, PluginError
from aes_core.text.bm25 import BM25Settings, score_bm25
from aes_core.text.languages import Language
from aes_core.text.query_input import QueryInput
from aes_core.text.sentences import Sentence, get_document_index, get_sentence_position
from aes_core.text.stems import get_content_stems

DEFAULT_MODEL_WEIGHT = 0.1
"""The weight of the model's min-max scaled score in a focused score. Relevance has weight 1."""


class SupportsQueryScoring(Protocol):
    """The part of `QueryScorer` that `Query` uses."""

    name: ClassVar[str]
    model_weight: ClassVar[float]

    def score(self, query: QueryInput) -> Sequence[float] | Floats: ...

    def find_matches(self, query: QueryInput, scores: Floats) -> Sequence[bool]: ...


class Query:
    """A query on one document or cluster. It is falsy if it is blank or matches no sentence.

    Args:
        text: The query, or None.
        sentences: All sentences of the document or cluster, in order.
        scorer: Computes the relevance. None uses BM25 with its default settings.
        language: The code of the sentences' language, or None to detect it.

    Raises:
        InputError: `text` is not a string.
        PluginError: `scorer` does not return one finite, non-negative score per sentence.
    """

    def __init__(
        self,
        text: str | None,
        sentences: Iterable[Sentence],
        scorer: SupportsQueryScoring | None = None,
        language: str | None = None,
    ) -> None:
        if not isinstance(text, str | None):
            raise InputError(f"A query must be a string, not {text!r:.40}.")
        self.text = text or ""
        documents = [list(group) for _, group in groupby(sentences, get_document_index)]
        self._input = QueryInput(self.text, documents, language)
        self._model_weight = scorer.model_weight if scorer else DEFAULT_MODEL_WEIGHT
        self._relevances: dict[tuple[int, int], float] = {}
        self._matches: set[tuple[int, int]] = set()
        if documents and self.text.strip():
            scores, matches = _run_scorer(scorer, self._input)
            keys = list(map(get_sentence_position, self._input.sentences))
            self._relevances = dict(zip(keys, (scores / (scores.max() or 1)).tolist(), strict=True))
            self._matches = set(compress(keys, matches))
            if not self:
                log.warning(f"No keyword of {text!r:.60} is in the text, so the query is ignored.")

    def __bool__(self) -> bool:
        return bool(self._matches)

    @property
    def language(self) -> Language:
        """The language of the sentences."""
        return self._input.language

    @cached_property
    def stems(self) -> frozenset[int]:
        """The ids of the query's content words, comparable with those of `stem_ids`."""
        return get_content_stems(self.text) if self.text else frozenset()

    def relevance(self, sentence: Sentence) -> float:
        """Return the query scorer's score of `sentence`, scaled to [0, 1]."""
        return self._relevances[get_sentence_position(sentence)] if self else 0.0

    def is_match(self, sentence: Sentence) -> bool:
        """Return whether `sentence` itself matches, and not only a neighbour of it."""
        return get_sentence_position(sentence) in self._matches

    def focus(self, sentences: Sequence[Sentence], scores: Sequence[float] | Floats) -> list[float]:
        """Return the relevance of `sentences`, with the model's `scores` as a secondary term."""
        if self:
            relevances = list(map(self.relevance, sentences))
            scores = self._model_weight * normalize_scores(scores) + relevances
        return list(map(float, scores))


def _run_scorer(
    scorer: SupportsQueryScoring | None, query: QueryInput
) -> tuple[Floats, Sequence[bool]]:
    """Return the score of each sentence, and whether it matches."""
    if scorer is None:
        return score_bm25(query, BM25Settings()), query.stem_matches
    scores, count = np.asarray(scorer.score(query), float), len(query.sentences)
    if scores.shape != (count,) or not np.isfinite(scores).all() or scores.min() < 0:
        raise PluginError(
            f'"{scorer.name}" should return {count} finite, non-negative scores, '
            f"but returned {scores.tolist()!r:.60}."
        )
    if len(matches := scorer.find_matches(query, scores)) != count:
        raise PluginError(f'"{scorer.name}" should return {count} matches, not {len(matches)}.')
    return scores, matches
