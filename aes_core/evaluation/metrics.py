"""Applying the `metric` components."""

from collections.abc import Iterable, Sequence

import numpy as np

from aes_core.arrays import Floats
from aes_core.errors import InputError, PluginError
from aes_core.evaluation.rouge import ROUGE_LABELS
from aes_core.interfaces.experiment import Metric, Prediction
from aes_core.model.component_spec import ComponentField
from aes_core.model.overrides import parse_overrides
from aes_core.settings import Settings
from aes_core.text.sentences import Sentence


class _MetricOption(Settings):
    metric: ComponentField[Metric]


def build_metrics(raw_specs: Iterable[str]) -> list[Metric]:
    """Construct the metrics in `raw_specs`: names, or YAML such as "{type: NAME, option: 1}".

    The ROUGE measures are skipped, since every evaluation has them.

    Raises:
        InputError: A metric is unknown, has invalid options, or is listed with two sets of them.
    """
    options = [
        _MetricOption.parse_options(dict(parse_overrides([f"metric={raw_spec}"])), "--")
        for raw_spec in dict.fromkeys(raw_specs)
        if raw_spec not in ROUGE_LABELS
    ]
    names = [option.metric.metadata.name for option in options]
    if duplicates := [name for name in names if names.count(name) > 1]:
        raise InputError(
            f'--metric: "{duplicates[0]}" is given twice. A table has one column for it.'
        )
    return [option.metric.build_component(0) for option in options]


def build_prediction(
    summary: Iterable[Sentence],
    references: Iterable[Iterable[Sentence]],
    document: str,
) -> Prediction:
    """Return a metric's input for `summary`, `references` and the `document`, from `join_lines`."""
    return Prediction(join_lines(summary), list(map(join_lines, references)), document)


def join_lines(sentences: Iterable[Sentence]) -> str:
    """Return the text of `sentences`, one per line."""
    return "\n".join(" ".join(sentence.text.split()) for sentence in sentences)


def apply_metric(metric: Metric, predictions: Sequence[Prediction]) -> Floats:
    """Return [predictions]: the values of `metric`.

    Raises:
        PluginError: It did not return one finite number for each of `predictions`.
    """
    values = np.array(list(metric.score(predictions)), float)
    if values.shape != (len(predictions),) or not np.isfinite(values).all():
        raise PluginError(f'The metric "{metric.name}" must return one finite number per summary.')
    return values
