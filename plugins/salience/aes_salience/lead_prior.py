"""The fallback for a language that the model does not know: a prior for the text's opening."""

import numpy as np
from torch import Tensor

from aes_core.plugin import TextBatch
from aes_salience.ngrams import get_ngrams

# The prior's weight grows from 0 to its maximum between these fractions of unknown words.
_UNKNOWN_FRACTIONS = (0.45, 0.75)


def mix_lead_prior(
    probabilities: Tensor, batch: TextBatch, summary_lengths: Tensor, max_weight: float
) -> Tensor:
    """Return `probabilities` [words, 5] of `batch`, mixed with those of a summary that is the lead.

    That summary has an exponentially distributed length with the mean `summary_lengths` [texts].
    Its weight is `max_weight` in a text of unknown words, and 0 in one of known words.
    """
    is_word, texts = batch.stems != 0, batch.text_of_word
    word_counts = np.bincount(texts, is_word)
    unknown_counts = np.bincount(texts, is_word & (batch.tokens.values.cpu().numpy() == 0))
    weights = np.interp(unknown_counts / word_counts.clip(1), _UNKNOWN_FRACTIONS, (0, max_weight))
    if not weights.any():
        return probabilities
    preceding_words = is_word.cumsum() - is_word - (word_counts.cumsum() - word_counts)[texts]
    sentence_offsets = preceding_words[batch.tokens.layout.starts][batch.sentence_of_word]
    in_lead = np.exp(-sentence_offsets / summary_lengths.float().cpu().numpy()[texts])
    prior = np.zeros(probabilities.shape)
    for column, order in ((0, 1), (-1, 2)):
        ngrams = get_ngrams(batch, order)
        prior[:, column] = in_lead[ngrams.first_tokens][ngrams.term_of_token] * (ngrams.ids != 0)
    token_weights = batch.tensor(weights[texts, None].astype(np.float32))
    return probabilities.lerp(batch.tensor(prior.astype(np.float32)), token_weights)
