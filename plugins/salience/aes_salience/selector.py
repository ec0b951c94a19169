"""Selection of the set of sentences with the highest expected F1."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import combinations, compress, islice
from operator import attrgetter

import numpy as np
from pydantic import Field

from aes_core.plugin import (
    Budget,
    Candidates,
    DistinctSelection,
    Floats,
    Integers,
    Mask,
    ScoredSentence,
    Selection,
    Selector,
    Settings,
)
from aes_salience.coherence import depends_on_previous_sentence, has_unbalanced_quotes, is_prose
from aes_salience.coverage import Coverage

# Added to a sentence's cost in the greedy phase, which would otherwise prefer fragments.
_LENGTH_SMOOTHING = 10
# With less prose among the top sentences, the text is notes or captions, and none is skipped.
_MIN_PROSE_FRACTION = 0.25

_Predicate = Callable[[ScoredSentence], bool]


class ExpectedCoverageSelector(Selector):
    """The set of sentences with the highest expected F1 of stems and bigrams.

    It scores every small subset of the top sentences. Without a budget, the best subset is the
    summary. A budget restricts the subsets, and any remaining
    capacity is filled greedily.
    """

    name = "expected_coverage"
    needs = ("word_salience", "word_terms", "sentence_summary_words")

    class Config(Settings):
        pool: int = Field(10, ge=2, le=16, description="Top sentences to form subsets from.")
        largest: int = Field(5, ge=1, description="Maximum sentences in such a subset.")
        floor: float = Field(
            0.1, ge=0, le=1, description="Minimum score, as a fraction of the best one."
        )
        bigram_weight: float = Field(1.0, ge=0, description="Gain of a bigram relative to a stem.")
        length_factor: float = Field(1.0, gt=0, description="Multiplies the predicted length.")
        doubt: float = Field(
            0.0,
            ge=0,
            lt=1,
            description="Confidence threshold. The lead-sentence prior gets weight "
            "`max(0, doubt - best_expected_f1)`; 0 disables it.",
        )
        cut_quotation: float = Field(
            0.95, gt=0, le=1, description="Penalty factor per sentence with unbalanced quotes."
        )
        leaning: float = Field(
            0.85,
            gt=0,
            le=1,
            description='Penalty factor for starting with an anaphor or connective, such as "He".',
        )
        open_ended: bool = Field(
            False,
            description="If the best subset has `largest` sentences, select greedily instead: "
            "without a budget, for as long as the expected F1 increases.",
        )
        min_fill: float = Field(
            1.0,
            gt=0,
            le=1,
            description="A subset that uses this fraction of a budget in words is not padded with "
            "sentences that lower its expected F1.",
        )
        prose_only: bool = Field(
            False,
            description="Skip headings, fragments, formulas, bare URLs and filler turns.",
        )

    config: Config

    def select(self, candidates: Candidates, budget: Budget) -> list[ScoredSentence]:
        if candidates.query:  # The predicted terms describe a generic summary, not an answer.
            language = candidates.query.language
            distinct = DistinctSelection[ScoredSentence](budget, candidates.total, language)
            distinct.fill(candidates.ranking)
            return distinct.complete_count([] if budget.is_free else candidates.ranking)
        config = self.config
        is_acceptable: _Predicate = cache(is_prose) if config.prose_only else bool
        top = candidates.ranking[: config.pool]
        if sum(map(is_acceptable, top)) < _MIN_PROSE_FRACTION * len(top):
            is_acceptable = bool
        best = next(filter(is_acceptable, candidates.ranking))
        if budget.words and best.words > budget.words:
            return [best]
        min_score = min(best.score, config.floor * best.score)
        eligible = [sentence for sentence in candidates.ranking if sentence.score >= min_score]
        lead = next(filter(is_acceptable, sorted(eligible, key=attrgetter("index"))))
        others = (sentence for sentence in eligible if sentence is not lead)
        pool = [lead, *islice(filter(is_acceptable, others), config.pool - 1)]
        pool.sort(key=attrgetter("index"))
        selected = self._find_best_subset(pool, candidates, budget)
        if not (budget.is_free or budget.words) and len(selected) == budget.count(candidates.total):
            return selected
        # A subset of the maximum size prefers long sentences, so a longer summary starts anew.
        if config.open_ended and len(selected) == config.largest:
            selected = []
        if budget.words and sum(s.words for s in selected) >= config.min_fill * budget.words:
            return selected
        if not budget.is_free:
            return self._fill_budget(selected, eligible, is_acceptable, candidates, budget)
        return selected or self._select_while_improving(eligible, is_acceptable, candidates)

    def _fill_budget(
        self,
        selected: list[ScoredSentence],
        eligible: list[ScoredSentence],
        is_acceptable: _Predicate,
        candidates: Candidates,
        budget: Budget,
    ) -> list[ScoredSentence]:
        selection = Selection[ScoredSentence](budget, candidates.total)
        selection.fill(selected)

        def can_add(sentence: ScoredSentence) -> bool:
            is_too_long = not selection.sentences and sentence.words > (budget.words or np.inf)
            return not is_too_long and selection.fits(sentence) and is_acceptable(sentence)

        additions = self._iter_additions(selected, eligible, can_add, candidates)
        selection.fill(sentence for sentence, _, _ in additions)
        if budget.words and selection.sentences:  # Unused words beat ineligible sentences.
            return selection.sentences
        indices = {sentence.index for sentence in selection.sentences}
        remaining = [sentence for sentence in candidates.ranking if sentence.index not in indices]
        return selection.fill(sorted(remaining, key=is_acceptable, reverse=True))

    def _select_while_improving(
        self, eligible: list[ScoredSentence], is_acceptable: _Predicate, candidates: Candidates
    ) -> list[ScoredSentence]:
        selected: list[ScoredSentence] = []
        total_matches, total_length = 0.0, self._predict_length(candidates)
        for sentence, matches, length in self._iter_additions(
            [], eligible, is_acceptable, candidates
        ):
            if matches * total_length < total_matches * length:
                break
            selected.append(sentence)
            total_matches, total_length = total_matches + matches, total_length + length
        return selected or eligible[:1]

    def _find_best_subset(
        self, pool: list[ScoredSentence], candidates: Candidates, budget: Budget
    ) -> list[ScoredSentence]:
        """Return the best subset of `pool`, which is in document order, from the lead."""
        config = self.config
        subsets, first_positions = _enumerate_subsets(len(pool), min(config.largest, len(pool)))
        coverage = Coverage(pool, candidates, config.bigram_weight)
        lengths = costs = coverage.lengths @ subsets
        if budget.words:  # Every length below `min_fill` of the budget has the same cost.
            costs = np.maximum(coverage.word_counts @ subsets, config.min_fill * budget.words)
            costs *= candidates.words_per_unit
        # F1 is 2 * matches / (length + reference length).
        predicted_length = self._predict_length(candidates)
        matches = coverage.score_subsets(subsets) / (1 + config.bigram_weight)
        values = matches / (costs + predicted_length)
        if config.doubt:  # The reference is a mixture of the prediction and the lead sentence.
            best_f1 = 2 * (matches / (lengths + predicted_length)).max()
            lead_weight, lead_length = max(0.0, config.doubt - best_f1), max(coverage.lengths[0], 1)
            lead_values = lead_length * subsets[0] / (costs + lead_length)
            values += lead_weight * (lead_values - values)
        if any(is_dependent := list(map(depends_on_previous_sentence, pool))):
            values *= np.where(is_dependent, config.leaning, 1.0)[first_positions]
        if any(is_unbalanced := list(map(has_unbalanced_quotes, pool))):
            values *= config.cut_quotation ** (np.array(is_unbalanced, np.float32) @ subsets)
        if not budget.is_free:
            values[~_fits_budget(coverage.word_counts, subsets, budget, candidates.total)] = -1
        return list(compress(pool, subsets[:, values.argmax()].tolist()))

    def _predict_length(self, candidates: Candidates) -> float:
        length = candidates.signals["sentence_summary_words"][candidates.ranking[0].index]
        return float(length) * self.config.length_factor

    def _iter_additions(
        self,
        selected: list[ScoredSentence],
        eligible: list[ScoredSentence],
        is_allowed: _Predicate,
        candidates: Candidates,
    ) -> Iterator[tuple[ScoredSentence, float, float]]:
        """Yield sentences to add to `selected` in greedy order, with their gains and lengths."""
        indices = {sentence.index for sentence in selected}
        first_index = min(indices, default=np.inf)
        sentences = selected + [sentence for sentence in eligible if sentence.index not in indices]

        def can_add(position: int) -> bool:
            sentence = sentences[position]
            is_bad_start = sentence.index < first_index and depends_on_previous_sentence(sentence)
            return not is_bad_start and is_allowed(sentence)

        if not any(map(can_add, range(len(selected), len(sentences)))):
            return
        coverage = Coverage(sentences, candidates, self.config.bigram_weight)
        costs = coverage.lengths + _LENGTH_SMOOTHING
        if self.config.prose_only:
            costs[list(map(depends_on_previous_sentence, sentences))] /= self.config.leaning
        for position, gain in coverage.extend_greedily(range(len(selected)), costs, can_add):
            first_index = min(first_index, sentences[position].index)
            yield sentences[position], gain, coverage.lengths[position]


def _fits_budget(word_counts: Floats, subsets: Floats, budget: Budget, total: int) -> Mask:
    if budget.words:
        fits: Mask = word_counts @ subsets <= budget.words
        return fits
    sizes = subsets.sum(0)
    has_required_size: Mask = sizes == min(budget.count(total), sizes[-1])
    return has_required_size


@cache
def _enumerate_subsets(pool_size: int, max_size: int) -> tuple[Floats, Integers]:
    """Return the non-empty subsets up to `max_size`, in ascending order of size.

    Returns:
        Their indicator matrix [pool_size, subsets], and the first member of each.
    """
    subsets = [
        subset for size in range(1, max_size + 1) for subset in combinations(range(pool_size), size)
    ]
    indicators = [[position in subset for subset in subsets] for position in range(pool_size)]
    return np.array(indicators, np.float32), np.array([subset[0] for subset in subsets])
