"""The word salience objective: a classifier on each distinct stem and bigram of a document."""

from collections.abc import Mapping

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from aes_core.plugin import Encoded, Loss, Objective, Pairs, PreparedArray, Signal, TextBatch
from aes_salience.lead_prior import mix_lead_prior
from aes_salience.ngrams import get_ngrams, get_previous_words

MAX_TERM_COUNT = 4
"""The model distinguishes up to this many occurrences of a stem in the summary."""

_ORDER_BY_AXIS = {"stem": 1, "bigram": 2}
# Output offsets, so that training starts from a 50-word summary and a low prior for each term.
_INITIAL_LOG_LENGTH = 3.9
_INITIAL_LOGIT = -3.0


class WordSalienceObjective(Objective):
    """Predicts which of a document's stems and bigrams its summary uses, and the summary's length.

    "word_salience" is [words, 5]: the probabilities that the summary has the token's stem at least
    once, twice, three and four times, and that it has the bigram that ends at the token.
    "word_terms" is [words, 2]: the ids of that stem and that bigram, or 0 where there is none.
    "sentence_summary_words" repeats the predicted length for each sentence.
    """

    name = "word_salience"
    needs = ("word_states", "sentence_states")
    provides = ("word_salience", "word_terms", "sentence_summary_words")
    masks_padding = True
    renamed_modules = {
        "terms": "term_head",
        "length": "length_head",
        "word": "word_projection",
        "sentence": "sentence_projection",
        "stem": "stem_layer",
        "uses": "stem_output",
        "bigram": "bigram_output",
    }

    class Config(Objective.Config):
        dim: int = Field(128, ge=2, multiple_of=2, description="Dimension of the hidden layers.")
        dropout: float = Field(0.0, ge=0, lt=1, description="Dropout on a stem's state.")
        length_weight: float = Field(0.2, ge=0, description="Weight of the length loss.")
        length_balance: float = Field(
            0.0,
            ge=0,
            le=1,
            description="0 gives each term the same weight in the loss, and 1 each document.",
        )
        lead_prior: float = Field(
            0.0,
            ge=0,
            le=1,
            description="In a text of unknown words, the weight of the hypothesis that the summary "
            "is the text's opening. It applies after training.",
        )

    config: Config

    def __init__(self, config: Config, input_dim: int) -> None:
        super().__init__(config, input_dim)
        self.term_head = TermHead(config.dim, config.dropout)
        self.length_head = nn.Linear(input_dim, 1)

    def prepare_batch(self, batch: TextBatch) -> dict[str, PreparedArray]:
        stems = get_ngrams(batch, 1)
        previous_stems = stems.term_of_token[get_previous_words(batch)]
        arrays = {
            "previous_stem_of_token": PreparedArray(previous_stems, "token", "stem"),
            "stem_counts": PreparedArray(stems.term_counts.astype(np.float32), "stem"),
        }
        for axis, order in _ORDER_BY_AXIS.items():
            ngrams = get_ngrams(batch, order)
            arrays[f"{axis}_of_token"] = PreparedArray(ngrams.term_of_token, "token", axis)
            arrays[f"{axis}_mask"] = PreparedArray(ngrams.ids[ngrams.first_tokens, None] != 0, axis)
        return arrays

    def prepare_targets(
        self, documents: TextBatch, summaries: TextBatch
    ) -> dict[str, PreparedArray]:
        is_word = summaries.stems != 0
        lengths = np.bincount(summaries.text_of_word[is_word], minlength=len(summaries.sentences))
        arrays = {"summary_lengths": PreparedArray(lengths.clip(1).astype(np.float32), "document")}
        for axis, order in _ORDER_BY_AXIS.items():
            ngrams = get_ngrams(documents, order)
            counts = ngrams.count_occurrences_in(get_ngrams(summaries, order))
            text_of_term = documents.text_of_word[ngrams.first_tokens]
            text_weights = np.bincount(text_of_term) ** -self.config.length_balance
            weights = text_weights[text_of_term] * (ngrams.ids[ngrams.first_tokens] != 0)
            total = weights.sum()
            normalized = (weights / (total or 1)).astype(np.float32)[:, None]
            arrays[f"{axis}_weights"] = PreparedArray(normalized, axis, normalizer=total)
            thresholds = np.arange(MAX_TERM_COUNT if order == 1 else 1)
            arrays[f"{axis}_targets"] = PreparedArray(counts[:, None] > thresholds, axis)
        return arrays

    def forward(self, pairs: Pairs) -> Loss:
        arrays = pairs.document_batch.get_arrays(self)
        losses = {}
        for axis, logits in self.term_head(pairs.documents, arrays).items():
            losses[f"{axis}_loss"] = functional.binary_cross_entropy_with_logits(
                logits,
                arrays[f"{axis}_targets"].float(),
                arrays[f"{axis}_weights"],
                reduction="sum",
            )
        log_lengths = self._predict_log_length(pairs.documents)
        length_loss = functional.mse_loss(log_lengths, arrays["summary_lengths"].log())
        total = (
            losses["stem_loss"] + losses["bigram_loss"] + self.config.length_weight * length_loss
        )
        return Loss(total, losses | {"length_loss": length_loss})

    def signals(self, documents: Encoded) -> dict[str, Signal]:
        batch = documents.batch
        arrays = batch.get_arrays(self)
        probabilities = [
            (logits.sigmoid() * arrays[f"{axis}_mask"]).index_select(0, arrays[f"{axis}_of_token"])
            for axis, logits in self.term_head(documents, arrays).items()
        ]
        lengths = self._predict_log_length(documents).exp()
        salience = torch.cat(probabilities, dim=1)
        if self.config.lead_prior and not self.training:
            salience = mix_lead_prior(salience, batch, lengths, self.config.lead_prior)
        return {
            "word_salience": salience,
            "word_terms": lambda: batch.tensor(
                np.column_stack([batch.stems, get_ngrams(batch, 2).ids])
            ),
            "sentence_summary_words": lambda: lengths[batch.sentences.owners],
        }

    def _predict_log_length(self, documents: Encoded) -> Tensor:
        offsets: Tensor = self.length_head(documents.vectors)
        return offsets.float().squeeze(1) + _INITIAL_LOG_LENGTH


