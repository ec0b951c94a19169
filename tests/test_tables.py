import csv
from io import StringIO

import pytest
from hypothesis import given, settings, strategies
from markdown_it import MarkdownIt

from aes_core.tables import TABLE_STYLES, format_table


@pytest.mark.parametrize("cell", ["=1+1", "+A1", "-A1", "@SUM(A1)", "\t=1", "-1+A1"])
def test_csv_quotes_formulas(cell):
    assert list(csv.reader(StringIO(format_table([["name"], [cell]], "csv"))))[1] == [f"'{cell}"]


@pytest.mark.parametrize("cell", ["-1.5", "+0.25", "-1e-06", 'a "b", c\nd'])
def test_csv_keeps_numbers_and_text(cell):
    assert list(csv.reader(StringIO(format_table([["name"], [cell]], "csv"))))[1] == [cell]


@settings(max_examples=60)
@given(strategies.text("a1_*`[]()<>|\\&;#~!$é", min_size=1))
def test_markdown_cell_parses_as_its_text(cell):
    tokens = MarkdownIt().enable("table").parse(format_table([["a", "b"], [cell, "1"]], "markdown"))
    children = [token.children for token in tokens if token.type == "inline"][2]
    assert [(child.type, child.content) for child in children] == [("text", cell)]


def test_latex_escapes_commands():
    lines = format_table([["a_b", "c"], ["[\\input{x}] 5%", "1 ±2"]], "latex").splitlines()
    assert [" ".join(line.split()) for line in lines] == [
        r"\begin{tabular}{lr}",
        r"\toprule",
        r"a\_b & c \\",
        r"\midrule",
        r"{[}\textbackslash{}input\{x\}] 5\% & 1 $\pm$2 \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


@pytest.mark.parametrize("style", TABLE_STYLES)
def test_control_characters_are_escaped(style):
    assert "\x1b" not in format_table([["name"], ["\x1b[2J"]], style)


@pytest.mark.parametrize("style", TABLE_STYLES)
def test_header_alone_is_a_table(style):
    assert "score" in format_table([["name", "score"]], style)
