"""The result of a comparison: statistics over seeds, and their table."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from aes_core.evaluation.scores import format_count, get_measure_label
from aes_core.tables import Table, TableStyle, format_table


@dataclass(frozen=True)
class ComparisonResult:
    """A finished comparison.

    Attributes:
        metrics: The content of its `metrics.json`. "recipes" has the result of `aggregate_runs`
            for each recipe, "baselines" the scores of each baseline, and "failures" the error of
            each failed run.
        directory: It contains a run directory for each recipe and seed.
    """

    metrics: dict[str, Any]
    directory: Path

    def format_table(self, style: TableStyle = "table") -> str:
        """Return a row per recipe and baseline, in `style`: table, csv, markdown or latex."""
        return format_table(
            self._tabulate_numbers() if style == "csv" else self._tabulate_text(), style
        )

    @property
    def _measures(self) -> list[str]:
        """The baselines are scored with the metrics of all recipes."""
        return list(next(iter(self.metrics["baselines"].values())))

    def _tabulate_text(self) -> Table:
        title, measures = format_count(self.metrics["documents"], "document"), self._measures
        table = [[title, *map(get_measure_label, measures), "seeds", "training", "parameters"]]
        for name, recipe in self.metrics["recipes"].items():
            scores = [_format_score(recipe, measure) for measure in measures]
            cost = ["", ""]
            if recipe["parameters"]:
                cost = [_format_duration(recipe["seconds"]), f"{recipe['parameters']:,}"]
            table.append([name, *scores, str(len(recipe["runs"])), *cost])
        for name, means in self.metrics["baselines"].items():
            table.append([name, *(f"{means[measure]:.2f}" for measure in measures), "", "", ""])
        return table

    def _tabulate_numbers(self) -> Table:
        rows = [
            {"system": name, "seeds": len(recipe["runs"])}
            | recipe["mean"]
            | {f"{measure}_std": value for measure, value in recipe["std"].items()}
            | {key: recipe[key] for key in ("seconds", "parameters")}
            for name, recipe in self.metrics["recipes"].items()
        ]
        rows += [{"system": name} | means for name, means in self.metrics["baselines"].items()]
        scores = [measure + suffix for measure in self._measures for suffix in ("", "_std")]
        columns = ["system", *scores, "seeds", "seconds", "parameters"]
        return [columns, *([_format_cell(row.get(column)) for column in columns] for row in rows)]


def aggregate_runs(runs: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Return the statistics of one recipe's `runs`, which have "scores", "seconds", "parameters".

    The result has "mean" and "std" by measure, the mean "seconds", the largest "parameters", and
    "runs". "std" is the sample standard deviation, so it is empty for a single run.
    """
    measures = runs[0]["scores"] if runs else ()
    values = {measure: [run["scores"][measure] for run in runs] for measure in measures}
    return {
        "mean": {measure: fmean(scores) for measure, scores in values.items()},
        "std": {measure: stdev(scores) for measure, scores in values.items() if len(scores) > 1},
        "seconds": fmean(run["seconds"] for run in runs) if runs else None,
        "parameters": max((run["parameters"] for run in runs), default=None),
        "runs": list(runs),
    }


def _format_score(recipe: dict[str, Any], measure: str) -> str:
    statistics = (recipe[name][measure] for name in ("mean", "std") if measure in recipe[name])
    return " ± ".join(f"{value:.2f}" for value in statistics)


def _format_duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else f"{seconds / 60:.1f} min"


def _format_cell(value: object) -> str:
    if value is None:
        return ""
    return f"{value:.4f}" if isinstance(value, float) else str(value)