class TermHead(nn.Module):
    """Pools the states of all occurrences of a term, since they share one target."""

    def __init__(self, dim: int, dropout: float) -> None:
        super().__init__()
        # Lazy layers get their input dimension when the model is built.
        self.word_projection = nn.LazyLinear(dim)
        self.sentence_projection = nn.LazyLinear(dim, bias=False)
        self.stem_layer = nn.Sequential(nn.Linear(2 * dim, dim), nn.ReLU(), nn.Dropout(dropout))
        self.stem_output = nn.Linear(dim, MAX_TERM_COUNT)
        self.stem_to_bigram = nn.Linear(dim, dim, bias=False)
        self.word_to_bigram = nn.Linear(dim, dim // 2)
        self.bigram_output = nn.Linear(dim // 2, 1)

    def forward(self, documents: Encoded, arrays: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """Return logits by axis, for `documents` and the objective's prepared `arrays`.

        "stem" is [stems, MAX_TERM_COUNT]: at least one occurrence, two, and so on. "bigram" is
        [bigrams, 1].
        """
        signals, stem_of_token = documents.signals, arrays["stem_of_token"]
        context = self.sentence_projection(signals["sentence_states"].values)
        words = self.word_projection(signals["word_states"].values)
        words = words.add_(context.index_select(0, documents.batch.tokens.layout.owners)).relu_()

        totals = _sum_by_term(words, stem_of_token, len(arrays["stem_mask"]))
        means = totals / arrays["stem_counts"].clamp(min=1)[:, None]
        stem_states = self.stem_layer(torch.cat([means, totals.log1p()], dim=1))

        first_states, second_states = self.stem_to_bigram(stem_states).chunk(2, dim=1)
        bigram_states = (
            first_states.index_select(0, arrays["previous_stem_of_token"])
            + second_states.index_select(0, stem_of_token)
            + self.word_to_bigram(words)
        )
        # A bigram's odds are the sum of its occurrences' odds. A padding row has no occurrence.
        odds = self.bigram_output(bigram_states.relu_()).float().clamp(-30, 30).exp()
        odds = _sum_by_term(odds, arrays["bigram_of_token"], len(arrays["bigram_mask"]))
        return {
            "stem": self.stem_output(stem_states).float() + _INITIAL_LOGIT,
            "bigram": odds.clamp(min=1e-20).log() + _INITIAL_LOGIT,
        }


def _sum_by_term(values: Tensor, term_of_token: Tensor, term_count: int) -> Tensor:
    """Map `values` [words, dim] to [terms, dim], in float32."""
    totals = torch.zeros(term_count, values.shape[1], device=values.device)
    return totals.index_add_(0, term_of_token, values.float())
