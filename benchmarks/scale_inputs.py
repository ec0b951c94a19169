"""Writers of the input files of `scale.py`, from the pairs of one corpus."""

import json
from collections.abc import Iterator, Sequence
from email.message import EmailMessage
from html import escape
from itertools import batched, cycle, islice
from pathlib import Path

from aes_core import split_sentences
from aes_core.data.pairs import Pair
from speed.articles import restore_raw_text

_PARAGRAPH_SENTENCES = 5
_CUE_WORDS = 8


def write_document(path: Path, pairs: Sequence[Pair], word_count: int) -> None:
    """Write one document of about `word_count` words, in the format of the suffix of `path`."""
    paragraphs = list(_iter_paragraphs(pairs, word_count))
    text = "\n\n".join(paragraphs)
    match path.suffix:
        case ".pdf":
            from fpdf import FPDF

            pdf = FPDF()
            pdf.add_page()
            pdf.set_font("Times", size=11)
            for paragraph in paragraphs:
                pdf.multi_cell(0, 5, paragraph.encode("ascii", "ignore").decode(), align="L")
                pdf.ln(3)
            pdf.output(path)
        case ".docx":
            import docx

            document = docx.Document()
            for paragraph in paragraphs:
                document.add_paragraph(paragraph)
            document.save(path)
        case ".html":
            body = "".join(f"<p>{escape(paragraph)}</p>" for paragraph in paragraphs)
            path.write_text(f"<html><body><article>{body}</article></body></html>")
        case ".srt":
            cues = enumerate(batched(text.split(), _CUE_WORDS, strict=False))
            path.write_text("".join(_format_cue(index, words) for index, words in cues))
        case ".eml":
            message = EmailMessage()
            message["From"], message["Subject"] = "sender@example.org", "News"
            message.set_content(text)
            path.write_bytes(bytes(message))
        case _:
            path.write_text(text)


def _iter_paragraphs(pairs: Sequence[Pair], word_count: int) -> Iterator[str]:
    sentences = (s.text for pair in cycle(pairs) for s in split_sentences(pair.document))
    for group in batched(sentences, _PARAGRAPH_SENTENCES, strict=False):
        yield (paragraph := restore_raw_text(group))
        if (word_count := word_count - len(paragraph.split())) <= 0:
            return


def _format_cue(index: int, words: Sequence[str]) -> str:
    time = f"{index // 3600:02}:{index // 60 % 60:02}:{index % 60:02}"
    return f"{index + 1}\n{time},000 --> {time},900\n{' '.join(words)}\n\n"


def write_corpus(path: Path, pairs: Sequence[Pair], row_count: int) -> None:
    """Write `row_count` pairs to `path`, as JSON Lines or an Excel workbook."""
    # A new word in each row, since the lexicon of a real corpus keeps growing.
    rows = (
        {
            "text": f"{restore_raw_text(pair.document)} w{index}.",
            "summary": restore_raw_text(pair.summary),
        }
        for index, pair in enumerate(islice(cycle(pairs), row_count))
    )
    if path.suffix == ".xlsx":
        from openpyxl import Workbook

        workbook = Workbook()
        for cells in [["text", "summary"], *(list(row.values()) for row in rows)]:
            workbook.active.append(cells)
        workbook.save(path)
    else:
        with path.open("w") as file:
            file.writelines(json.dumps(row) + "\n" for row in rows)
