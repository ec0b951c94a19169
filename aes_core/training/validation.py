"""Measuring a model during training, on its objectives and on ROUGE."""

from collections import defaultdict

import numpy as np
import torch

from aes_core.data.pairs import Pair
from aes_core.evaluation.evaluate import average_scores, evaluate_lead
from aes_core.evaluation.metrics import apply_metric, build_prediction, join_lines
from aes_core.evaluation.rouge import compute_rouge
from aes_core.evaluation.scores import merge_with_lead
from aes_core.inference.summarizer import Summarizer
from aes_core.model.network import Model
from aes_core.text.sentences import split_sentences
from aes_core.text.table import TokenTable
from aes_core.training.loader import seed_augmentation
from aes_core.training.plan import RunPlan


class Validator:
    """Measures `model` on the validation pairs of `plan`, in the same batches each time.

    Attributes:
        metric_names: The names of the recipe's `metrics`.
    """

    def __init__(self, model: Model, plan: RunPlan) -> None:
        self._model = model
        self._pairs = pairs = plan.data.validation_pairs
        self._metrics = plan.recipe.build_metrics()
        self.metric_names = [metric.name for metric in self._metrics]
        self._references = [list(map(split_sentences, pair.references)) for pair in pairs]
        self._batch_indices = np.array_split(
            np.arange(len(pairs)), max(1, len(pairs) // plan.recipe.training.batch_size)
        )
        self._examples = list(map(Pair.to_example, pairs))
        self._documents = model.create_batcher(TokenTable.from_examples(self._examples))
        self._summaries = model.create_batcher(
            TokenTable.from_texts(pair.summary for pair in pairs)
        )
        # The prefix of a metric's name is empty for all pairs, and "NAME/" for one corpus.
        self._rows_by_prefix = {"": list(range(len(pairs)))}
        for row, pair in enumerate(pairs):
            if pair.corpus:
                self._rows_by_prefix.setdefault(f"{pair.corpus}/", []).append(row)
        self._lead_scores = {
            prefix: evaluate_lead([pairs[row] for row in rows], model.architecture.budget)[1]
            for prefix, rows in self._rows_by_prefix.items()
        }

    @torch.inference_mode()
    def compute_metrics(self) -> dict[str, float]:
        """Return the metrics of the objectives and the recipe, the model's ROUGE and Lead's."""
        summarizer = Summarizer(self._model)
        metrics = self._compute_losses() if self._model.objectives else {}
        summaries = list(summarizer.summarize_many(map(Pair.to_document, self._pairs)))
        scores = [
            compute_rouge(summary.sentences, references)
            for summary, references in zip(summaries, self._references, strict=True)
        ]
        values = {}
        if self._metrics:
            predictions = [
                build_prediction(summary.sentences, references, join_lines(example.sentences))
                for summary, references, example in zip(
                    summaries, self._references, self._examples, strict=True
                )
            ]
            values = {metric.name: apply_metric(metric, predictions) for metric in self._metrics}
        for prefix, rows in self._rows_by_prefix.items():
            rouge = average_scores([scores[row] for row in rows])
            means = merge_with_lead(rouge, self._lead_scores[prefix])
            means |= {name: float(values[name][rows].mean()) for name in values}
            metrics |= {prefix + name: mean for name, mean in means.items()}
        return metrics

    def _compute_losses(self) -> dict[str, float]:
        model = self._model
        metrics: dict[str, float] = defaultdict(float)
        with seed_augmentation(seed=0, step=0):  # Every validation gets the same augmentation.
            for indices in self._batch_indices:
                prepared = model.prepare_pairs(
                    self._documents.build_batch(indices), self._summaries.build_batch(indices)
                )
                documents, summaries = model.transfer_batches(*prepared)
                for name, value in model.compute_loss(documents, summaries).metrics.items():
                    metrics[name] += float(value) * len(indices) / len(self._pairs)
        return dict(metrics)
