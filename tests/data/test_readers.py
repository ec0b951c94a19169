import gzip
import json
from pathlib import Path

import pytest

from aes_core import InputError
from aes_core.data.clusters import read_clusters
from aes_core.data.documents import find_files, read_documents
from aes_core.data.formats.files import MAX_ROW_LENGTH
from aes_core.data.formats.yaml import parse_yaml
from aes_core.data.records import Document
from aes_core.data.rows import list_corpus_files
from aes_core.data.settings import FieldSettings

POLISH = (
    "Rada miasta zagłosowała za zamknięciem przystani promowej. "
    "Pracownicy przeniosą się w maju na nowe nabrzeże."
)
RUSSIAN = "Городской совет проголосовал за закрытие паромного причала."


def write_and_read(name, content):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return list(read_documents(name))


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1250", POLISH),
        ("koi8-r", RUSSIAN),
        ("cp1251", RUSSIAN),
        ("euc-kr", "시의회는 여객선 터미널을 폐쇄하기로 결정했다. 직원들은 오월에 이전한다."),
        ("cp932", "市は来年、新しい橋をつくります。古い橋は六十年前にできたものです。"),
        ("gb18030", "市议会星期一投票决定关闭渡轮码头。员工将在五月搬到新的码头。"),
    ],
)
def test_legacy_encoding(encoding, text):
    assert write_and_read("a.txt", text.encode(encoding)) == [Document("a.txt", text)]


def test_declared_html_charset():
    page = f'<html><head><meta charset="iso-8859-2"></head><body><p>{POLISH}</p>'
    assert write_and_read("a.html", page.encode("iso-8859-2"))[0].text == POLISH


def test_uncertain_encoding_warns(aes):
    Path("a.txt").write_bytes("A café closed.".encode() + b"\xff")
    assert "with low confidence" in aes("summarize", "a.txt").stderr


@pytest.mark.parametrize(
    "texts",
    [
        ['"We will close it," the mayor said.'],
        ['"We will close it.', "Second row is here.", 'The pipe is 12"'],
        ['"Quoted."', '"Never closed.'],
    ],
)
def test_plain_tsv_keeps_quotes(texts):
    content = "id\ttext\n" + "".join(f"{index}\t{text}\n" for index, text in enumerate(texts))
    assert [document.text for document in write_and_read("a.tsv", content)] == texts


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ('id\ttext\n1\t"""No,"" he said."\n', '"No," he said.'),
        ('id\ttext\n1\t"One.\n\nTwo."\n', "One.\n\nTwo."),
        ('text\n"One.\nTwo."\n', "One.\nTwo."),
        ('"id"\t"text"\n"1"\t"One."\n', "One."),
    ],
)
def test_quoted_tsv(content, expected):
    assert [document.text for document in write_and_read("a.tsv", content)] == [expected]


