"""Whether a summary belongs to a document, decided from the n-grams that they share."""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from aes_core.plugin import Floats, Loss, Objective, Pairs, PreparedArray, TextBatch
from aes_salience.ngrams import get_ngrams

_ORDERS = (1, 2, 3)
_STATISTIC_COUNT = 2 * len(_ORDERS) + 2
_HIDDEN_DIM = 16
# The statistics of a summary that shares half of its bigrams and a quarter of its trigrams.
_STATISTIC_CAPS = (np.inf, np.inf, 0.8, 0.8, 0.0, 0.0, np.inf, np.inf)
# A candidate with less total rarity, about that of two common nouns, is unlikely to be a summary.
_MIN_TOTAL_RARITY = 0.3
_LIMIT_SLOPE = 3


class OverlapObjective(Objective):
    """Distinguishes a document's own summary from another by their shared n-grams, for `match`.

    Unlike "pair", it works in any language and leaves the encoders unchanged.
    """

    name = "overlap"
    matches_texts = True
    masks_padding = True
    metric_directions = {"overlap_accuracy": "maximize"}

    def __init__(self, config: Objective.Config, input_dim: int) -> None:
        super().__init__(config, input_dim)
        self.classifier = nn.Sequential(
            nn.Linear(_STATISTIC_COUNT, _HIDDEN_DIM), nn.Tanh(), nn.Linear(_HIDDEN_DIM, 1)
        )

    def prepare_targets(
        self, documents: TextBatch, summaries: TextBatch
    ) -> dict[str, PreparedArray]:
        # The neighbor's summary is the negative.
        arrays = {
            name: PreparedArray(_compute_statistics(documents, summaries, shift), "document")
            for shift, name in enumerate(["positives", "negatives"])
        }
        return arrays | {"max_logits": PreparedArray(_compute_max_logits(summaries), "document")}

    def forward(self, pairs: Pairs) -> Loss:
        arrays = pairs.document_batch.get_arrays(self)
        positives, negatives = (
            self.classifier(arrays[name]) for name in ("positives", "negatives")
        )
        margins = torch.cat([positives, -negatives]).float()
        accuracy = (margins > 0).float().mean()
        return Loss(-functional.logsigmoid(margins).mean(), {"overlap_accuracy": accuracy})

    def compute_match_logits(self, documents: TextBatch) -> Tensor:
        arrays = documents.get_arrays(self)
        statistics = arrays["positives"]
        # An extract overlaps more than the training summaries do, which must not lower its logit.
        capped = statistics.minimum(statistics.new_tensor(_STATISTIC_CAPS))
        logits: Tensor = self.classifier(torch.stack([statistics, capped]))
        return logits.float().amax(0).squeeze(1).minimum(arrays["max_logits"])


def _compute_rarities(batch: TextBatch) -> Floats:
    """Return [words]: from nearly 0 for the most frequent token to 1 for an unknown one."""
    ids, vocabulary_size = batch.tokens.values.numpy(), len(batch.vocabulary)
    # A vocabulary is sorted by frequency.
    rarities: Floats = np.log1p(np.where(ids, ids, vocabulary_size)) / np.log1p(vocabulary_size)
    return rarities**4


def _compute_max_logits(summaries: TextBatch) -> NDArray[np.float32]:
    """Return [texts]: a limit by the total rarity of each summary's stems.

    Every document contains all of "of the", and no training summary is so uninformative.
    """
    stems = get_ngrams(summaries, 1)
    rarities = (_compute_rarities(summaries) * (stems.ids != 0))[stems.first_tokens]
    totals = np.bincount(summaries.text_of_word[stems.first_tokens], rarities)
    return (_LIMIT_SLOPE * np.log(totals.clip(1e-9) / _MIN_TOTAL_RARITY)).astype(np.float32)


def _compute_statistics(
    documents: TextBatch, summaries: TextBatch, shift: int
) -> NDArray[np.float32]:
    """Return [texts, statistics] of each summary against the document `shift` rows later.

    For each order: the fraction of the summary's terms that the document has, plain and weighted
    by rarity. The other two are the lengths of both texts.
    """
    text_count = len(documents.sentences)
    document_of_summary = (np.arange(text_count) + shift) % text_count
    rarities = _compute_rarities(summaries)
    columns = []
    for order in _ORDERS:
        ngrams = get_ngrams(summaries, order)
        tokens = ngrams.first_tokens[ngrams.ids[ngrams.first_tokens] != 0]
        texts = summaries.text_of_word[tokens]
        counts = get_ngrams(documents, order).count_terms(
            ngrams.ids[tokens], document_of_summary[texts]
        )
        for weights in (np.ones(len(tokens)), rarities[tokens]):
            totals = np.bincount(texts, weights, text_count).clip(1e-9)
            columns.append(
                4 * np.sqrt(np.bincount(texts, weights * (counts > 0), text_count) / totals) - 2
            )
    # The statistics are centered on typical values.
    columns.append(np.log(np.bincount(documents.text_of_word)[document_of_summary] / 600))
    columns.append(np.log(np.bincount(summaries.text_of_word) / 40))
    return np.array(columns, np.float32).T.copy()
