import json
from pathlib import Path

import pandas as pd
import pytest

from aes_core import InputError, Summarizer, run
from factories import generate_rows, write_jsonl, write_project

pytestmark = pytest.mark.usefixtures("project")


@pytest.fixture
def corpora():
    Path("news").mkdir()
    write_project(Path("news"))
    Path("news/tiny.yaml").unlink()
    rows = [
        {"body": f"Zebra quartz. {row['text']}", "summary": row["summary"]}
        for row in generate_rows(40, seed=9)
    ]
    write_jsonl("notes.jsonl", rows)
    return [{"path": "news", "terms": "CC BY 4.0"}, {"path": "notes.jsonl", "text_field": "body"}]


def test_mixture_reports_each_corpus(corpora):
    result = run("tiny.yaml", {"data": {"train": corpora, "validation": None, "test": None}})
    sizes = {name: group["documents"] for name, group in result.scores.corpora.items()}
    assert sizes == {"news": 16, "notes": 4}
    assert {"news/rouge1", "notes/lead_rouge1"} <= result.metrics["validation"].keys()
    card = (result.folder / "model/README.md").read_text()
    assert "CC BY 4.0" in card
    assert "4 notes" in card
    assert "zebra" in Summarizer.load(result.folder).model.vocabulary.tokens


def test_corpus_with_weight_0_is_only_evaluated(corpora):
    corpora[1]["weight"] = 0
    result = run("tiny.yaml", {"data.train": corpora})
    assert "notes" in result.scores.corpora
    assert "zebra" not in Summarizer.load(result.folder).model.vocabulary.tokens


def test_resume_rejects_changed_weights(corpora):
    run("tiny.yaml", {"data.train": corpora}, output="out")
    corpora[1]["weight"] = 3
    with pytest.raises(InputError, match=r"data\.train\.1\.weight was None and is now 3"):
        run("tiny.yaml", {"data.train": corpora}, output="out", resume=True)


def test_saved_mixture_has_no_local_directory(corpora, tmp_path):
    corpora[0]["path"] = str(tmp_path / "news")
    result = run("tiny.yaml", {"data.train": corpora})
    for name in ("recipe.yaml", "README.md"):
        assert str(tmp_path) not in (result.folder / "model" / name).read_text()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"data.train": ["a/x.jsonl", "b/x.jsonl"]}, '2 corpora are named "x"'),
        ({"data.train": [{"path": "news", "weight": 0}]}, "weight above 0"),
        ({"data.train": [{"path": "news", "wieght": 1}]}, "unknown key"),
        ({"data.train": ["train.jsonl", "absent"]}, "no corpus file at absent"),
        ({"data.train": ["train.jsonl"], "data.test": "other.jsonl"}, "does not apply"),
    ],
)
def test_invalid_mixture_is_rejected(overrides, message):
    with pytest.raises(InputError, match=message):
        run("tiny.yaml", overrides)


class RowDataset:
    """Iterates like a Hugging Face `Dataset`."""

    def __init__(self, rows):
        self.rows = rows

    def __iter__(self):
        return iter(self.rows)


@pytest.mark.parametrize(
    "convert",
    [pd.DataFrame, RowDataset, lambda rows: ((row["text"], row["summary"]) for row in rows)],
)
def test_pairs_in_memory_train_like_a_file(convert):
    rows = list(map(json.loads, Path("train.jsonl").read_text().splitlines()))
    expected = run("tiny.yaml", {"data.validation": None, "data.test": None})
    actual = run("tiny.yaml", train=convert(rows))
    assert actual.metrics["validation"] == expected.metrics["validation"]
    assert actual.scores.systems == expected.scores.systems


@pytest.mark.parametrize("pairs", ["train.jsonl", ["only a document"], 3])
def test_invalid_pairs_in_memory_are_rejected(pairs):
    with pytest.raises(InputError, match="must be"):
        run("tiny.yaml", train=pairs)