@pytest.mark.parametrize(
    ("name", "prefix", "unit"),
    [
        ("a.csv.gz", "", "a"),
        ("a.csv.gz", "text\n", "a,"),
        ("a.csv.gz", "id,text\n", f'"{"a" * 9999}\n",'),
        ("a.src.gz", "", "a"),
    ],
    ids=["header", "row", "multi-line row", "src"],
)
def test_row_exceeding_the_length_limit_is_rejected(name, prefix, unit):
    content = prefix + unit * (MAX_ROW_LENGTH // len(unit) + 1)
    with pytest.raises(InputError, match=r"line \d: the row exceeds the limit of 40,000,000"):
        write_and_read(name, gzip.compress(content.encode(), compresslevel=1))


@pytest.mark.parametrize(
    ("name", "content"), [("a.jsonl", ""), ("a.json", "[]"), ("a.csv", "id,text\n")]
)
def test_empty_corpus_warns(aes, name, content):
    Path(name).write_text(content)
    assert f"{name} has no rows" in aes("summarize", name).stderr


@pytest.mark.parametrize(
    ("query", "expected"), [("cost", "cost"), (["a", "b"], "a b"), (" ", None), (None, None)]
)
def test_document_has_row_fields_and_query(query, expected):
    row = {"id": 7, "text": "One.", "query": query}
    assert write_and_read("a.jsonl", json.dumps(row)) == [Document(7, "One.", row, expected)]


@pytest.mark.parametrize(("second_query", "expected"), [("cost", "cost"), ("staff", None)])
def test_cluster_of_rows_keeps_a_shared_query(second_query, expected):
    Path("a.csv").write_text(f"text,query\nOne.,cost\nTwo.,{second_query}\n")
    (cluster,) = read_clusters([Path("a.csv")], FieldSettings())
    assert cluster.query == expected


@pytest.mark.parametrize("name", ["test.src", "test.src.cleaned"])
@pytest.mark.parametrize("separator", ["|||||", "story_separator_special_tag"])
def test_multi_news_source_and_target(name, separator):
    Path(name).write_text(f"Alone.\nA.NEWLINE_CHARB. {separator} C. {separator}\n")
    Path("test.tgt").write_text("First.\nSecond.\n")
    actual = [
        ([document.text for document in cluster.documents], cluster.references)
        for cluster in read_clusters([Path(name)], FieldSettings())
    ]
    assert actual == [(["Alone."], ["First."]), (["A.\nB.", "C."], ["Second."])]


@pytest.mark.parametrize("list_files", [find_files, list_corpus_files])
def test_target_file_is_not_a_separate_input(list_files):
    paths = [Path("test.src"), Path("test.tgt")]
    for path in paths:
        path.touch()
    assert list_files(paths) == paths[:1]


@pytest.mark.parametrize("summaries", ["A.\n", "A.\nB.\nC.\n"])
def test_different_line_counts_are_rejected(summaries):
    Path("test.tgt").write_text(summaries)
    with pytest.raises(InputError, match="different line counts"):
        write_and_read("test.src", "One.\nTwo.\n")


def build_nested_aliases(template):
    return "a0: &a0 {x: 1}\n" + "".join(
        f"a{level + 1}: &a{level + 1} {template % ', '.join([f'*a{level}'] * 9)}\n"
        for level in range(12)
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (build_nested_aliases("[%s]"), "aliases expanded"),
        (build_nested_aliases("{<<: [%s]}"), "aliases expanded"),
        ("seed: " + "[" * 1000 + "]" * 1000, "nesting exceeds"),
        ("seed: &a [*a]", "nesting exceeds"),
    ],
    ids=["aliases", "merge keys", "deep", "cyclic"],
)
def test_yaml_exceeding_a_limit_is_rejected(text, message):
    with pytest.raises(InputError, match=message):
        parse_yaml(text, "a.yaml")


def test_yaml_aliases_within_the_limits():
    assert parse_yaml("a: &a {x: 1e-3}\nb: {<<: *a}", "a.yaml")["b"] == {"x": 0.001}


def test_binary_file_in_a_directory_named_like_a_nist_topic_is_skipped():
    Path("D2024").mkdir()
    Path("D2024/a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(range(256)))
    Path("D2024/b.txt").write_text("The pier is closed.")
    (cluster,) = read_clusters([Path("D2024")], FieldSettings())
    assert [document.text for document in cluster.documents] == ["The pier is closed."]


@pytest.mark.parametrize(("name", "content"), [("a.json", '{"x": 1}'), ("a.csv", "x,y\n1,2")])
def test_table_without_a_text_field_is_skipped_only_in_a_directory(name, content, caplog):
    Path(name).write_text(content)
    Path("b.txt").write_text("The pier shut.")
    assert [document.id for document in read_documents(".")] == ["b.txt"]
    assert f"Skipped: {name}" in caplog.text
    with pytest.raises(InputError, match="--text-field"):
        list(read_documents(name))


def test_list_of_paths_is_rejected():
    with pytest.raises(InputError, match="its own argument"):
        read_documents(["a.txt"])
