"""LexRank and TextRank: PageRank on a graph of sentence similarities [sentences, sentences]."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from itertools import count, pairwise
from typing import Any

import numpy as np
from pydantic import Field
from torch import Tensor

from aes_core.plugin import Floats, Scorer, Settings, Signals, detect_language

# Power iteration ends when no score changes by more than the tolerance. The mean score is 1.
_TOLERANCE = 1e-8
_MAX_ITERATIONS = 300


class CentralityConfig(Settings):
    damping: float = Field(0.85, gt=0, le=1, description="Probability of following an edge.")
    max_sentences: int = Field(
        1000,
        ge=2,
        le=10_000,
        description="Maximum sentences per graph. A longer document is split into equal parts.",
    )


class CentralityScorer(Scorer):
    """Scores sentences by PageRank. The terms are content stems in the document's language."""

    config: CentralityConfig

    @abstractmethod
    def compute_edge_weights(self, term_counts: Any) -> Floats:
        """Map the sparse array `term_counts` [sentences, terms] to [sentences, sentences]."""

    def score(self, signals: Signals) -> Tensor:
        batch, scores = signals.batch, []
        for start, length in zip(batch.sentences.starts, batch.sentences.lengths, strict=True):
            texts = [sentence.text for sentence in batch.original_sentences[start : start + length]]
            language = detect_language(" ".join(texts))
            part_count = -(-length // self.config.max_sentences)
            for first, end in pairwise(np.arange(part_count + 1) * length // part_count):
                scores.append(
                    self.score_terms(list(map(language.get_content_stems, texts[first:end])))
                )
        return batch.tensor(np.concatenate(scores).astype(np.float32))

    def score_terms(self, sentence_terms: Sequence[Sequence[str]]) -> Floats:
        """Return [sentences]: the centrality of each of `sentence_terms`, in one graph."""
        weights = self.compute_edge_weights(_count_terms(sentence_terms))
        return _compute_pagerank(weights, self.config.damping)


class LexRankScorer(CentralityScorer):
    """LexRank (Erkan and Radev, 2004): edges join sentences with similar TF-IDF vectors."""

    name = "lexrank"

    class Config(CentralityConfig):
        threshold: float = Field(0.1, ge=0, lt=1, description="An edge needs a higher cosine.")

    config: Config

    def compute_edge_weights(self, term_counts: Any) -> Floats:
        sentence_frequencies = (term_counts > 0).sum(axis=0)
        vectors = term_counts * np.log(term_counts.shape[0] / (1 + sentence_frequencies))
        products = (vectors @ vectors.T).toarray()
        norms = np.sqrt(products.diagonal())
        weights: Floats = (products > self.config.threshold * np.outer(norms, norms)).astype(float)
        return weights


class TextRankScorer(CentralityScorer):
    """TextRank (Mihalcea and Tarau, 2004): an edge's weight is its sentences' term overlap."""

    name = "textrank"

    class Config(CentralityConfig):
        pass

    def compute_edge_weights(self, term_counts: Any) -> Floats:
        log_lengths = np.log(term_counts.sum(axis=1).clip(min=1))
        divisors = np.add.outer(log_lengths, log_lengths)
        divisors[divisors == 0] = 1  # Neither sentence has more than one term.
        weights: Floats = (term_counts @ term_counts.T).toarray() / divisors
        return weights


def _count_terms(sentence_terms: Sequence[Sequence[str]]) -> Any:
    """Return the sparse array [sentences, terms] of occurrence counts."""
    from scipy.sparse import csr_array

    column_by_term: dict[str, int] = defaultdict(count().__next__)
    columns = np.array([column_by_term[term] for terms in sentence_terms for term in terms], int)
    rows = np.repeat(np.arange(len(sentence_terms)), list(map(len, sentence_terms)))
    shape = len(sentence_terms), len(column_by_term)
    return csr_array((np.ones(len(rows)), (rows, columns)), shape)


def _compute_pagerank(weights: Floats, damping: float) -> Floats:
    """Return PageRank times the node count, so that graphs of different sizes are comparable.

    A node without edges gets the minimum, 1 - `damping`.
    """
    degrees = weights.sum(axis=1, keepdims=True)
    transitions = damping * weights / np.where(degrees > 0, degrees, 1)
    scores = np.ones(len(weights))
    for _ in range(_MAX_ITERATIONS):
        previous_scores, scores = scores, 1 - damping + scores @ transitions
        if np.abs(scores - previous_scores).max() < _TOLERANCE:
            break
    return scores
