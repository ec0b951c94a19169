"""Tables for a terminal, a spreadsheet, Markdown and LaTeX. A cell's text always stays text."""

import csv
import re
from io import StringIO
from typing import Literal, get_args

from aes_core.console import escape_control_characters

Table = list[list[str]]
"""Rows of cells. The first row is the header."""

TableStyle = Literal["table", "csv", "markdown", "latex"]
TABLE_STYLES: tuple[TableStyle, ...] = get_args(TableStyle)

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)
_STARTS_WITH_NUMBER = re.compile(r"[+-]?\.?\d")
_FORMULA_PREFIXES = ("=", "+", "-", "@")
# An underscore inside a word is no markup.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])")
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
        # At the start of a row, these would be arguments of the preceding line break.
        "[": "{[}",
        "*": "{*}",
    }
)
_TABULATE_FORMATS = {"table": "simple", "markdown": "pipe", "latex": "latex_raw"}
_BOOKTABS_RULES = (r"\toprule", r"\midrule", r"\bottomrule")


def format_table(rows: Table, style: TableStyle = "table") -> str:
    """Return a table as text, without a final line break.

    Args:
        rows: The header, then the other rows, all of one length. Cells are plain text.
        style: "table" for a terminal, "csv", "markdown", or "latex", which needs `booktabs`.
            Except in CSV, columns of numbers are aligned to the right.
    """
    cells = [[_escape_cell(cell, style) for cell in row] for row in rows]
    if style == "csv":
        csv.writer(output := StringIO(), lineterminator="\n").writerows(cells)
        return output.getvalue().removesuffix("\n")

    from tabulate import tabulate

    alignments = [
        "right" if index and _is_numeric(column[1:]) else "left"
        for index, column in enumerate(zip(*rows, strict=True))
    ]
    text = tabulate(
        cells[1:],
        cells[0],
        _TABULATE_FORMATS[style],
        colalign=alignments if cells[1:] else None,
        disable_numparse=True,
    )
    if style == "latex":
        rules = iter(_BOOKTABS_RULES)
        return re.sub(r"(?m)^\\hline$", lambda _: next(rules), text)
    return text


def _is_numeric(column: tuple[str, ...]) -> bool:
    return all(map(_STARTS_WITH_NUMBER.match, filter(None, column)))


def _escape_cell(cell: str, style: TableStyle) -> str:
    if style == "csv":
        cell = escape_control_characters(cell)
        is_formula = cell.lstrip().startswith(_FORMULA_PREFIXES) and not _NUMBER.fullmatch(cell)
        return f"'{cell}" if is_formula else cell
    cell = " ".join(escape_control_characters(cell).split())
    if style == "markdown":
        return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", cell)
    return cell.translate(_LATEX_ESCAPES) if style == "latex" else cell
