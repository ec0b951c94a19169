import gzip
import json
from pathlib import Path

import pytest

from aes_core import split_sentences
from factories import ARTICLE, start_cli_process, write_jsonl

SENTENCES = [sentence.text for sentence in split_sentences(ARTICLE)]

MARKDOWN = f"""---
title: Ferry news
---
# Ferry terminal to close

![A boat](boat.png)

{ARTICLE.replace("ferry terminal", "[ferry *terminal*](https://example.org)")}

```python
print("No prose. None.")
```
"""
PAGE = f"""<!DOCTYPE html><html><head><title>News</title><script>track("A view.")</script></head>
<body><nav><a href="/">Home</a> <a href="/sport">Sport</a></nav>
<article><h1>Ferry terminal to close</h1>
<p>{"</p><p>".join(SENTENCES).replace("é", "&eacute;").replace("May", "<b>May</b>")}</p></article>
<footer>All rights reserved.</footer></body></html>
"""


@pytest.fixture
def summarize(aes, trained_run):
    Path("a.txt").write_bytes(ARTICLE.encode())
    return lambda *arguments, **options: aes(
        "summarize", *arguments, "--model", trained_run.folder, **options
    )


def test_file_and_standard_input_agree_with_the_library(summarize, summarizer):
    expected = summarizer.summarize(ARTICLE).text + "\n"
    assert summarize("a.txt").stdout == expected
    assert summarize("-", stdin=ARTICLE).stdout == summarize(stdin=ARTICLE).stdout == expected


def test_json(summarize):
    line = json.loads(summarize("a.txt", "--format", "json", "--sentences", 1).stdout)
    (sentence,) = line["sentences"]
    assert list(sentence) == ["index", "text", "start", "end", "score"]
    assert line["id"] == "a.txt"
    assert line["summary"] == sentence["text"] == ARTICLE[sentence["start"] : sentence["end"]]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("bom.txt", ARTICLE.encode("utf-8-sig")),
        ("utf16.txt", ARTICLE.encode("utf-16")),
        ("ansi.txt", ARTICLE.encode("cp1252")),
        ("crlf.txt", ARTICLE.replace(" the ", " the\r\n").encode()),
        ("a.txt.gz", gzip.compress(ARTICLE.encode())),
        ("a.md", MARKDOWN.encode()),
        ("a.html", PAGE.encode()),
        ("page_with_no_suffix", PAGE.encode()),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_every_input_format_yields_the_same_text(summarize, name, content):
    Path(name).write_bytes(content)
    assert summarize(name, "--ratio", 1).stdout.splitlines() == SENTENCES


@pytest.mark.parametrize(
    ("name", "content", "description"),
    [
        ("renamed.csv", b"%PDF-1.7\n%\xe2\xe3\xcf\xd3\n", "a PDF"),
        ("a.png", b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "an image"),
        ("a.doc", b"\xd0\xcf\x11\xe0" + bytes(600), "a Word or similar file"),
        ("a.rtf", rb"{\rtf1\ansi Hello.}", "a Word or similar file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_binary_file_error_names_its_format(summarize, name, content, description):
    Path(name).write_bytes(content)
    result = summarize(name)
    assert (result.exit_code, result.stdout) == (2, "")
    assert f"{name} is {description}, not text" in result.stderr


def test_directory_is_read_recursively(summarize):
    Path("in/deep").mkdir(parents=True)
    for name in ("in/b.txt", "in/deep/a.md", "in/.hidden", "in/photo.jpg"):
        Path(name).write_text("A pier.")
    result = summarize("in")
    assert result.stdout == "==> in/b.txt <==\nA pier.\n\n==> in/deep/a.md <==\nA pier.\n\n"
    assert "skipped 1 files that are not text (.jpg)" in result.stderr


@pytest.mark.parametrize("piped", [False, True])
def test_blank_row_keeps_its_index(summarize, piped):
    write_jsonl("c.jsonl", [{"id": i, "text": t} for i, t in enumerate(["One.", " ", ["Two"]])])
    source = {"stdin": Path("c.jsonl").read_text()} if piped else {}
    result = summarize("-" if piped else "c.jsonl", "--format", "json", **source)
    lines = map(json.loads, result.stdout.splitlines())
    assert [(line["id"], line["summary"]) for line in lines] == [(0, "One."), (1, ""), (2, "Two")]
    assert "1: there is no text" in result.stderr


def test_empty_file(summarize):
    Path("a.txt").write_text("")
    result = summarize("a.txt")
    assert (result.exit_code, result.stdout) == (0, "")
    assert "the summary is empty" in result.stderr


def test_warning_when_the_best_sentence_exceeds_the_word_budget(summarize):
    result = summarize("a.txt", "--words", 2)
    assert result.stdout.strip() in SENTENCES
    assert "the best sentence alone has" in result.stderr


@pytest.mark.parametrize("output_format", ["text", "json"])
def test_markup_is_kept_and_control_characters_are_escaped(summarize, output_format):
    text = "Use <script> and [bold] now \x1b[2J\x1b]0;title\x07 please."
    write_jsonl("c.jsonl", [{"id": "\x1b[31m", "text": text}, {"id": "\x1b[1m", "text": ""}])
    result = summarize("c.jsonl", "--format", output_format)
    assert "<script> and [bold]" in result.stdout
    assert "[2J" in result.stdout
    assert not {"\x1b", "\x07"} & set(result.output)


def test_output_is_written_atomically(summarize):
    assert summarize("a.txt", "--output", "out.txt").stdout == ""
    Path("bad.jsonl").write_text("{oops")
    assert summarize("a.txt", "bad.jsonl", "--output", "out.txt").exit_code == 2
    assert Path("out.txt").read_bytes() == summarize("a.txt").stdout_bytes


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nothing.txt"], "nothing.txt does not exist"),
        (["a.txt", "--output", "a.txt"], "is also an input"),
        (["a.txt", "--sentences", 0], "sentences: should be greater"),
        (["a.txt", "--words", 5, "--ratio", 0.5], "give one length"),
    ],
)
def test_invalid_arguments_exit_2(summarize, arguments, message):
    result = summarize(*arguments)
    assert (result.exit_code, message in result.stderr) == (2, True)
    assert Path("a.txt").read_bytes() == ARTICLE.encode()


def test_document_over_the_limit(summarize):
    Path("a.txt").write_text("Word. " * 4_000_000)
    result = summarize("a.txt")
    assert (result.exit_code, "a.txt is over the limit" in result.stderr) == (2, True)


def test_help_imports_no_slow_library(monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    output, imports = start_cli_process("--help").communicate()
    assert "summarize" in output
    assert "click" in imports
    assert not [name for name in ("torch", "numpy", "nltk", "pydantic") if name in imports]
