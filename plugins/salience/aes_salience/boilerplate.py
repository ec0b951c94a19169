"""Boilerplate detection, trained on synthetic headings, bylines, dates, captions and buttons."""

import random
import re
import tomllib
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from aes_core.plugin import Encoded, Loss, Objective, Pairs, PreparedArray, Signal, TextBatch

Tokens = Sequence[str]

# A corpus has boilerplate of its own, mostly short. Shorter sentences are not negative examples.
_MIN_PROSE_TOKENS = 8
_PLACEHOLDER = re.compile(r"\{(\w+)\}")
_WORDS_OMITTED_IN_HEADLINES = frozenset(
    ["a", "an", "the", "is", "are", "was", "were", "has", "have", "been", "that"]
)


class BoilerplateObjective(Objective):
    """Inserts synthetic boilerplate into documents, and learns to detect it.

    The other objectives train on the same documents, and so learn to ignore boilerplate.
    "sentence_furniture" is [sentences]: the probability that each is boilerplate.
    """

    name = "furniture"
    needs = ("word_states", "sentence_states")
    provides = ("sentence_furniture",)
    masks_padding = True
    renamed_modules = {"judge": "classifier"}

    class Config(Objective.Config):
        share: float = Field(0.4, gt=0, le=1, description="Fraction of documents to augment.")
        dim: int = Field(64, ge=1, description="Dimension of the hidden layer.")

    config: Config

    def __init__(self, config: Config, input_dim: int) -> None:
        super().__init__(config, input_dim)
        self.classifier = nn.Sequential(
            nn.LazyLinear(config.dim), nn.ReLU(), nn.Linear(config.dim, 1)
        )

    def augment(self, documents: TextBatch, summaries: TextBatch) -> TextBatch:
        rng = random.Random(int(torch.randint(1 << 62, ())))
        summary_tokens, additions = summaries.spelled(), []
        for index, sentences in enumerate(documents.spelled()):
            if rng.random() < self.config.share:
                generator = BoilerplateGenerator(sentences, summary_tokens[index - 1], rng)
                positions = [0] * rng.randint(0, 4)
                positions += rng.choices(range(len(sentences) + 1), k=rng.randint(1, 3))
                for position in positions:
                    additions += [
                        (index, position, text) for text in generator.generate_sentences()
                    ]
        return documents.inserting(additions)

    def prepare_targets(
        self, documents: TextBatch, summaries: TextBatch
    ) -> dict[str, PreparedArray]:
        is_labeled = documents.inserted | (documents.tokens.layout.lengths >= _MIN_PROSE_TOKENS)
        weights = (is_labeled / len(is_labeled)).astype(np.float32)
        return {
            "targets": PreparedArray(documents.inserted, "sentence"),
            "weights": PreparedArray(weights, "sentence", normalizer=len(is_labeled)),
        }

    def forward(self, pairs: Pairs) -> Loss:
        arrays, logits = (
            pairs.document_batch.get_arrays(self),
            self._compute_logits(pairs.documents),
        )
        loss = functional.binary_cross_entropy_with_logits(
            logits, arrays["targets"].float(), arrays["weights"], reduction="sum"
        )
        return Loss(loss)

    def signals(self, documents: Encoded) -> dict[str, Signal]:
        return {"sentence_furniture": self._compute_logits(documents).sigmoid()}

    def _compute_logits(self, documents: Encoded) -> Tensor:
        words, sentences = documents.signals["word_states"], documents.signals["sentence_states"]
        last_words = words.values.index_select(0, words.layout.sizes.cumsum(0) - 1)
        logits: Tensor = self.classifier(
            torch.cat([sentences.values, words.mean(), last_words], dim=1)
        )
        return logits.float().squeeze(1)


class BoilerplateGenerator:
    """Expands the grammar in `boilerplate.toml`. The grammar is not used after training.

    Args:
        sentences: The document's sentences, which supply names and phrases.
        unrelated_sentences: Sentences of another document's summary.
        rng: The source of randomness.
    """

    def __init__(
        self, sentences: Sequence[Tokens], unrelated_sentences: Sequence[Tokens], rng: random.Random
    ) -> None:
        self._sentences, self._unrelated_sentences, self._rng = sentences, unrelated_sentences, rng

    def generate_sentences(self) -> list[str]:
        """Return the sentences of one boilerplate element."""
        return self._expand_symbol("boilerplate").split(" ¶ ")

    def _expand_symbol(self, symbol: str) -> str:
        rng = self._rng
        match symbol:
            case "sentence":
                return _strip_final_punctuation(rng.choice(self._sentences)[:40])
            case "other":
                return _strip_final_punctuation(rng.choice(self._unrelated_sentences))
            case "title":
                tokens = rng.choice(self._sentences[: rng.choice([3, 30])])
                tokens = [token for token in tokens if token not in _WORDS_OMITTED_IN_HEADLINES]
                return _strip_final_punctuation(tokens[: rng.randint(4, 16)])
            case "tail":
                return _strip_final_punctuation(rng.choice(self._sentences)[-rng.randint(4, 16) :])
            case "phrase":
                words = list(filter(str.isalpha, rng.choice(self._sentences))) or ["news"]
                start = rng.randrange(len(words))
                return " ".join(words[start : start + rng.randint(1, 3)])
            case "name":
                # Half are out of vocabulary, as many real names are.
                word = max(self._expand_symbol("phrase").split(), key=len)
                return rng.choice([word, f"{word}qz"])
            case "day":
                return str(rng.randint(1, 31))
            case "year":
                return str(rng.randint(1995, 2035))
        production = rng.choice(_load_grammar()[symbol])
        return _PLACEHOLDER.sub(lambda match: self._expand_symbol(match[1]), production)


@cache
def _load_grammar() -> dict[str, list[str]]:
    rules = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return {symbol: re.split(r"\s*[;\n]\s*", rule.strip()) for symbol, rule in rules.items()}


def _strip_final_punctuation(tokens: Tokens) -> str:
    return " ".join(tokens).rstrip(" .,\"'") or "news"
