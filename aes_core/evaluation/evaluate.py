"""Evaluating systems on pairs or clusters, beside the baselines on the same documents."""

import json
import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, tee
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from aes_core.arrays import Floats
from aes_core.console import log
from aes_core.data.pairs import Pair
from aes_core.data.records import DocumentCluster
from aes_core.errors import InputError
from aes_core.evaluation.baselines import (
    Sentences,
    format_lead_label,
    resolve_lead_budget,
    select_lead,
    select_random_sentences,
)
from aes_core.evaluation.density import MAX_DENSITY_BY_SUBSET, classify_reference
from aes_core.evaluation.duc import DUC_MEASURES, DUC_STATISTICS, compute_duc_rouge
from aes_core.evaluation.metrics import apply_metric, build_prediction, join_lines
from aes_core.evaluation.predictions import PredictionFile
from aes_core.evaluation.rouge import ROUGE_LABELS, compute_rouge
from aes_core.evaluation.scores import BASELINE_SYSTEMS, MeanScores, Scores
from aes_core.evaluation.significance import compute_confidence_intervals, compute_p_values
from aes_core.inference.multi_document import DEFAULT_MULTI_DOCUMENT_BUDGET
from aes_core.inference.summarizer import Summarizer
from aes_core.inference.summary import Summary
from aes_core.interfaces.experiment import Metric
from aes_core.storage import replace_atomically
from aes_core.text.oracle import select_oracle
from aes_core.text.selection import Budget
from aes_core.text.sentences import split_sentences

Systems = Mapping[str, Summarizer | PredictionFile]
"""What to evaluate, by name. The baselines have the budget of the first model."""


@dataclass(frozen=True)
class EvaluatedExample:
    """A document or cluster, with its references and every system's summary."""

    id: str | int
    references: list[Sentences]
    summaries: dict[str, Sentences]  # by system, followed by `BASELINE_SYSTEMS`
    document: str  # a sentence per line; empty unless a metric needs it
    subset: str | None = None  # its density subset; None for a cluster
    corpus: str | None = None  # its corpus, in a mixture

    @property
    def lead_system(self) -> str:
        """The key of Lead in `summaries`."""
        return list(self.summaries)[-len(BASELINE_SYSTEMS)]


@dataclass(frozen=True)
class Evaluation:
    """The result of an evaluation. Systems and measures are in the order of `scores`."""

    examples: list[EvaluatedExample]
    per_document_scores: Floats  # [examples, systems, measures]
    scores: Scores

    def write_predictions(self, path: Path) -> None:
        """Write a JSON line per example to `path`: the first system's summary, and all scores."""
        systems, measures = list(self.scores.systems), self.scores.measures
        with replace_atomically(path) as temporary_path, temporary_path.open("w") as file:
            for example, scores in zip(self.examples, self.per_document_scores, strict=True):
                summary = example.summaries[systems[0]]
                row = {
                    "id": example.id,
                    **({"corpus": example.corpus} if example.corpus else {}),
                    "summary": join_lines(summary),
                    "sentences": [
                        {"index": sentence.index, "text": sentence.text} for sentence in summary
                    ],
                    "scores": _label_axes(scores, systems, measures),
                }
                file.write(json.dumps(row) + "\n")


def evaluate_pairs(
    systems: Summarizer | Systems,
    pairs: Iterable[Pair],
    budget: Budget | None = None,
    metrics: Sequence[Metric] = (),
) -> Evaluation:
    """Evaluate `systems` on `pairs`. A blank document or reference is counted, and scores 0.

    Args:
        systems: They are all scored on the same pairs. A single summarizer is named "model".
        pairs: They are read once.
        budget: The length of every model's summaries. By default each has that of its recipe.
        metrics: Measures besides ROUGE.

    Raises:
        InputError: There are no pairs, or a file of predictions does not match them.
    """
    systems = {"model": systems} if isinstance(systems, Summarizer) else systems
    baseline_budget = budget or _get_baseline_budget(systems)
    examples = list(_summarize_pairs(systems, pairs, budget, baseline_budget, bool(metrics)))
    corpora = [example.corpus for example in examples]
    corpus_names = list(dict.fromkeys(corpora))
    lead_budgets = [
        _shorten_leads([example for example in examples if example.corpus == name], baseline_budget)
        for name in corpus_names
    ]
    evaluation = _score_examples(examples, merge_lead_labels(lead_budgets), metrics)
    subsets = [example.subset for example in examples]
    scores = replace(
        evaluation.scores,
        subsets=_average_groups(evaluation, subsets, reversed(MAX_DENSITY_BY_SUBSET)),
        corpora=_average_groups(evaluation, corpora, filter(None, corpus_names)),
    )
    return replace(evaluation, scores=scores)


def merge_lead_labels(budgets: Iterable[Budget]) -> str:
    """Return the label of Lead with `budgets`, which has one for each corpus of a mixture."""
    labels = set(map(format_lead_label, budgets))
    return labels.pop() if len(labels) == 1 else "Lead"


