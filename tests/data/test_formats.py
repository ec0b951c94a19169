import bz2
import csv
import gzip
import json
import lzma
import time
from io import StringIO
from pathlib import Path

import numpy
import pyarrow
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from pyarrow import parquet

from aes_core import InputError
from aes_core.data.formats import json as json_format
from aes_core.data.formats.story import read_story
from aes_core.data.pairs import Pair, read_pairs
from aes_core.data.records import FieldLookup
from aes_core.data.rows import read_rows
from aes_core.data.settings import DataSettings
from aes_core.text.source import Row
from factories import ARTICLE

ROWS = [
    {"text": ARTICLE, "summary": "The terminal; it closes, “sadly”."},
    {"text": 'He said "no".\nShe left.', "summary": "A café closed."},
]
EXPECTED_PAIRS = [Pair(row["text"], row["summary"], [row["summary"]]) for row in ROWS]


def format_jsonl(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def format_table(rows, delimiter=",", header=("text", "summary")):
    csv.writer(text := StringIO(), delimiter=delimiter, lineterminator="\n").writerows(
        [header, *(row.values() for row in rows)]
    )
    return text.getvalue()


def format_parquet(rows):
    parquet.write_table(pyarrow.Table.from_pylist(rows), stream := pyarrow.BufferOutputStream())
    return stream.getvalue().to_pybytes()


def write_and_read(name, content, **settings):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return list(read_pairs(Path(name), DataSettings(train=name, **settings)))


WRITERS = {
    "a.jsonl": format_jsonl,
    "a.json": lambda rows: json.dumps(rows, indent=2),
    "wrapped.json": lambda rows: json.dumps({"version": 1, "data": rows}),
    "a.csv": format_table,
    "a.TSV": lambda rows: format_table(rows, "\t"),
    "a.parquet": format_parquet,
    "a.jsonl.gz": lambda rows: gzip.compress(format_jsonl(rows).encode()),
    "a.jsonl.xz": lambda rows: lzma.compress(format_jsonl(rows).encode(), preset=0),
    "a.csv.bz2": lambda rows: bz2.compress(format_table(rows).encode()),
}
CELL = st.text("ab Zé码😀,;\t|\"'\n{}\\").map(lambda inner: f"Some {inner} text.")


@pytest.mark.parametrize("name", WRITERS)
@given(st.lists(st.fixed_dictionaries({"text": CELL, "summary": CELL}), min_size=1, max_size=4))
def test_round_trip(name, rows):
    rows = [{"text": row["text"], "summary": row["summary"]} for row in rows]
    # Quotes around both a tab and a line break can be indistinguishable from plain TSV rows.
    cells = [cell for row in rows for cell in row.values()]
    assume(name != "a.TSV" or not any("\t" in cell and "\n" in cell for cell in cells))
    pairs = write_and_read(name, WRITERS[name](rows))
    assert [(pair.document, pair.summary) for pair in pairs] == [
        tuple(row.values()) for row in rows
    ]


@pytest.mark.parametrize("chunk_length", [1, 7, 50])
@pytest.mark.parametrize("name", ["a.jsonl", "a.json"])
def test_rows_across_chunks(monkeypatch, name, chunk_length):
    monkeypatch.setattr(json_format, "_CHUNK_LENGTH", chunk_length)
    assert write_and_read(name, WRITERS[name](ROWS)) == EXPECTED_PAIRS


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["a.jsonl", "a.csv"])
def test_windows_encodings_and_line_endings(name, encoding):
    assert (
        write_and_read(name, WRITERS[name](ROWS).replace("\n", "\r\n").encode(encoding))
        == EXPECTED_PAIRS
    )


@pytest.mark.parametrize(
    "content",
    [
        format_table(ROWS, ";"),
        format_table(ROWS, header=("Text", " SUMMARY ")),
        format_table(ROWS, header=("Article", "Highlights")),
        format_table(ROWS[:1]) + "\n,\n" + format_table(ROWS[1:]) + "\n\n",
        "Articles of May, with text and summary\n\n" + format_table(ROWS),
        "sep=;\n" + format_table(ROWS, ";"),
    ],
    ids=["semicolons", "case", "default names", "blank rows", "title", "sep"],
)
def test_spreadsheet_csv_variants(content):
    assert write_and_read("a.csv", content) == EXPECTED_PAIRS


def test_quoted_cell_with_a_field_name_is_not_the_header():
    texts = ["The pier is closed.", "The plot, story, and cast are good.", "It rained."]
    Path("a.csv").write_text(format_table([{"text": text} for text in texts], header=["text"]))
    assert [row.fields["text"] for row in read_rows(Path("a.csv"), None)] == texts


def test_cell_over_128_kb():
    assert (
        write_and_read("a.csv", format_table([ROWS[0] | {"text": ARTICLE * 999}]))[0].document
        == ARTICLE * 999
    )


def test_utf8_after_a_long_ascii_prefix():
    assert (
        write_and_read("a.jsonl", format_jsonl([{"text": "a " * 600_000, "summary": "b"}, *ROWS]))[
            1:
        ]
        == EXPECTED_PAIRS
    )


