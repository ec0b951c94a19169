"""The papers' Siamese training task: does this summary belong to this document?"""

import torch
from pydantic import Field
from torch import Tensor, nn

from aes_core.plugin import Classifier, Loss, Objective, Pairs


class DifferenceClassifier(Classifier):
    """One linear layer on both vectors and their absolute difference (equation 10)."""

    name = "difference"

    def __init__(self, config: Classifier.Config, input_dim: int) -> None:
        super().__init__(config, input_dim)
        self.output = nn.Linear(3 * input_dim, 2)

    def forward(self, documents: Tensor, summaries: Tensor) -> Tensor:
        features = torch.cat([documents, summaries, (documents - summaries).abs()], dim=1)
        logits: Tensor = self.output(features)
        return logits


class PairObjective(Objective):
    """Distinguishes a document's own summary from other documents' summaries (equation 1)."""

    name = "pair"
    trains_classifier = True
    metric_directions = {"pair_accuracy": "maximize"}

    class Config(Objective.Config):
        negatives: int = Field(1, ge=1, description="Negative summaries per document.")

    config: Config

    def forward(self, pairs: Pairs) -> Loss:
        documents, summaries = pairs.documents.vectors, pairs.summaries.vectors
        # The batch is shuffled, so a neighbor's summary is a uniformly sampled negative.
        shifts = range(1 + min(self.config.negatives, len(documents) - 1))
        logits = pairs.classifier(
            documents.repeat(len(shifts), 1),
            torch.cat([summaries.roll(shift, 0) for shift in shifts]),
        )
        log_probabilities = logits.float().log_softmax(1)
        positives = log_probabilities[: len(documents)]
        negatives = log_probabilities[len(documents) :]
        loss = -(positives[:, 1].mean() + negatives[:, 0].mean()) / 2
        accuracy = (positives.argmax(1).float().mean() + 1 - negatives.argmax(1).float().mean()) / 2
        return Loss(loss, {"pair_accuracy": accuracy})