def _get_baseline_budget(systems: Systems) -> Budget:
    budgets = {
        name: system.model.architecture.budget
        for name, system in systems.items()
        if isinstance(system, Summarizer)
    }
    if len(set(budgets.values())) > 1:
        log.warning(
            "The models have different budgets, and the baselines have that of "
            f"{next(iter(budgets))}. For equal lengths, set --sentences, --words or --ratio."
        )
    return next(iter(budgets.values()), Budget())


def _shorten_leads(examples: list[EvaluatedExample], budget: Budget) -> Budget:
    """Compare a model that chooses its own length with the best Lead-k. Return Lead's budget."""
    lead = examples[0].lead_system
    leads = ((example.summaries[lead], example.references) for example in examples)
    budget = resolve_lead_budget(leads, budget)
    for example in examples:
        example.summaries[lead] = example.summaries[lead][: budget.sentences]
    return budget


def _average_groups(
    evaluation: Evaluation, labels: Sequence[str | None], names: Iterable[str]
) -> dict[str, dict[str, Any]]:
    """Return the size and the ROUGE of each group in `names`. `labels` assign the examples."""
    groups, systems = {}, evaluation.scores.compared_systems
    rouge_scores = evaluation.per_document_scores[:, : len(systems), : len(ROUGE_LABELS)]
    for name in names:
        if len(scores := rouge_scores[[label == name for label in labels]]):
            means = _label_axes(scores.mean(0), systems, ROUGE_LABELS)
            groups[name] = {"documents": len(scores), "systems": means}
    return groups


def evaluate_clusters(
    systems: Systems,
    clusters: Iterable[DocumentCluster],
    budget: Budget | None = None,
    metrics: Sequence[Metric] = (),
) -> Evaluation:
    """As `evaluate_pairs` with `systems`, `budget` and `metrics`, on `clusters`, with DUC too."""
    budget = budget or DEFAULT_MULTI_DOCUMENT_BUDGET
    examples = list(_summarize_clusters(systems, clusters, budget, bool(metrics)))
    evaluation = _score_examples(examples, format_lead_label(budget), metrics)
    duc_scores = [
        [
            compute_duc_rouge(summary, example.references, budget.words)
            for summary in example.summaries.values()
        ]
        for example in evaluation.examples
    ]
    measures = [f"ROUGE-{measure}" for measure in DUC_MEASURES]
    duc = _label_axes(np.mean(duc_scores, 0), evaluation.scores.systems, measures, DUC_STATISTICS)
    return replace(evaluation, scores=replace(evaluation.scores, duc=duc))


def evaluate_lead(pairs: Iterable[Pair], budget: Budget) -> tuple[str, MeanScores]:
    """Return the label and the scores of Lead on `pairs` at `budget`. It needs no model."""
    examples = list(_iter_leads(pairs, budget))
    budget = resolve_lead_budget(examples, budget)
    scores = [compute_rouge(lead[: budget.sentences], references) for lead, references in examples]
    return format_lead_label(budget), average_scores(scores)


def find_lead_budget(pairs: Iterable[Pair], budget: Budget) -> Budget:
    """Return `budget` or, if it is free, the length of the best Lead-k on `pairs`."""
    return resolve_lead_budget(_iter_leads(pairs, budget), budget)


def _iter_leads(
    pairs: Iterable[Pair], budget: Budget
) -> Iterator[tuple[Sentences, list[Sentences]]]:
    for pair in pairs:
        lead = select_lead(split_sentences(pair.document), budget)
        yield lead, list(map(split_sentences, pair.references))


def average_scores(scores: Sequence[Sequence[float]]) -> MeanScores:
    """Return the means of `scores`, which has one result of `compute_rouge` per example."""
    return _label_axes(np.mean(scores, axis=0), ROUGE_LABELS)


def _summarize_pairs(
    systems: Systems,
    pairs: Iterable[Pair],
    budget: Budget | None,
    baseline_budget: Budget,
    keeps_documents: bool,
) -> Iterator[EvaluatedExample]:
    rng, length = random.Random(0), (budget or Budget()).model_dump()
    pairs, *inputs = tee(pairs, len(systems) + 1)
    streams: list[Iterator[Summary[Any] | Sentences]] = [
        system.summarize_many(map(Pair.to_document, system_pairs), **length)
        if isinstance(system, Summarizer)
        else system.iter_summaries(pair.id for pair in system_pairs)
        for system, system_pairs in zip(systems.values(), inputs, strict=True)
    ]
    for pair, *outputs in zip(pairs, *streams, strict=True):
        sentences = _get_ranked_sentences(outputs, "index") or split_sentences(pair.document)
        references: list[Sentences] = list(map(split_sentences, pair.references))
        subset = pair.subset
        if subset not in MAX_DENSITY_BY_SUBSET:
            subset = classify_reference(sentences, references[0])
        summaries = _add_baselines(systems, outputs, sentences, references, baseline_budget, rng)
        document = join_lines(sentences) if keeps_documents else ""
        yield EvaluatedExample(pair.id, references, summaries, document, subset, pair.corpus)


