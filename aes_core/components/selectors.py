"""Selectors that need only the sentences' scores and texts."""

from collections import defaultdict

import numpy as np
from pydantic import Field

from aes_core.plugin import (
    Budget,
    Candidates,
    ScoredSentence,
    Selection,
    Selector,
    Settings,
    normalize_scores,
    select_lazy_greedy,
    stem_ids,
)

# Each MMR update is a pass over the document, so the order is frozen after this many selections.
_MAX_MMR_UPDATES = 500


class TopKSelector(Selector):
    """The highest-scoring sentences that fit the budget; three if there is no budget."""

    name = "top_k"

    def select(self, candidates: Candidates, budget: Budget) -> list[ScoredSentence]:
        return budget.fill(candidates.ranking, candidates.total)


class TrigramBlockingSelector(Selector):
    """The highest-scoring sentences, skipping any that shares a trigram with a selected one.

    Skipped sentences are added last, so that a budget in sentences is still met.
    """

    name = "trigram_blocking"

    def select(self, candidates: Candidates, budget: Budget) -> list[ScoredSentence]:
        selection = Selection[ScoredSentence](budget, candidates.total)
        selected_trigrams: set[tuple[int, ...]] = set()
        blocked = []
        for sentence in filter(selection.fits, candidates.ranking):
            stems = stem_ids(sentence.text)
            trigrams = set(zip(stems, stems[1:], stems[2:], strict=False))
            if selected_trigrams.isdisjoint(trigrams):
                selected_trigrams |= trigrams
                selection.add(sentence)
            else:
                blocked.append(sentence)
        return selection.fill([] if budget.words else blocked)


class MMRSelector(Selector):
    """Maximal marginal relevance: a sentence's score minus its similarity to the selected ones.

    Scores are min-max scaled, and similarity is the cosine of two sets of stems.
    """

    name = "mmr"

    class Config(Settings):
        diversity: float = Field(0.5, ge=0, lt=1, description="Weight of similarity; 0 is top_k.")

    config: Config

    def select(self, candidates: Candidates, budget: Budget) -> list[ScoredSentence]:
        ranking, diversity = candidates.ranking, self.config.diversity
        selection = Selection[ScoredSentence](budget, candidates.total)
        relevances = (1 - diversity) * normalize_scores([sentence.score for sentence in ranking])
        sentence_stems = [set(stem_ids(sentence.text)) or {0} for sentence in ranking]
        sizes = np.array(list(map(len, sentence_stems)))
        postings = defaultdict(list)
        for index, stems in enumerate(sentence_stems):
            for stem in stems:
                postings[stem].append(index)
        inverted_index = {stem: np.array(indices) for stem, indices in postings.items()}

        gains = relevances.copy()
        for index in select_lazy_greedy(
            range(len(ranking)), gains.item, lambda index: selection.fits(ranking[index])
        ):
            selection.add(ranking[index])
            if len(selection.sentences) <= _MAX_MMR_UPDATES:
                matches = np.concatenate([inverted_index[stem] for stem in sentence_stems[index]])
                overlaps = np.bincount(matches, minlength=len(ranking))
                similarities = overlaps / np.sqrt(sizes * sizes[index])
                np.minimum(gains, relevances - diversity * similarities, out=gains)
        return selection.sentences
