"""The built-in metric besides ROUGE, which every evaluation reports."""

from collections.abc import Sequence
from itertools import pairwise

from aes_core.plugin import Metric, Prediction, stem_ids


class RedundancyMetric(Metric):
    """The percentage of a summary's stem bigrams that repeat an earlier one."""

    name = "redundancy"
    direction = "minimize"

    def score(self, predictions: Sequence[Prediction]) -> list[float]:
        return [_measure_redundancy(prediction.summary) for prediction in predictions]


def _measure_redundancy(summary: str) -> float:
    bigrams = [bigram for line in summary.splitlines() for bigram in pairwise(stem_ids(line))]
    return 100 * (len(bigrams) - len(set(bigrams))) / max(len(bigrams), 1)
