import datetime
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZipFile

import docx
import openpyxl
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from aes_core import InputError, read_documents
from aes_core.data.formats import excel, word
from aes_core.data.pairs import read_pairs
from aes_core.data.settings import FieldSettings

SENTENCE = "The pier is closed."


def read_word_document(document, path="a.docx"):
    document.save(path)
    return next(read_documents(path)).text


def write_workbook(**rows_by_title):
    workbook = openpyxl.Workbook()
    for title, rows in rows_by_title.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save("a.xlsx")
    return Path("a.xlsx")


@pytest.mark.parametrize("path", ["a.docx", "no_suffix"])
def test_word_document_keeps_only_prose(path):
    document = docx.Document()
    document.sections[0].header.paragraphs[0].text = "Running header."
    document.add_heading("Why is it closed?")
    document.add_paragraph().add_run("Bold heading").bold = True
    document.add_paragraph(SENTENCE)
    document.add_paragraph("Figure 1. The pier.", "Caption")
    document.add_paragraph("Repairs in May", "List Bullet")
    cells = document.add_table(1, 2).rows[0].cells
    cells[0].text, cells[1].text = "12.5", "A cell has prose."
    expected = [SENTENCE, "Repairs in May", "A cell has prose."]
    assert read_word_document(document, path).split("\n\n") == expected


@pytest.mark.parametrize(
    "content",
    [
        "<w:ins><w:r><w:t>closed</w:t></w:r></w:ins><w:del><w:r><w:t>open</w:t></w:r></w:del>",
        "<w:hyperlink><w:r><w:t>clo</w:t><w:softHyphen/><w:t>sed</w:t></w:r></w:hyperlink>",
        "<w:sdt><w:sdtContent><w:r><w:t>closed</w:t></w:r></w:sdtContent></w:sdt>",
        "<w:r><w:instrText>REF x</w:instrText></w:r><w:r><w:t>closed</w:t></w:r>",
        "<w:r><w:rPr><w:vanish/></w:rPr><w:t>not </w:t></w:r><w:r><w:t>closed</w:t></w:r>",
    ],
    ids=["tracked changes", "hyperlink", "content control", "field", "hidden"],
)
def test_word_runs_are_read_as_displayed(content):
    document = docx.Document()
    start = '<w:r><w:t xml:space="preserve">The pier is </w:t></w:r>'
    paragraph = f"<w:p {nsdecls('w')}>{start}{content}<w:r><w:t>.</w:t></w:r></w:p>"
    document.element.body.insert(0, parse_xml(paragraph))
    assert read_word_document(document) == SENTENCE


def test_word_document_with_only_headings_keeps_them():
    document = docx.Document()
    document.add_heading("Agenda")
    assert read_word_document(document) == "Agenda"


def test_word_document_that_expands_past_the_limit_is_rejected():
    with ZipFile("a.docx", "w", ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("_rels/.rels", b" " * (word.MAX_PART_BYTE_COUNT + 1))
    with pytest.raises(InputError, match="expands past the limit of 50 MB"):
        list(read_documents("a.docx"))


@pytest.mark.parametrize("name", ["a.docx", "a.xlsx"])
@pytest.mark.parametrize(
    ("content", "message"),
    [(b"\xd0\xcf\x11\xe0" + bytes(600), "is encrypted"), (b"PK\x03\x04", "is not a valid")],
    ids=["encrypted", "truncated"],
)
def test_unreadable_office_file_is_rejected(name, content, message):
    Path(name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        list(read_documents(name))


def test_excel_rows_equal_their_csv_export():
    rows = [["Text"], [], [None, "id", "Text", "date"], [], [None, 7.0, SENTENCE]]
    path = write_workbook(data=[*rows, [None, 8, 1999, datetime.date(2026, 5, 4)]])
    Path("a.csv").write_text(f"id,Text,date\n7,{SENTENCE},\n8,1999,2026-05-04\n")
    assert list(read_documents(path)) == list(read_documents("a.csv"))


def test_excel_is_a_training_corpus():
    path = write_workbook(data=[["article", "summary"], [SENTENCE, "Closed."]])
    assert [pair.summary for pair in read_pairs(path, FieldSettings())] == ["Closed."]


def test_excel_sheets_are_not_concatenated(caplog):
    path = write_workbook(train=[["text"], ["One."]], test=[["text"], ["Two."]])
    assert [document.text for document in read_documents(path)] == ["One."]
    assert 'To read "test"' in caplog.text


def test_excel_without_a_document_column_is_rejected():
    with pytest.raises(InputError, match="--text-field"):
        list(read_documents(write_workbook(data=[["notes"], [SENTENCE]])))


def test_workbook_that_expands_past_the_limit_is_rejected(monkeypatch):
    monkeypatch.setattr(excel, "MAX_EXPANDED_BYTE_COUNT", 1000)
    with pytest.raises(InputError, match="expands past the limit"):
        list(read_documents(write_workbook(data=[["text"], [SENTENCE]])))
