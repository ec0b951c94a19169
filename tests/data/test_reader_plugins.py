import json
from pathlib import Path

import pytest

from aes_core import InputError, check_component, read_documents, register
from aes_core.components.readers import READERS
from aes_core.data.readers import get_reader_fingerprints
from aes_core.errors import PluginError
from aes_core.plugin import CorpusReader, DocumentReader, ExtractedText, Row, SourceLocation
from factories import generate_rows


class UppercaseReader(DocumentReader):
    name = "uppercase"
    suffixes = (".upper",)
    sample = b"One."

    def read(self, file):
        return ExtractedText(file.read_text().upper(), [SourceLocation(0, page=3)])


def derive_reader(base=UppercaseReader, **attributes):
    return type("DerivedReader", (base,), {"name": "derived"} | attributes)


@pytest.mark.parametrize("reader", READERS)
def test_built_in_reader_conforms(reader):
    assert check_component(reader) is None


@pytest.mark.parametrize("options", [[], ["--together"]])
def test_registered_reader_is_used_in_a_directory(aes, options):
    register(UppercaseReader)
    Path("a.upper").write_text("The pier is closed.")
    (sentence,) = json.loads(aes("summarize", ".", "--format", "json", *options).stdout)[
        "sentences"
    ]
    assert (sentence["text"], sentence["page"]) == ("THE PIER IS CLOSED.", 3)


def test_suffix_takes_precedence_over_content():
    register(UppercaseReader)
    Path("a.upper").write_text('{"text": "a"}')
    assert next(read_documents("a.upper")).text == '{"TEXT": "A"}'


def test_priority_replaces_a_built_in_reader():
    register(derive_reader(suffixes=(".pdf",), priority=1))
    Path("a.pdf").write_text("One.")
    assert next(read_documents("a.pdf")).text == "ONE."


def test_equal_priorities_are_rejected():
    register(derive_reader(suffixes=(".pdf",)))
    Path("a.pdf").touch()
    with pytest.raises(InputError, match='"pdf" and "derived"'):
        list(read_documents("a.pdf"))


def test_scaffolded_reader_reads_a_corpus(aes):
    aes("plugins", "new", "arrow", "--kind", "reader")
    Path("corpus").mkdir()
    Path("corpus/a.arrow").write_text("The pier is closed. It rained. => The pier is closed.\n" * 3)
    result = aes("evaluate", "corpus", "--plugin", "aes-arrow/aes_arrow/component.py")
    assert result.exit_code == 0, result.output


def test_scaffolded_reader_conforms_and_trains(aes):
    aes("plugins", "new", "arrow", "--kind", "reader")
    plugin_option = ["--plugin", "aes-arrow/aes_arrow/component.py"]
    assert aes("plugins", "check", "arrow", *plugin_option).exit_code == 0
    lines = (f"{row['text']} => {row['summary']}\n" for row in generate_rows(40))
    Path("train.arrow").write_text("".join(lines))
    recipe = "aes-arrow/aes_arrow/recipes/arrow.yaml"
    overrides = ["training.max_steps=1", "training.batch_size=4", "tracking.enabled=false"]
    result = aes("run", recipe, *overrides, *plugin_option)
    assert result.exit_code == 0, result.output


def test_cache_key_depends_on_the_reader_source(aes):
    aes("plugins", "new", "arrow", "--kind", "reader")
    source, fingerprints = Path("aes-arrow/aes_arrow/component.py"), []
    for separator in ("=>", "->>"):
        source.write_text(source.read_text().replace("=>", separator))
        aes("plugins", "--plugin", source)
        fingerprints.append(get_reader_fingerprints([Path("a.arrow")]))
    assert fingerprints[0] != fingerprints[1]


@pytest.mark.parametrize("suffixes", [(), ".rst", ("rst",), (".RST",), (".tar.gz",)])
def test_invalid_suffixes_are_rejected(suffixes):
    with pytest.raises(PluginError, match="suffixes"):
        register(derive_reader(suffixes=suffixes))


@pytest.mark.parametrize(
    ("read", "check_name"),
    [
        (lambda self, file: "One.", "sample"),
        (lambda self, file: ExtractedText("One.", [SourceLocation(9)]), "sample"),
        (lambda self, file: ExtractedText(file.path.read_text("latin-1")), "compressed input"),
        (lambda self, file: ExtractedText(file.get_stream().read().decode()), "malformed input"),
    ],
)
def test_faulty_reader_fails_its_check(read, check_name):
    with pytest.raises(PluginError, match=f"FAIL {check_name}"):
        check_component(derive_reader(read=read))


def test_rows_without_text_fail_the_sample_check():
    reader = derive_reader(
        CorpusReader, suffixes=(".x",), sample=b"x", read=lambda self, file: [Row("x", {"a": "b"})]
    )
    with pytest.raises(PluginError, match='no "text" field'):
        check_component(reader)


def test_office_lock_file_is_skipped():
    Path("~$report.docx").write_bytes(b"\x03Ann")
    Path("a.txt").write_text("One.")
    assert [document.id for document in read_documents(".")] == ["a.txt"]


def test_plain_text_has_no_page():
    Path("a.txt").write_text("One.")
    assert next(read_documents("a.txt")).get_location(0).page is None
