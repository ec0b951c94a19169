import json
import textwrap
from pathlib import Path

import pypdfium2
import pytest
from fpdf import FPDF
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from aes_core import InputError, read_documents, split_sentences
from aes_core.data.formats import pdf

SENTENCES = [
    f"The engineers measured joint {number} of the quay wall and found no damage there."
    for number in range(100, 130)
]
PROSE = " ".join(SENTENCES)


def write_pdf(pages, path="a.pdf", password=None):
    """Each page is a list of (x, y, text), optionally followed by a font size and family."""
    document = FPDF(unit="pt")
    if password:
        document.set_encryption("owner", password)
    for items in pages:
        document.add_page()
        for x, y, text, *font in items:
            document.set_font(font[1] if font[1:] else "times", size=font[0] if font else 10)
            document.text(x, y, text)
    document.output(path)
    return path


def lay_out_lines(lines, x=50, y=100):
    return [(x, y + 12 * index, line) for index, line in enumerate(lines)]


def lay_out_pages(column_count, line_count):
    """Return PROSE in columns of `line_count` lines, with a header and a footer on each page."""
    lines = textwrap.wrap(PROSE, 100 // column_count)
    columns = [lines[start : start + line_count] for start in range(0, len(lines), line_count)]
    pages = []
    for number, start in enumerate(range(0, len(columns), column_count), 1):
        items = [(50, 50, "Harbour Survey 2026"), (280, 800, f"Page {number}")]
        for index, column in enumerate(columns[start : start + column_count]):
            items += lay_out_lines(column, 50 + index * 510 // column_count)
        pages.append(items)
    return pages


def read_text(path):
    return next(read_documents(path)).text


@pytest.mark.parametrize("column_count", [1, 2, 3])
@pytest.mark.parametrize("drawing_order", ["columns", "rows", "reversed"])
def test_reading_order_is_independent_of_drawing_order(column_count, drawing_order):
    pages = lay_out_pages(column_count, 9)
    for items in pages:
        if drawing_order != "columns":
            items.sort(key=lambda item: item[1], reverse=drawing_order == "reversed")
    assert read_text(write_pdf(pages)).split() == PROSE.split()


@settings(max_examples=25)
@given(st.integers(40, 100), st.integers(3, 20), st.sampled_from(["\n", "\n\n"]))
def test_exported_text_has_the_original_sentences(width, line_count, margin):
    lines = textwrap.wrap(PROSE, width)
    pages = [lines[start : start + line_count] for start in range(0, len(lines), line_count)]
    Path("a.txt").write_text(
        "".join(
            margin.join(["Harbour Survey", "\n".join(page), f"Page {number} of {len(pages)}\n\f"])
            for number, page in enumerate(pages, 1)
        )
    )
    assert [sentence.text for sentence in split_sentences(read_text("a.txt"))] == SENTENCES


def test_exported_columns_are_read_in_order():
    lines = textwrap.wrap(" ".join(SENTENCES[:6]), 40)
    rows = zip(lines[:7], [*lines[7:], *[""] * 7], strict=False)
    Path("a.txt").write_text("".join(f"{left:46}{right}\n" for left, right in rows) + "\f")
    assert read_text("a.txt") == " ".join(SENTENCES[:6])


def test_page_numbers_delimit_pages_without_form_feeds():
    Path("a.txt").write_text(
        "Review\n\nThe board will deepen the channel so that\n\nPage 1 of 2\n"
        "Review\n\nlarger ships can reach the quay.\n\nPage 2 of 2\n"
    )
    expected = "The board will deepen the channel so that larger ships can reach the quay."
    assert read_text("a.txt") == expected


def test_text_without_page_breaks_is_verbatim():
    Path("a.txt").write_text(text := "Title\n\nPage 7\n\nA hyphen-\nated   word.\n")
    assert read_text("a.txt") == text


def test_json_output_has_the_page_where_each_sentence_starts(aes):
    pages = [
        lay_out_lines(["The pier is closed. The board will deepen the channel so that ships from"]),
        lay_out_lines(["Norway can reach the quay. Work starts in May."]),
    ]
    output = aes("summarize", write_pdf(pages), "--ratio", "1", "--format", "json").stdout
    assert [sentence["page"] for sentence in json.loads(output)["sentences"]] == [1, 1, 2]


@pytest.mark.parametrize(
    ("line_end", "line_start", "expected"),
    [
        ("inspec-", "tion", "inspection"),
        ("deep-", "water", "deep-water"),
        ("Anglo-", "Saxon", "Anglo-Saxon"),
        ("short-", "and long-term", "short- and long-term"),
        ("1990-", "1995", "1990-1995"),
    ],
)
def test_hyphen_at_a_line_end(line_end, line_start, expected):
    lines = [f"The deep-water quay has a report on the {line_end}", f"{line_start} works."]
    assert read_text(write_pdf([lay_out_lines(lines)])).endswith(f"on the {expected} works.")


def test_sentence_continues_past_a_footnote():
    lines = textwrap.wrap(" ".join(SENTENCES[:3]), 60)
    pages = [
        [*lay_out_lines(lines[:2]), (50, 700, "See the drawings.", 8)],
        lay_out_lines(lines[2:]),
    ]
    assert read_text(write_pdf(pages)) == " ".join(SENTENCES[:3]) + "\n\nSee the drawings."


def test_only_prose_is_kept():
    items = [
        (50, 60, "Harbour Survey", 18),
        (50, 80, "Methods . . . . . . . . . . 4"),
        *lay_out_lines(SENTENCES[:5]),
        (50, 200, "joints = measure(wall)", 10, "courier"),
        (50, 230, "Figure 1: The quay wall."),
        (50, 260, "12.5 13.1 14.9"),
        (50, 300, "References", 14),
        (50, 330, "Vane, E. (1990). Lights of the North Coast. Tern Press."),
    ]
    assert read_text(write_pdf([items])) == " ".join(SENTENCES[:5])


def test_contents_without_dot_leaders_are_removed():
    Path("a.txt").write_text(f"Contents\n\nMethods     2\nResults     7\n\n{SENTENCES[0]}\n\f")
    assert read_text("a.txt") == SENTENCES[0]


def test_rotated_page_is_read():
    document = pypdfium2.PdfDocument(write_pdf([lay_out_lines(SENTENCES[:2])]))
    document[0].set_rotation(90)
    document.save("b.pdf")
    assert read_text("b.pdf") == " ".join(SENTENCES[:2])


def test_pdf_on_standard_input(aes):
    content = Path(write_pdf([lay_out_lines(SENTENCES[:1])])).read_bytes()
    assert aes("summarize", stdin=content).stdout.strip() == SENTENCES[0]


def test_encrypted_pdf_is_rejected():
    with pytest.raises(InputError, match=r"a\.pdf is encrypted"):
        read_text(write_pdf([lay_out_lines(SENTENCES)], password="secret"))


def test_scanned_pdf_is_rejected():
    Image.new("L", (50, 50)).save("a.pdf")
    with pytest.raises(InputError, match="no text layer: it is scanned"):
        read_text("a.pdf")


def test_partly_scanned_pdf_warns(caplog):
    Image.new("L", (50, 50)).save("scan.pdf")
    document = pypdfium2.PdfDocument(write_pdf([lay_out_lines(SENTENCES[:2])]))
    document.import_pages(pypdfium2.PdfDocument("scan.pdf"))
    document.save("b.pdf")
    read_text("b.pdf")
    assert "1 of 2 pages are images" in caplog.text


def test_scanned_pdf_in_a_directory_is_skipped():
    Image.new("L", (50, 50)).save("a.pdf")
    write_pdf([lay_out_lines(SENTENCES[:1])], "b.pdf")
    assert [document.id for document in read_documents(".")] == ["b.pdf"]


@pytest.mark.parametrize("limit", ["MAX_PAGE_COUNT", "MAX_PDF_BYTE_COUNT", "MAX_TEXT_LENGTH"])
def test_pdf_past_a_limit_is_rejected(monkeypatch, limit):
    monkeypatch.setattr(pdf, limit, 1)
    with pytest.raises(InputError, match="over the limit"):
        read_text(write_pdf(lay_out_pages(1, 9)))
