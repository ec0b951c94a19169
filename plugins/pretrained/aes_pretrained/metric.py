"""The similarity of a summary to its references in a sentence embedding model."""

from collections.abc import Sequence
from itertools import batched

import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from aes_core.plugin import Metric, Prediction, Ragged, Settings
from aes_pretrained.loading import DEFAULT_MODEL, get_max_length, load_transformer
from aes_pretrained.subwords import sanitize_text

_MAX_CHUNK_LENGTH = 256
_CHUNKS_PER_BATCH = 16


class EmbeddingSimilarityMetric(Metric):
    """The cosine x 100 of the mean subword states of a summary and its closest reference.

    A long text is read in chunks. An empty summary scores 0. The model runs on the CPU.
    """

    name = "embedding_similarity"
    direction = "maximize"

    class Config(Settings):
        model: str = Field(DEFAULT_MODEL, description="A Hub name, or a directory.")

    def __init__(self, config: Config, input_dim: int) -> None:
        super().__init__(config, input_dim)
        with torch.random.fork_rng(devices=[]):  # A metric must not change the training run.
            self._transformer, self._tokenizer = load_transformer(config.model, None, self.name)
        max_length = min(_MAX_CHUNK_LENGTH, get_max_length(self._transformer, self._tokenizer))
        # A power of two, since chunks are padded to rounded lengths.
        self._max_length = 1 << max_length.bit_length() - 1

    def score(self, predictions: Sequence[Prediction]) -> list[float]:
        texts = {text for item in predictions for text in (item.summary, *item.references)}
        vectors = self._embed_texts(sorted(filter(str.strip, texts), key=lambda t: (len(t), t)))
        return [
            max(
                (
                    100 * float(vectors[prediction.summary] @ vectors[reference])
                    for reference in prediction.references
                    if prediction.summary in vectors and reference in vectors
                ),
                default=0.0,
            )
            for prediction in predictions
        ]

    @torch.inference_mode()
    def _embed_texts(self, texts: Sequence[str]) -> dict[str, Tensor]:
        """Return the unit vector of each of `texts`."""
        chunks = ((text, ids) for text in texts for ids in self._split_into_chunks(text))
        totals: dict[str, Tensor] = {}
        for group in batched(chunks, _CHUNKS_PER_BATCH):
            rows = Ragged.of([torch.tensor(ids) for _, ids in group])
            chunk_totals = rows.in_groups(self._run_transformer).sum()
            for (text, _), total in zip(group, chunk_totals, strict=True):
                totals[text] = total + totals.get(text, 0)
        return {text: functional.normalize(total, dim=0) for text, total in totals.items()}

    def _split_into_chunks(self, text: str) -> list[list[int]]:
        encoded = self._tokenizer(
            [sanitize_text(text)],
            max_length=self._max_length,
            truncation=True,
            return_overflowing_tokens=True,
            split_special_tokens=True,
        )
        return list(filter(None, encoded["input_ids"]))

    def _run_transformer(self, ids: Tensor, mask: Tensor) -> Tensor:
        states: Tensor = self._transformer(input_ids=ids, attention_mask=mask).last_hidden_state
        return states
