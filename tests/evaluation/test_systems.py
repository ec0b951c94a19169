"""Evaluating several models, files of predictions and metrics, in each output format."""

import csv
import json
from io import StringIO
from pathlib import Path

import pytest
from rouge_score.rouge_scorer import RougeScorer

from factories import ARTICLE, generate_rows, write_jsonl

ROWS = [{"id": f"row-{index}"} | row for index, row in enumerate(generate_rows(12, seed=5))]
PERFECT_ROWS = [{"id": row["id"], "summary": row["summary"]} for row in ROWS]


@pytest.fixture(autouse=True)
def _write_corpus():
    write_jsonl("pairs.jsonl", ROWS)


@pytest.fixture
def evaluate(aes):
    def run_evaluation(*arguments, corpus="pairs.jsonl", output_format="json"):
        result = aes("evaluate", corpus, *arguments, "--format", output_format)
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout) if output_format == "json" else result.stdout

    return run_evaluation


def test_single_model_has_the_released_keys(evaluate):
    metrics = evaluate("--model", "lexrank")
    assert " ".join(metrics) == "documents systems lead margins p_values intervals subsets duc"
    assert list(metrics["systems"]) == ["model", "lead", "random", "oracle"]


def test_each_model_scores_as_it_does_alone(evaluate):
    names = ["textrank", "lexrank"]
    metrics = evaluate(*(f"--model={name}" for name in names), "--sentences=1")
    comparisons = {tuple(entry["systems"]): entry for entry in metrics["comparisons"]}
    assert list(comparisons) == [("textrank", "lexrank"), ("textrank", "lead"), ("lexrank", "lead")]
    for name in names:
        expected = evaluate("--model", name, "--sentences=1")
        assert metrics["systems"][name] == pytest.approx(expected["systems"]["model"])
        assert comparisons[name, "lead"]["p_values"] == expected["p_values"]
    assert metrics["margins"] == comparisons["textrank", "lead"]["margins"]


def test_system_named_like_a_baseline_keeps_its_name(evaluate):
    Path("lead").write_text("".join(row["summary"] + "\n" for row in ROWS))
    metrics = evaluate("--predictions", "lead")
    assert metrics["systems"]["lead"]["rouge1"] == 100
    assert metrics["systems"]["lead_baseline"]["rouge1"] < 100
    assert metrics["p_values"]["rouge1"] < 0.01


def test_predictions_match_by_id_in_any_order(evaluate):
    write_jsonl("other.jsonl", reversed(PERFECT_ROWS))
    assert evaluate("--predictions", "other.jsonl")["systems"]["other.jsonl"]["rouge2"] == 100


def test_prediction_field_takes_precedence_over_summary(evaluate):
    Path("other.csv").write_text(
        "summary,prediction\n" + "".join(f"{row['summary']},x\n" for row in ROWS)
    )
    assert evaluate("--predictions", "other.csv")["systems"]["other.csv"]["rouge1"] == 0


def test_text_predictions_score_as_in_rouge_score(evaluate):
    summaries = [row["text"].replace(". ", "<q>") for row in ROWS[1:]]
    Path("other.txt").write_text("\n" + "\n".join(summaries) + "\n")
    scorer = RougeScorer(["rougeLsum"], use_stemmer=True)
    total = sum(
        scorer.score(row["summary"], summary.replace("<q>", "\n"))["rougeLsum"].fmeasure
        for row, summary in zip(ROWS[1:], summaries, strict=True)
    )
    actual = evaluate("--predictions", "other.txt")["systems"]["other.txt"]["rougeLsum"]
    assert actual == pytest.approx(100 * total / len(ROWS))


