"""The aggregate scores of an evaluation, as `metrics.json` stores them and as tables."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from tabulate import tabulate

from aes_core.evaluation.rouge import ROUGE_LABELS

MeanScores = dict[str, float]
"""F1 x 100 by measure."""

Table = list[list[str]]
"""The first row is the header."""

# A bootstrap of fewer documents gives intervals that are far too narrow.
_MIN_INTERVAL_DOCUMENTS = 10


@dataclass(frozen=True)
class Scores:
    """The field names are the keys of `metrics.json`.

    Attributes:
        documents: The number of documents or clusters.
        systems: The means of "model", "lead", "random" and "oracle".
        lead: The label of the Lead baseline, such as "Lead-3".
        margins: By measure, the 95% interval of the model's score minus Lead's.
        p_values: By measure, the significance of that difference.
        intervals: The 95% interval of each value in `systems`.
        subsets: For each density subset, its "documents" and "systems".
        duc: For clusters, DUC's scores by system, measure and statistic.
        corpora: For each corpus of a mixture, its "documents" and "systems".
    """

    documents: int
    systems: dict[str, MeanScores]
    lead: str
    margins: dict[str, list[float]]
    p_values: dict[str, float] = field(default_factory=dict)
    intervals: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    subsets: dict[str, dict[str, Any]] = field(default_factory=dict)
    duc: dict[str, dict[str, MeanScores]] = field(default_factory=dict)
    corpora: dict[str, dict[str, Any]] = field(default_factory=dict)

    def get_label(self, system: str) -> str:
        """Return the display name of `system`."""
        return self.lead if system == "lead" else system

    def format_main_table(self, style: str = "simple") -> str:
        """Return the table of systems, in the tabulate format `style`."""
        return _format_table(next(self.iter_tables()), style)

    def format_corpus_table(self, style: str = "simple") -> str:
        """Return the table of a mixture's corpora in the tabulate format `style`, or ""."""
        table = self._tabulate_groups("by corpus", self.corpora)
        return _format_table(table, style) if self.corpora else ""

    def format_tables(self) -> str:
        """Return all tables as plain text."""
        return "\n\n".join(_format_table(table, "simple") for table in self.iter_tables())

    def iter_tables(self) -> Iterator[Table]:
        """Yield the table of systems, then those of corpora, subsets and DUC's measures, if any."""
        noun = "cluster" if self.duc else "document"
        title = f"1 {noun}" if self.documents == 1 else f"{self.documents:,} {noun}s"
        table = [[title, *ROUGE_LABELS.values()]]
        table += [[self.get_label(system), *self._format_means(system)] for system in self.systems]
        if self.documents >= _MIN_INTERVAL_DOCUMENTS:
            margins = (f"{low:+.2f} to {high:+.2f}" for low, high in self.margins.values())
            table.append(["model - Lead, 95%", *margins])
        yield [*table, ["p", *(f"{value:.3f}" for value in self.p_values.values())]]
        for title, groups in {"by corpus": self.corpora, "by reference": self.subsets}.items():
            if groups:
                yield self._tabulate_groups(title, groups)
        if self.duc:
            yield [["DUC's P / R / F", *map(self.get_label, self.duc)]] + [
                [measure, *(_join_scores(scores[measure]) for scores in self.duc.values())]
                for measure in self.duc["model"]
            ]

    def _tabulate_groups(self, title: str, groups: dict[str, dict[str, Any]]) -> Table:
        return [[title, "model", self.lead]] + [
            [f"{group['documents']:,} {name}", *map(_join_scores, group["systems"].values())]
            for name, group in groups.items()
        ]

    def _format_means(self, system: str) -> Iterator[str]:
        for measure, mean in self.systems[system].items():
            low, high = self.intervals.get(system, {}).get(measure, (mean, mean))
            has_interval = high > low and self.documents >= _MIN_INTERVAL_DOCUMENTS
            yield f"{mean:.2f} ±{(high - low) / 2:.2f}" if has_interval else f"{mean:.2f}"


def merge_with_lead(model_scores: MeanScores, lead_scores: MeanScores) -> MeanScores:
    """Return `model_scores` and `lead_scores` as tracked metrics: "rouge1", "lead_rouge1"..."""
    return model_scores | {f"lead_{measure}": value for measure, value in lead_scores.items()}


def _join_scores(scores: MeanScores) -> str:
    return " / ".join(f"{value:.2f}" for value in scores.values())


def _format_table(table: Table, style: str) -> str:
    alignments = ["left", *["right"] * (len(table[0]) - 1)]
    return tabulate(table, "firstrow", style, colalign=alignments, disable_numparse=True)