def _summarize_clusters(
    systems: Systems, clusters: Iterable[DocumentCluster], budget: Budget, keeps_documents: bool
) -> Iterator[EvaluatedExample]:
    def iter_summaries(
        summarizer: Summarizer, clusters: Iterable[DocumentCluster]
    ) -> Iterator[Summary[Any]]:
        for cluster in clusters:
            yield summarizer.summarize_together(
                cluster.documents, query=cluster.query, **budget.model_dump()
            )

    rng = random.Random(0)
    clusters, *inputs = tee(map(_require_references, clusters), len(systems) + 1)
    streams: list[Iterator[Summary[Any] | Sentences]] = [
        iter_summaries(system, system_clusters)
        if isinstance(system, Summarizer)
        else system.iter_summaries(cluster.id for cluster in system_clusters)
        for system, system_clusters in zip(systems.values(), inputs, strict=True)
    ]
    for cluster, *outputs in zip(clusters, *streams, strict=True):
        sentences = _get_ranked_sentences(outputs, "document", "index") or [
            sentence
            for document in cluster.documents
            for sentence in split_sentences(document.text)
        ]
        references: list[Sentences] = list(map(split_sentences, cluster.references))
        summaries = _add_baselines(systems, outputs, sentences, references, budget, rng)
        document = join_lines(sentences) if keeps_documents else ""
        yield EvaluatedExample(cluster.id, references, summaries, document)


def _require_references(cluster: DocumentCluster) -> DocumentCluster:
    if not cluster.references:
        raise InputError(f'{cluster.id} has no reference summary. Give it "references".')
    return cluster


def _get_ranked_sentences(outputs: Iterable[object], *sort_attributes: str) -> Sentences:
    """Return the sentences that the first model in `outputs` ranked, to avoid splitting again."""
    rankings = (output.ranking for output in outputs if isinstance(output, Summary))
    return sorted(next(rankings, []), key=attrgetter(*sort_attributes))


def _add_baselines(
    names: Iterable[str],
    outputs: Sequence[Summary[Any] | Sentences],
    sentences: Sentences,
    references: list[Sentences],
    budget: Budget,
    rng: random.Random,
) -> dict[str, Sentences]:
    selections = [output.sentences if isinstance(output, Summary) else output for output in outputs]
    summaries = dict(zip(names, selections, strict=True))
    random_budget = Budget(sentences=max(len(selections[0]), 1)) if budget.is_free else budget
    baselines = [
        select_lead(sentences, budget),
        select_random_sentences(sentences, random_budget, rng),
        select_oracle(sentences, references, budget),
    ]
    for name, summary in zip(BASELINE_SYSTEMS, baselines, strict=True):
        while name in summaries:  # An evaluated system keeps its name, as in `--model lead`.
            name += "_baseline"
        summaries[name] = summary
    return summaries


def _score_examples(
    examples: list[EvaluatedExample], lead_label: str, metrics: Sequence[Metric]
) -> Evaluation:
    if not examples:
        raise InputError("There is nothing to evaluate: the corpus has no rows.")
    systems = list(examples[0].summaries)
    metrics = list({metric.name: metric for metric in metrics}.values())
    measures = [*ROUGE_LABELS, *(metric.name for metric in metrics)]
    per_document_scores = np.stack(
        [_score_system(examples, system, metrics) for system in systems], axis=1
    )

    def compare_systems(first: int, second: int) -> dict[str, Any]:
        differences = per_document_scores[:, first] - per_document_scores[:, second]
        return {
            "systems": [systems[first], systems[second]],
            "margins": _label_axes(compute_confidence_intervals(differences), measures),
            "p_values": _label_axes(compute_p_values(differences), measures),
        }

    lead_index = systems.index(examples[0].lead_system)
    comparisons = [compare_systems(*indices) for indices in combinations(range(lead_index + 1), 2)]
    # With no system, only the baselines are scored, and Lead is compared with itself.
    lead_comparison = comparisons[lead_index - 1] if comparisons else compare_systems(0, 0)
    scores = Scores(
        documents=len(examples),
        systems=_label_axes(per_document_scores.mean(0), systems, measures),
        lead=lead_label,
        margins=lead_comparison["margins"],
        p_values=lead_comparison["p_values"],
        intervals=_label_axes(compute_confidence_intervals(per_document_scores), systems, measures),
        comparisons=comparisons if len(comparisons) > 1 else [],
    )
    return Evaluation(examples, per_document_scores, scores)


def _score_system(
    examples: list[EvaluatedExample], system: str, metrics: Sequence[Metric]
) -> Floats:
    """Return [examples, measures]: the ROUGE of `system`, then its `metrics`."""
    rouge = [compute_rouge(example.summaries[system], example.references) for example in examples]
    if not metrics:
        return np.array(rouge)
    predictions = [
        build_prediction(example.summaries[system], example.references, example.document)
        for example in examples
    ]
    return np.column_stack([rouge, *(apply_metric(metric, predictions) for metric in metrics)])


def _label_axes(values: ArrayLike, labels: Iterable[str], *inner: Iterable[str]) -> dict[str, Any]:
    """Return the array `values` as nested dicts, with `labels` for each of its leading axes."""
    rows = zip(labels, np.asarray(values).tolist(), strict=True)
    return {label: _label_axes(row, *inner) if inner else row for label, row in rows}
