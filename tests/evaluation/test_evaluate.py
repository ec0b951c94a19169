import base64
import json
import re
from pathlib import Path

import numpy as np
import pytest

from aes_core import split_sentences
from aes_core.evaluation.density import compute_density
from aes_core.evaluation.significance import compute_confidence_intervals, compute_p_values
from aes_core.text.oracle import select_oracle
from aes_core.text.selection import Budget
from factories import ARTICLE, generate_rows, write_jsonl

SENTENCES = [sentence.text for sentence in split_sentences(ARTICLE)]


@pytest.fixture
def evaluate(aes, trained_run):
    write_jsonl("pairs.jsonl", generate_rows(40, seed=5))

    def run_evaluation(*arguments, corpus="pairs.jsonl"):
        result = aes("evaluate", corpus, *arguments, "--model", trained_run.folder, "--json")
        assert result.exit_code == 0, result.stderr
        return json.loads(result.stdout)

    return run_evaluation


def test_model_scores_between_the_baselines_and_the_oracle(evaluate):
    metrics = evaluate("--sentences", 1)
    scores = {name: means["rouge1"] for name, means in metrics["systems"].items()}
    assert scores["oracle"] >= scores["model"] > max(scores["lead"], scores["random"])
    assert (metrics["documents"], metrics["lead"]) == (40, "Lead-1")
    assert metrics["p_values"]["rouge1"] < 0.01
    low, high = metrics["intervals"]["model"]["rouge1"]
    assert low < scores["model"] < high
    assert metrics == evaluate("--sentences", 1)


def test_few_documents_get_no_interval(aes):
    write_jsonl("few.jsonl", generate_rows(4))
    output = aes("evaluate", "few.jsonl").stdout
    assert "Lead" in output
    assert "±" not in output
    assert "95%" not in output


def test_scores_match_the_training_run(evaluate, trained_run):
    metrics = evaluate(corpus=trained_run.folder.parent / "test.jsonl")
    assert metrics["systems"] == trained_run.metrics["systems"]


def test_selector_and_window_can_be_overridden(evaluate):
    assert evaluate("selector={type: mmr, diversity: 0}")["systems"] == evaluate()["systems"]
    first_only = evaluate("window.sentences=1", "window.truncate=true")["systems"]
    assert first_only["model"] == first_only["lead"]


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("scorer=attention", "needs the signal sentence_attention"),
        ("sentence_encoder.dim=3", "cannot change on a trained model"),
        ("data.summary_feld=x", 'Did you mean "summary_field"'),
        ("absent.jsonl", "absent.jsonl"),
    ],
)
def test_invalid_arguments_exit_2(aes, trained_run, evaluate, argument, message):
    result = aes("evaluate", "pairs.jsonl", argument, "--model", trained_run.folder)
    assert result.exit_code == 2
    assert message in result.stderr


def test_subset_comes_from_density_bin_or_computed_density(evaluate):
    content = [
        {"text": ARTICLE, "summary": SENTENCES[1]},
        {"text": ARTICLE, "summary": "So the old ferry terminal goes."},
        {"text": ARTICLE, "summary": "Boats depart elsewhere soon."},
        {"text": ARTICLE, "summary": SENTENCES[1], "density_bin": "abstractive"},
    ]
    write_jsonl("news.jsonl", content)
    counts = {
        name: subset["documents"]
        for name, subset in evaluate(corpus="news.jsonl")["subsets"].items()
    }
    assert counts == {"extractive": 1, "mixed": 1, "abstractive": 2}


def test_density_uses_the_longest_fragments():
    assert compute_density(list("abxabcyd"), list("abczd")) == (3**2 + 1) / 5


@pytest.mark.parametrize("budget", [Budget(), Budget(sentences=2), Budget(words=30)])
def test_oracle_finds_a_copied_reference(budget):
    reference = split_sentences([SENTENCES[4], SENTENCES[2]])
    assert [
        sentence.index for sentence in select_oracle(split_sentences(ARTICLE), [reference], budget)
    ] == [2, 4]


def test_statistics_agree_with_the_normal_distribution():
    values = np.random.default_rng(1).normal(size=(400, 1))
    values = (values - values.mean()) / values.std()
    assert compute_confidence_intervals(values)[0] == pytest.approx([-0.098, 0.098], abs=0.012)
    assert compute_p_values(values + 0.098)[0] == pytest.approx(0.05, abs=0.02)
    assert compute_p_values(0 * values)[0] == 1


def test_clusters_get_the_duc_measures(evaluate):
    write_jsonl(
        "topics.jsonl", [{"documents": [ARTICLE, "Wheat is dear."], "references": [ARTICLE]}]
    )
    metrics = evaluate("combiner=one_pass", "--words", 20, corpus="topics.jsonl")
    assert metrics["lead"] == "Lead, 20 words"
    measures = ["1", "2", "3", "4", "L", "W-1.2", "SU4"]
    assert list(metrics["duc"]["lead"]) == [f"ROUGE-{measure}" for measure in measures]
    # Each document's first sentence: 11 of its 14 words are among the reference's first 20.
    assert metrics["duc"]["lead"]["ROUGE-1"]["precision"] == pytest.approx(100 * 11 / 14)


@pytest.fixture
def report_html(evaluate):
    """The report on a corpus whose id and texts contain HTML."""
    text = "<script>alert(1)</script> ferry pier."
    write_jsonl("markup.jsonl", [{"id": "<b>", "text": text, "summary": text}])
    evaluate("--report", "output/nested", corpus="markup.jsonl")
    return Path("output/nested/report.html").read_text()


def test_report_escapes_corpus_text(report_html):
    assert "&lt;script&gt;" in report_html
    assert "<script" not in report_html
    assert "<b>" not in report_html


def test_report_embeds_two_plots_and_loads_no_resource(report_html):
    images = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', report_html)
    assert len(images) == report_html.count("src=") == 2
    assert all(b"<svg" in base64.b64decode(image) for image in images)
    assert "href=" not in report_html
