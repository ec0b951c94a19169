"""Multi-document selection by weighted bigram coverage."""

from collections.abc import Sequence
from itertools import islice
from operator import attrgetter

import numpy as np
import torch
from pydantic import Field

from aes_core.plugin import (
    Budget,
    Cluster,
    Combiner,
    DistinctSelection,
    Floats,
    Integers,
    Reading,
    Settings,
    SourcedSentence,
    select_lazy_greedy,
)
from aes_salience.coherence import depends_on_previous_sentence, has_unbalanced_quotes

_MIN_ANSWER_RELEVANCE = 0.7


class ConceptCoverageCombiner(Combiner):
    """Covers the bigrams that many documents' own summaries would use, each of them once.

    A concept is a bigram of stems that are not both stop words. Its weight increases with its
    probability of being in a document's summary, and is summed over the documents.
    """

    name = "concepts"
    needs = ("word_salience", "word_terms")
    is_default = True

    class Config(Settings):
        agreement: float = Field(0.2, ge=0, description="Weight added per further document.")
        power: float = Field(0.5, gt=0, le=1, description="Exponent of each probability.")
        query_bonus: float = Field(0.5, ge=0, description="Relative bonus per query word in it.")
        focus: float = Field(
            0.7, ge=0, description="Relative bonus of the sentence most relevant to the query."
        )
        length_power: float = Field(1.0, ge=0, description="Exponent of a sentence's length cost.")
        shortest: int = Field(12, ge=1, description="Minimum length cost, in words.")
        floor: float = Field(
            0.05, ge=0, le=1, description="Minimum score, as a fraction of its document's best."
        )
        leaning: float = Field(
            0.7,
            gt=0,
            le=1,
            description="Penalty factor for unbalanced quotes or an initial anaphor or connective.",
        )

    config: Config

    def combine(self, cluster: Cluster, budget: Budget) -> Sequence[SourcedSentence]:
        readings = cluster.read(cluster.documents)
        sentences = [sentence for reading in readings for sentence in reading.sentences]
        sentence_concepts, weights = self._find_concepts(readings, cluster)
        factors = [self._compute_gain_factor(sentence, cluster) for sentence in sentences]
        is_eligible = [
            flag for reading in readings for flag in self._find_eligible(reading, cluster)
        ]
        selection = DistinctSelection[SourcedSentence](budget, len(sentences), cluster.language)
        max_words = budget.words or np.inf

        def get_gain(position: int) -> float:
            return float(weights[sentence_concepts[position]].sum()) * factors[position]

        def can_add(position: int) -> bool:
            return sentences[position].words <= max_words and selection.fits(sentences[position])

        def add_sentence(position: int) -> None:
            selection.add(sentences[position])
            weights[sentence_concepts[position]] = 0

        positions = np.flatnonzero(is_eligible).tolist()
        # However little the documents agree on it, one good match of the query is selected.
        answers = [
            position
            for position in positions
            if cluster.query.relevance(sentences[position]) >= _MIN_ANSWER_RELEVANCE
        ]
        for position in islice(select_lazy_greedy(answers, get_gain, can_add), 1):
            add_sentence(position)
            positions.remove(position)
        for position in select_lazy_greedy(positions, get_gain, can_add):
            add_sentence(position)
        if budget.words and selection.sentences:  # Unused words are better than boilerplate.
            return selection.sentences
        ranking = sorted(sentences, key=attrgetter("score"), reverse=True)
        selection.fill(ranking)
        return selection.complete_count(ranking)

    def _find_concepts(
        self, readings: list[Reading], cluster: Cluster
    ) -> tuple[list[Integers], Floats]:
        """Return the concept indices of each sentence, and the weight of each concept."""
        term_rows, probability_rows = (
            [rows for reading in readings for rows in reading.signals[name]]
            for name in ("word_terms", "word_salience")
        )
        stems, bigrams = torch.cat(term_rows).numpy().T
        sentence_of_token = np.repeat(np.arange(len(term_rows)), list(map(len, term_rows)))
        tokens = np.flatnonzero(stems)
        stem_pairs = np.stack([np.roll(stems[tokens], 1), stems[tokens]])
        is_concept = (bigrams[tokens] != 0) & ~np.isin(stem_pairs, cluster.stop_stem_ids).all(0)
        tokens, stem_pairs = tokens[is_concept], stem_pairs[:, is_concept]
        _, first_indices, concepts = np.unique(
            bigrams[tokens], return_index=True, return_inverse=True
        )

        # Take each concept's maximum probability within each document that has it.
        document_count = len(readings)
        sentence_counts = [len(reading.sentences) for reading in readings]
        documents = np.repeat(np.arange(document_count), sentence_counts)[sentence_of_token[tokens]]
        keys, key_indices = np.unique(concepts * document_count + documents, return_inverse=True)
        probabilities = np.zeros(len(keys), np.float32)
        np.maximum.at(probabilities, key_indices, torch.cat(probability_rows).numpy()[tokens, -1])

        config = self.config
        weights = np.bincount(
            keys // document_count, probabilities**config.power + config.agreement
        )
        query_word_counts = np.isin(stem_pairs[:, first_indices], cluster.query_stem_ids).sum(0)
        weights = (weights - config.agreement) * (1 + config.query_bonus * query_word_counts)
        bounds = np.searchsorted(sentence_of_token[tokens], np.arange(1, len(term_rows)))
        return list(map(np.unique, np.split(concepts, bounds))), weights

    def _compute_gain_factor(self, sentence: SourcedSentence, cluster: Cluster) -> float:
        config = self.config
        factor = 1 + config.focus * cluster.query.relevance(sentence)
        if has_unbalanced_quotes(sentence) or depends_on_previous_sentence(sentence):
            factor *= config.leaning
        word_count = sentence.words * cluster.words_per_unit
        cost: float = max(word_count, config.shortest) ** config.length_power
        return factor / cost

    def _find_eligible(self, reading: Reading, cluster: Cluster) -> list[bool]:
        min_score = self.config.floor * max(sentence.score for sentence in reading.sentences)
        return [
            sentence.score >= min_score or cluster.query.is_match(sentence)
            for sentence in reading.sentences
        ]
