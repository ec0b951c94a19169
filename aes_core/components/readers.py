"""The built-in file formats. Their parsers are in `aes_core.data.formats`."""

import re
from collections.abc import Iterator

from aes_core.data.formats import delimited, markup, nist
from aes_core.data.formats.json import read_json
from aes_core.data.formats.office import has_member
from aes_core.data.formats.paged_text import extract_paged_text
from aes_core.data.formats.parallel import read_parallel
from aes_core.data.formats.parquet import read_parquet
from aes_core.data.formats.story import read_story
from aes_core.plugin import CorpusReader, DocumentReader, ExtractedText, InputFile, Reader, Row

_HTML_START = re.compile(r"(?is)\s*(<\?xml.*?>\s*|<!--.*?-->\s*)*+<(!doctype html|html)")
_EMAIL_START = re.compile(
    r"(?i)(?:[\w-]+:.*\n|[ \t].*\n)*?(?:MIME-Version: 1|Message-ID: *<|Received: (?:from|by) )"
)
_SUBTITLE_START = re.compile(r"\s*(?:WEBVTT\b|\d+\s*\n\s*\d+:\d\d?:[\d.,]+\s*-->)")
_JSON_START = re.compile(r'\s*\[?\s*\{\s*"')


class TextReader(DocumentReader):
    """Plain text. Text with page breaks is cleaned as a PDF is."""

    name = "text"
    suffixes = ("", ".txt", ".text")
    is_default = True
    sample = b"The pier is closed."

    def read(self, file: InputFile) -> ExtractedText:
        text = file.read_text()
        return extract_paged_text(text) or ExtractedText(text)


class MarkdownReader(DocumentReader):
    """The prose of a Markdown file."""

    name = "markdown"
    suffixes = (".md", ".markdown")
    sample = b"# Notice\n\nThe pier is *closed*."

    def read(self, file: InputFile) -> ExtractedText:
        return ExtractedText(markup.extract_markdown_text(file.read_text(), file.name))


class HtmlReader(DocumentReader):
    """The main text of a web page."""

    name = "html"
    suffixes = (".html", ".htm", ".xhtml")
    sample = b"<html><body><p>The pier is closed.</p></body></html>"

    def matches_content(self, file: InputFile) -> bool:
        return bool(_HTML_START.match(file.head))

    def read(self, file: InputFile) -> ExtractedText:
        return ExtractedText(markup.extract_html_text(file.read_text(), file.name))


class NistReader(DocumentReader):
    """An SGML document of NIST's DUC conferences."""

    name = "nist"
    suffixes = (".nist",)
    sample = b"<DOC><TEXT>The pier is closed.</TEXT></DOC>"

    def matches_content(self, file: InputFile) -> bool:
        return bool(nist.DOCUMENT_START.match(file.head))

    def read(self, file: InputFile) -> ExtractedText:
        return ExtractedText(nist.extract_nist_text(file.read_text()))


class PdfReader(DocumentReader):
    """The text layer of a PDF, in reading order and with page numbers."""

    name = "pdf"
    suffixes = (".pdf",)

    def matches_content(self, file: InputFile) -> bool:
        return bool(re.match(r"%PDF-\d\.\d\s*[\r\n%]", file.head))

    def read(self, file: InputFile) -> ExtractedText:
        from aes_core.data.formats import pdf

        return pdf.extract_pdf_text(file.get_stream(pdf.MAX_PDF_BYTE_COUNT), file.name)


class WordReader(DocumentReader):
    """The body of a Word document, with tracked changes accepted."""

    name = "docx"
    suffixes = (".docx", ".docm")

    def matches_content(self, file: InputFile) -> bool:
        return file.head.startswith("PK") and has_member(file.get_stream(), "word/document")

    def read(self, file: InputFile) -> ExtractedText:
        from aes_core.data.formats import word

        return ExtractedText(word.extract_word_text(file.get_stream(), file.name))


class SubtitleReader(DocumentReader):
    """SubRip and WebVTT subtitles, with start times."""

    name = "subtitles"
    suffixes = (".srt", ".vtt")
    sample = b"1\n00:00:01,000 --> 00:00:02,000\nThe pier is closed.\n"

    def matches_content(self, file: InputFile) -> bool:
        return bool(_SUBTITLE_START.match(file.head))

    def read(self, file: InputFile) -> ExtractedText:
        from aes_core.data.formats import subtitles

        return subtitles.extract_subtitle_text(file.read_text(), file.name)


class EmailReader(DocumentReader):
    """The body of an email, without quoted replies or the signature."""

    name = "email"
    suffixes = (".eml",)
    sample = b"From: a@example.org\nSubject: Pier\n\nThe pier is closed.\n"

    def matches_content(self, file: InputFile) -> bool:
        return bool(_EMAIL_START.match(file.head))

    def read(self, file: InputFile) -> ExtractedText:
        from aes_core.data.formats import mail

        stream = file.get_stream(mail.MAX_EMAIL_BYTE_COUNT)
        return ExtractedText(mail.extract_email_text(stream, file.name))


class JsonReader(CorpusReader):
    """JSON objects, one per line or in an array."""

    name = "json"
    suffixes = (".jsonl", ".ndjson", ".json")
    sample = b'{"text": "The pier is closed."}\n'

    def matches_content(self, file: InputFile) -> bool:
        return bool(_JSON_START.match(file.head))

    def read(self, file: InputFile) -> Iterator[Row]:
        with file.open_text() as stream:
            yield from read_json(stream, file.name, file.text_fields)


class DelimitedReader(CorpusReader):
    """CSV and TSV with a header."""

    name = "csv"
    suffixes = (".csv", ".tsv")
    sample = b"id,text\n1,The pier is closed.\n"

    def read(self, file: InputFile) -> Iterator[Row]:
        with file.open_text() as stream:
            yield from delimited.read_delimited(stream, file.name, file.text_fields)


class ExcelReader(CorpusReader):
    """The first sheet of an Excel workbook that has a document column."""

    name = "xlsx"
    suffixes = (".xlsx", ".xlsm")

    def matches_content(self, file: InputFile) -> bool:
        return file.head.startswith("PK") and has_member(file.get_stream(), "xl/workbook.xml")

    def read(self, file: InputFile) -> Iterator[Row]:
        from aes_core.data.formats import excel

        return excel.read_excel(file.get_stream(), file.name, file.text_fields)


class ParquetReader(CorpusReader):
    """Apache Parquet."""

    name = "parquet"
    suffixes = (".parquet",)

    def read(self, file: InputFile) -> Iterator[Row]:
        return read_parquet(file.get_stream(), file.name)


class StoryReader(CorpusReader):
    """A CNN/DailyMail story: one article with its highlights."""

    name = "story"
    suffixes = (".story",)
    sample = b"The pier is closed.\n\n@highlight\n\nPier closed\n"

    def read(self, file: InputFile) -> Iterator[Row]:
        yield read_story(file.read_text(), file.name)


class ParallelReader(CorpusReader):
    """One document per line, with its summary on the same line of a .tgt file."""

    name = "parallel"
    suffixes = (".src",)
    sample = b"The pier is closed.\n"

    def read(self, file: InputFile) -> Iterator[Row]:
        with file.open_text() as stream:
            yield from read_parallel(stream, file.path)


READERS: list[type[Reader]] = [
    TextReader,
    MarkdownReader,
    HtmlReader,
    NistReader,
    PdfReader,
    WordReader,
    SubtitleReader,
    EmailReader,
    JsonReader,
    DelimitedReader,
    ExcelReader,
    ParquetReader,
    StoryReader,
    ParallelReader,
]