def test_numpy_array_repr_is_parsed_as_sentences():
    (pair,) = write_and_read(
        "a.csv", format_table([{"text": numpy.array(["It's one.", "Two."]), "summary": "C"}])
    )
    assert pair.document == ["It's one.", "Two."]


def test_data_field_beside_text_is_not_unwrapped():
    assert (
        write_and_read("a.jsonl", format_jsonl([row | {"data": [{"views": 1}]} for row in ROWS]))
        == EXPECTED_PAIRS
    )


def test_exact_field_name_precedes_case_insensitive_match():
    row = Row("row", {"text": "Lower.", "Text": "Upper."})
    assert [FieldLookup("text", name).get_text(row) for name in ("text", "Text", None)] == [
        "Lower.",
        "Upper.",
        "Lower.",
    ]


def test_rows_are_unwrapped_despite_a_source_field():
    Path("a.json").write_text('{"source": "wire", "data": [{"text": "A b.", "summary": "A."}]}')
    assert [row.fields["text"] for row in read_rows(Path("a.json"), None)] == ["A b."]


def test_blank_lines_in_a_story_take_linear_time():
    start_time = time.process_time()
    read_story("The pier is closed." + "\n" * 50_000 + "It rained.", "a.story")
    assert time.process_time() - start_time < 1


def test_story_file():
    story = "One.\n\nTwo.\n\n@highlight\n\nFirst point\n\n@highlight\n\nSecond point\n"
    (pair,) = write_and_read("a.story", story)
    assert (pair.document, pair.summary) == ("One.\n\nTwo.", ["First point", "Second point"])


@pytest.mark.parametrize("name", ["a.jsonl", "a.parquet", "a.csv"])
def test_lists_of_sentences(name):
    (pair,) = write_and_read(name, WRITERS[name]([{"text": ["A. B.", "C"], "summary": ["D", "E"]}]))
    assert pair == Pair(["A. B.", "C"], ["D", "E"], [["D", "E"]])


def test_several_references():
    (pair,) = write_and_read(
        "a.jsonl", format_jsonl([{"Document": "A.", "references": ["B.", ["C.", "D."]]}])
    )
    assert pair == Pair("A.", "B.", ["B.", ["C.", "D."]])


def test_custom_field_names():
    content = format_table(ROWS, header=("Bericht", "kurz"))
    assert (
        write_and_read("a.csv", content, text_field="bericht", summary_field="Kurz")
        == EXPECTED_PAIRS
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.jsonl",
            format_jsonl(ROWS) + '{"text": "cut\n' + format_jsonl(ROWS),
            "a.jsonl line 3: .* not JSON",
        ),
        (
            "a.jsonl",
            format_jsonl([*ROWS, {"text": "A."}]),
            'line 3: no "summary" field .*summary_field',
        ),
        (
            "a.jsonl",
            format_jsonl([ROWS[0], {"text": 5, "summary": ""}]),
            'line 2: "text" must be a str',
        ),
        ("a.jsonl", '"text"\n', "line 1: each row must be a JSON object"),
        (
            "a.jsonl",
            format_jsonl([{"source": "A.", "target": ["B.", "C."]}]),
            "one summary, or several",
        ),
        (
            "a.jsonl",
            format_jsonl([ROWS[0] | {"references": ["Lee 2001"]}]),
            "may be a bibliography",
        ),
        ("a.jsonl", format_jsonl(ROWS * 3000).encode() + b"\xff", "a.jsonl has mixed encodings"),
        ("a.jsonl", '{"text": ' + "[" * 500 + "]" * 500 + "}", "line 1: nesting exceeds"),
        ("a.jsonl", '{"text": ' * 500_000, "line 1: nesting exceeds"),
        ("a.json", "[" * 500 + "{}" + "]" * 500, "line 1: nesting exceeds"),
        ("a.jsonl", '{"id": ' + "1" * 5000 + "}", "line 1: an integer has too many digits"),
        ("a.json", json.dumps(ROWS)[:-1], "ends inside its array"),
        ("a.csv", "text,summary\na,b\nc,d,e\n", "a.csv line 3: 3 cells under 2 headers"),
        ("a.csv", 'text,summary\na,b\n"c,d\ne,f\n', "a.csv line 3: .* quote"),
        ("a.csv", "text,summary,Text\na,b,c\n", "two columns have the same name"),
        ("a.csv", "source,about,headline\nWire,A.,B\n", 'no "text" field .*found: source, about'),
        ("a.csv", "a,b\nc,d\n", 'no header has a "text" column'),
        ("a.parquet", format_parquet(ROWS)[:-9], "not a valid Parquet file"),
        ("a.jsonl.gz", WRITERS["a.jsonl.gz"](ROWS)[:-9], "Cannot read a.jsonl.gz"),
        ("a.ods", b"PK", "save a spreadsheet as CSV"),
    ],
    ids=lambda value: "",
)
def test_error_has_location_and_cause(name, content, message):
    with pytest.raises(InputError, match=message):
        write_and_read(name, content)
