"""Lead: the opening sentences of a document."""

from itertools import takewhile

import numpy as np
from torch import Tensor

from aes_core.plugin import Budget, Candidates, ScoredSentence, Scorer, Selection, Selector, Signals


class LeadScorer(Scorer):
    """The reciprocal of a sentence's position in its document."""

    name = "lead"

    def score(self, signals: Signals) -> Tensor:
        indices = [sentence.index for sentence in signals.batch.original_sentences]
        return signals.batch.tensor(1 / (1 + np.array(indices, np.float32)))


class PrefixSelector(Selector):
    """The highest-scoring sentences, up to the first one that exceeds the budget."""

    name = "prefix"

    def select(self, candidates: Candidates, budget: Budget) -> list[ScoredSentence]:
        selection = Selection[ScoredSentence](budget, candidates.total)
        return selection.fill(takewhile(selection.fits, candidates.ranking))
