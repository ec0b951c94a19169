"""An evaluation as one self-contained HTML page: tables, two plots and examples."""

import base64
from collections.abc import Iterable
from dataclasses import dataclass
from io import BytesIO
from itertools import chain, cycle
from pathlib import Path

import numpy as np

from aes_core.evaluation.baselines import Sentences
from aes_core.evaluation.evaluate import Evaluation
from aes_core.inference.output import render_template
from aes_core.interfaces.extraction import ScoredSentence
from aes_core.storage import write_atomically
from aes_core.text.sentences import Sentence

_EXAMPLE_COUNT = 3
_BIN_COUNT = 20
_BASELINE_STYLES = [("#808790", "solid"), ("#2c9468", "dotted"), ("#c9701a", "dashed")]
_SYSTEM_COLORS = ["#1f66b8", "#b8336a", "#6f4bb8", "#1a9aa8", "#7a6a1f"]


@dataclass(frozen=True)
class _Series:
    """A line of the plots: one text per example."""

    label: str
    texts: list[Sentences]
    color: str
    line_style: str
    has_positions: bool  # whether the indices of its sentences refer to the document


def write_report(path: Path, title: str, evaluation: Evaluation) -> None:
    """Write the page of `evaluation`, with the heading `title`, to `path`."""
    all_series = _list_series(evaluation)
    lengths = [
        (series, [sum(sentence.words for sentence in text) for text in series.texts])
        for series in all_series
    ]
    positions = [
        (series, [sentence.index for text in series.texts for sentence in text])
        for series in all_series
        if series.has_positions
    ]
    order = np.argsort(evaluation.per_document_scores[:, 0, 0], kind="stable").tolist()
    best = order[::-1][:_EXAMPLE_COUNT]
    worst = [index for index in order[:_EXAMPLE_COUNT] if index not in best]
    chunks = render_template(
        Path(__file__).with_name("report.html"),
        title=title,
        tables=evaluation.scores.iter_tables(),
        plots={
            "Length of the summaries": _plot_histograms(lengths, "words"),
            "Position of the selected sentences": _plot_histograms(positions, "sentence index"),
        },
        examples={
            "The best, by ROUGE-1": [_describe_example(evaluation, index) for index in best],
            "The worst, by ROUGE-1": [_describe_example(evaluation, index) for index in worst],
        },
    )
    write_atomically(path, "".join(chunks).encode())


def _list_series(evaluation: Evaluation) -> list[_Series]:
    scores, examples = evaluation.scores, evaluation.examples
    (*systems, lead), oracle = scores.compared_systems, list(scores.systems)[-1]
    styles = chain(_BASELINE_STYLES, ((color, "solid") for color in cycle(_SYSTEM_COLORS)))
    references = [example.references[0] for example in examples]
    all_series = [_Series("reference", references, *next(styles), has_positions=False)]
    for system in (oracle, lead, *systems):
        texts = [example.summaries[system] for example in examples]
        # A file of predictions has plain sentences, numbered within the summary.
        has_positions = system in (oracle, lead) or isinstance(
            next(chain.from_iterable(texts), None), ScoredSentence
        )
        all_series.append(_Series(scores.get_label(system), texts, *next(styles), has_positions))
    return all_series


def _plot_histograms(lines: list[tuple[_Series, list[int]]], x_label: str) -> str:
    """Return a base64-encoded SVG with the distribution of the values of each of `lines`."""
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    limit = max(np.percentile(values or [0], 95) for _, values in lines)
    edges = (int(limit // _BIN_COUNT) + 1) * np.arange(_BIN_COUNT + 2)
    figure = Figure(figsize=(4.6, 3))
    figure.subplots_adjust(left=0.13, right=0.97, bottom=0.16, top=0.96)
    axes = figure.add_subplot(xlabel=x_label)
    for series, values in lines:
        fractions = np.histogram(values, edges)[0] / max(len(values), 1)
        axes.plot(edges[:-1], fractions, color=series.color, linestyle=series.line_style)
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.spines[["top", "right"]].set_visible(False)
    labels = [series.label for series, _ in lines]
    for text in axes.legend(axes.lines, labels, loc="upper right", frameon=False).get_texts():
        text.set_parse_math(False)
    figure.savefig(file := BytesIO(), format="svg", metadata={"Date": None})
    return base64.b64encode(file.getvalue()).decode()


def _describe_example(evaluation: Evaluation, index: int) -> dict[str, object]:
    example, scores = evaluation.examples[index], evaluation.per_document_scores[index, :, 0]
    texts = [("reference", "", _join_sentences(reference)) for reference in example.references]
    for system, score in zip(evaluation.scores.compared_systems, scores, strict=False):
        label = evaluation.scores.get_label(system)
        texts.append((label, f"{score:.1f}", _join_sentences(example.summaries[system])))
    return {"id": example.id, "texts": texts}


def _join_sentences(sentences: Iterable[Sentence]) -> str:
    return " ".join(sentence.text for sentence in sentences)
