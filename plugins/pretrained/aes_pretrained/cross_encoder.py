"""A Hugging Face cross-encoder as a query scorer."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from pydantic import Field

from aes_core.plugin import (
    BM25Settings,
    Floats,
    InputError,
    QueryInput,
    QueryScorer,
    Settings,
    normalize_scores,
    score_bm25,
)
from aes_pretrained.loading import loading_context

# Small batches of similar length have little padding.
_BATCH_SIZE = 5
_MAX_TOKENS = 512


class CrossEncoderQueryScorer(QueryScorer):
    """Reranks the best sentences of BM25 with a cross-encoder, on the CPU.

    The model is downloaded at the first query, and is not saved with the summarizer. The best
    sentence always matches, and so does any that has one of the query's stems.
    """

    name = "cross_encoder"
    model_weight = 0.01

    class Config(Settings):
        model: str = Field(
            "cross-encoder/ms-marco-MiniLM-L6-v2", description="A Hub name, or a directory."
        )
        candidates: int = Field(10, ge=1, description="Sentences to rerank.")
        bm25_weight: float = Field(
            2.0, ge=0, description="Weight of the BM25 score, in [0, 1], that is added to a logit."
        )

    config: Config

    def score(self, query: QueryInput) -> Floats:
        scores = score_bm25(query, BM25Settings())
        best = np.argsort(-scores, kind="stable")[: self.config.candidates].tolist()
        best.sort(key=lambda index: len(query.sentences[index].text))
        logits = self._compute_logits(query.text, [query.sentences[index].text for index in best])
        # BM25 is at most 1, so the other sentences rank below the reranked ones.
        scores[best] = 1 + normalize_scores(logits + self.config.bm25_weight * scores[best])
        return scores

    def find_matches(self, query: QueryInput, scores: Floats) -> Sequence[bool]:
        matches = list(query.stem_matches)
        matches[int(scores.argmax())] = True
        return matches

    @torch.inference_mode()
    def _compute_logits(self, query_text: str, texts: list[str]) -> Floats:
        model, tokenizer = self._model_and_tokenizer
        # The tokenizer rejects lone surrogates.
        query_text, *texts = (
            text.encode(errors="replace").decode() for text in (query_text, *texts)
        )
        logits = []
        for start in range(0, len(texts), _BATCH_SIZE):
            batch = texts[start : start + _BATCH_SIZE]
            inputs = tokenizer(
                [query_text] * len(batch),
                batch,
                padding=True,
                truncation=True,
                max_length=min(tokenizer.model_max_length, _MAX_TOKENS),
                return_tensors="pt",
            )
            logits += model(**inputs).logits[:, 0].tolist()
        return np.array(logits)

    @cached_property
    def _model_and_tokenizer(self) -> tuple[Any, Any]:
        name = self.config.model
        with loading_context("query_scorer", name):
            from transformers import AutoModelForSequenceClassification, AutoTokenizer

            tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False)
            model, loading_info = AutoModelForSequenceClassification.from_pretrained(
                name, dtype=torch.float32, trust_remote_code=False, output_loading_info=True
            )
        if loading_info["missing_keys"] or model.config.num_labels != 1:
            raise InputError(
                f"query_scorer.model: {name} has no trained head with one output. "
                "Use a cross-encoder for reranking."
            )
        return model.eval(), tokenizer
