"""Sentence and word scores from the term probabilities [words, 5]."""

import torch
from pydantic import Field
from torch import Tensor

from aes_core.plugin import Scorer, Settings, Signals
from aes_salience.ngrams import get_ngrams

# Boilerplate keeps a fraction of its score, so that it is still ranked.
_BOILERPLATE_FACTOR = 0.02
# Notes and transcripts look like boilerplate throughout. With less prose, nothing is demoted.
_MIN_PROSE_FRACTION = 0.2


class SalienceScorer(Scorer):
    """The expected number of a sentence's bigrams in the summary, divided by its length.

    If the model provides "sentence_furniture", boilerplate sentences are ranked last.
    """

    name = "salience"
    needs = ("word_salience",)

    class Config(Settings):
        padding: float = Field(10, gt=0, description="Smoothing: words added to each length.")
        furniture: float = Field(
            0.05, ge=0, le=1, description="Probability above which a sentence is boilerplate."
        )

    config: Config

    def score(self, signals: Signals) -> Tensor:
        probabilities = signals["word_salience"]
        word_counts = probabilities.like(probabilities.values[:, 0] > 0).sum()
        expected_bigrams = probabilities.like(probabilities.values[:, -1]).sum()
        scores = expected_bigrams / (word_counts + self.config.padding)
        if "sentence_furniture" not in signals:
            return scores
        boilerplate = signals["sentence_furniture"]
        is_boilerplate = boilerplate.values > self.config.furniture
        prose_word_counts = boilerplate.like(word_counts * ~is_boilerplate).sum()
        has_prose = prose_word_counts > _MIN_PROSE_FRACTION * boilerplate.like(word_counts).sum()
        is_boilerplate &= has_prose[boilerplate.layout.owners]
        return torch.where(is_boilerplate, _BOILERPLATE_FACTOR * scores, scores)

    def score_words(self, signals: Signals, scores: Tensor) -> Tensor:
        """Divide each stem's probability equally among its occurrences."""
        stems = get_ngrams(signals.batch, 1)
        counts = signals.batch.tensor(stems.term_counts[stems.term_of_token])
        return signals["word_salience"].values[:, 0] / counts