def test_output_of_summarize_scores_as_its_model(aes, evaluate):
    Path("corpus").mkdir()
    write_jsonl("corpus/plain.jsonl", generate_rows(5))
    output = aes("summarize", "corpus/plain.jsonl", "--model", "lexrank", "--format", "json").stdout
    Path("saved.jsonl").write_text("\n".join(reversed(output.splitlines())))
    metrics = evaluate("--model=lexrank", "--predictions=saved.jsonl", corpus="corpus/plain.jsonl")
    assert metrics["systems"]["saved.jsonl"] == metrics["systems"]["lexrank"]
    assert metrics["comparisons"][0]["p_values"]["rouge1"] == 1


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (PERFECT_ROWS[1:], 'no prediction with the id "row-0"'),
        ([{"summary": "A."}] * 11, "11 predictions, and the corpus has more rows"),
        ([{"summary": "A."}] * 13, "13 predictions, and the corpus has 12 rows"),
        ([*PERFECT_ROWS, {"summary": "A."}], 'line 13: no "id"'),
        ([{"output": "A."}], "found: output"),
        ([{"summary": 3}], '"summary"'),
        ([], "has no predictions"),
    ],
)
def test_mismatched_predictions_exit_2(aes, rows, message):
    write_jsonl("other.jsonl", rows)
    result = aes("evaluate", "pairs.jsonl", "--predictions", "other.jsonl")
    assert result.exit_code == 2
    assert message in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--model lexrank --model lexrank", "given twice"),
        ("--metric redundncy", 'Did you mean "redundancy"'),
        ("--json --format csv", "conflicts"),
        ("--predictions pairs.jsonl selector=mmr", "no --model is given"),
    ],
)
def test_invalid_options_exit_2(aes, arguments, message):
    result = aes("evaluate", "pairs.jsonl", *arguments.split())
    assert result.exit_code == 2
    assert message in result.stderr


def test_metric_is_measured_for_every_system(evaluate):
    Path("other.txt").write_text("Ferry pier.<n>Ferry pier.\n" * len(ROWS))
    metrics = evaluate("--predictions=other.txt", "--metric=redundancy", "--metric=rouge1")
    assert metrics["systems"]["other.txt"]["redundancy"] == 50
    assert list(metrics["systems"]["oracle"]) == ["rouge1", "rouge2", "rougeLsum", "redundancy"]


def test_csv_has_the_numbers_of_json(evaluate):
    write_jsonl("@other.jsonl", PERFECT_ROWS)
    arguments = ["--model=lexrank", "--predictions=@other.jsonl"]
    metrics = evaluate(*arguments)
    first_row, second_row, *_ = csv.DictReader(StringIO(evaluate(*arguments, output_format="csv")))
    assert second_row["system"] == "'@other.jsonl"
    actual = [first_row[name] for name in ("rouge1", "rouge1_low", "rouge1_p_vs_@other.jsonl")]
    expected = [
        metrics["systems"]["lexrank"]["rouge1"],
        metrics["intervals"]["lexrank"]["rouge1"][0],
        metrics["comparisons"][0]["p_values"]["rouge1"],
    ]
    assert list(map(float, actual)) == pytest.approx(expected, abs=1e-4)


def test_names_stay_text_in_latex_and_in_the_report(evaluate):
    write_jsonl(name := "_$\\x$<b>.jsonl", PERFECT_ROWS)
    arguments = ["--model=lexrank", "--predictions", name, "--report=report"]
    assert r"lexrank - \_\$\textbackslash{}x" in evaluate(*arguments, output_format="latex")
    assert "<b>" not in Path("report/report.html").read_text()


@pytest.mark.parametrize("models", [[], ["--model=news-en"]])
def test_predictions_of_clusters_get_the_duc_measures(evaluate, models):
    write_jsonl("topics.jsonl", [{"documents": [ARTICLE, "Wheat."], "references": ["Ferry pier."]}])
    Path("other.txt").write_text("Ferry pier.")
    metrics = evaluate(*models, "--predictions=other.txt", corpus="topics.jsonl")
    assert metrics["duc"]["other.txt"]["ROUGE-2"]["f1"] == 100
