"""The two multi-document procedures of González et al. (2019), sections 5 and 6."""

from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

from pydantic import Field

from aes_core.plugin import (
    Budget,
    Cluster,
    Combiner,
    DistinctSelection,
    Selection,
    Settings,
    SourcedSentence,
)

SentenceSequence = Sequence[SourcedSentence]


class OnePassCombiner(Combiner):
    """Keeps the top sentences of each fragment of each document, then the top ones of those."""

    name = "one_pass"

    class Config(Settings):
        fragment: int = Field(20, ge=2, description="Sentences that are scored together.")
        keep: int = Field(3, ge=1, description="Sentences kept per fragment.")
        distinct: bool = Field(
            True, description="Skip near-duplicates in the summary, unlike the paper."
        )
        focus: bool = Field(True, description="Use the query, unlike the paper.")

    config: Config

    def combine(self, cluster: Cluster, budget: Budget) -> SentenceSequence:
        kept, dropped = self._filter_fragments(cluster.documents, cluster)
        return self._select_summary(kept, dropped, cluster, budget)

    def _filter_fragments(
        self, sequences: Sequence[SentenceSequence], cluster: Cluster
    ) -> tuple[SentenceSequence, SentenceSequence]:
        """Return the kept sentences in their order, and the dropped ones best first."""
        size, kept, dropped = self.config.fragment, [], []
        fragments = [
            sequence[start : start + size]
            for sequence in sequences
            for start in range(0, len(sequence), size)
        ]
        for reading in cluster.read(fragments):
            sentences = reading.sentences
            if self.config.focus:
                scores = cluster.query.focus(sentences, [sentence.score for sentence in sentences])
                sentences = [
                    replace(sentence, score=score)
                    for sentence, score in zip(sentences, scores, strict=True)
                ]
            top_sentences = set(_sort_by_score(sentences)[: self.config.keep])
            kept += [sentence for sentence in sentences if sentence in top_sentences]
            dropped += [sentence for sentence in sentences if sentence not in top_sentences]
        return kept, _sort_by_score(dropped)

    def _select_summary(
        self, kept: SentenceSequence, dropped: SentenceSequence, cluster: Cluster, budget: Budget
    ) -> SentenceSequence:
        """Select from `kept`, and from `dropped` only if `kept` cannot meet the budget."""
        selection = self._create_selection(cluster, budget)
        selection.fill(_sort_by_score(kept))
        if not (budget.words and self._can_meet_budget(kept, cluster, budget)):
            selection.fill(dropped)
        if isinstance(selection, DistinctSelection):
            selection.complete_count([*_sort_by_score(kept), *dropped])
        return selection.sentences

    def _can_meet_budget(
        self, sentences: SentenceSequence, cluster: Cluster, budget: Budget
    ) -> bool:
        remaining = budget.words or budget.count(cluster.total)
        unbounded = self._create_selection(cluster, Budget(ratio=1))
        for sentence in filter(unbounded.fits, _sort_by_score(sentences)):
            unbounded.add(sentence)
            remaining -= sentence.words if budget.words else 1
            if remaining <= 0:
                return True
        return False

    def _create_selection(self, cluster: Cluster, budget: Budget) -> Selection[SourcedSentence]:
        if self.config.distinct:
            return DistinctSelection(budget, cluster.total, cluster.language)
        return Selection(budget, cluster.total)


class IterativeCombiner(OnePassCombiner):
    """Keeps the top sentences of each fragment, joins them into a new document, and repeats.

    The summary is the top of the last round that can still meet the budget.
    """

    name = "iterative"
    is_default = True

    def combine(self, cluster: Cluster, budget: Budget) -> SentenceSequence:
        kept, dropped = self._filter_fragments(cluster.documents, cluster)
        while True:
            next_kept, next_dropped = self._filter_fragments([kept], cluster)
            if not next_dropped or not self._can_meet_budget(next_kept, cluster, budget):
                return self._select_summary(kept, dropped, cluster, budget)
            kept, dropped = next_kept, [*next_dropped, *dropped]


def _sort_by_score(sentences: SentenceSequence) -> SentenceSequence:
    return sorted(sentences, key=attrgetter("score"), reverse=True)
