import csv
import json
from datetime import date
from io import StringIO
from pathlib import Path

import pandas
import pytest

from factories import write_jsonl

TEXT = "The pier is closed."
TRANSCRIPT = "[00:01] Ann: The pier shut. Ann left too.\n[00:09] Bo: Wheat rose."


def summarize_rows(aes, rows, output_format, *options):
    write_jsonl("rows.jsonl", rows)
    output = aes("summarize", "rows.jsonl", "--format", output_format, *options).stdout
    if output_format == "csv":
        return list(csv.DictReader(StringIO(output)))
    return list(map(json.loads, output.splitlines()))


def test_csv_has_the_columns_of_all_rows(aes):
    rows = [{"text": TEXT, "summary": "Closed."}, {"text": TEXT, "tags": ["é"], "change": -2.5}]
    assert summarize_rows(aes, rows, "csv") == [
        {"text": TEXT, "input_summary": "Closed.", "tags": "", "change": "", "summary": TEXT},
        {"text": TEXT, "input_summary": "", "tags": '["é"]', "change": "-2.5", "summary": TEXT},
    ]


@pytest.mark.parametrize("formula", ["=SUM(A1:A2)", "+1+1", "-1+1", "@SUM(A1)"])
def test_csv_formulas_stay_text(aes, formula):
    escaped = f"'{formula}"
    assert summarize_rows(aes, [{"text": formula, formula: formula}], "csv") == [
        {"text": escaped, escaped: escaped, "summary": escaped}
    ]


def test_csv_of_a_text_file_has_its_id(aes):
    Path("one.txt").write_text(TEXT)
    assert aes("summarize", "one.txt", "--format", "csv").stdout == f"id,summary\none.txt,{TEXT}\n"


def test_json_keeps_the_other_fields(aes):
    row = {"id": 7, "text": TEXT, "summary": "Closed.", "input_summary": 1, "tags": {"a": [1]}}
    (line,) = summarize_rows(aes, [row], "json")
    del line["sentences"], line["keywords"]
    assert line == {
        "id": 7,
        "summary": TEXT,
        "input_input_summary": "Closed.",
        "input_summary": 1,
        "tags": {"a": [1]},
    }


def test_json_keeps_the_fields_of_a_cluster_row(aes):
    (line,) = summarize_rows(aes, [{"documents": [TEXT, TEXT], "topic": 3}], "json", "--together")
    assert list(line) == ["id", "summary", "sentences", "keywords", "topic"]


def test_json_converts_parquet_values(aes):
    row = {"text": TEXT, "day": date(2020, 1, 2), "ratio": float("inf"), "hash": b"a"}
    pandas.DataFrame([row]).to_parquet("rows.parquet")
    line = json.loads(aes("summarize", "rows.parquet", "--format", "json").stdout)
    assert (line["day"], line["ratio"], line["hash"]) == ("2020-01-02", None, "YQ==")


def test_text_output_has_each_speaker_once(aes):
    assert aes("summarize", "--sentences", 3, stdin=TRANSCRIPT).stdout.splitlines() == [
        "[00:01] Ann: The pier shut.",
        "Ann: Ann left too.",
        "[00:09] Bo: Wheat rose.",
    ]


@pytest.mark.parametrize(("text", "expected"), [(TRANSCRIPT, ["Ann", "Ann", "Bo"]), (TEXT, [])])
def test_json_has_speakers_only_for_a_transcript(aes, text, expected):
    (line,) = summarize_rows(aes, [{"text": text}], "json", "--sentences", 3)
    assert [entry["speaker"] for entry in line["sentences"] if "speaker" in entry] == expected
