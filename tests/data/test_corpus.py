import random
import re
import string
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from aes_core import InputError, run
from aes_core.data.cache import TokenizedPairs
from aes_core.data.corpus import find_corpus
from aes_core.data.duplicates import compute_signatures, group_near_duplicates
from aes_core.data.pairs import Pair, normalize_document
from aes_core.data.settings import DataSettings
from aes_core.data.split import Split
from aes_core.model.migrations import restore_format_1_corpus
from factories import generate_rows, write_jsonl

DEFAULT_PATTERNS = {"validation": "validation.*", "test": "test.*"}
LATIN_ALPHABET = string.ascii_lowercase + " " * 5
HAN_ALPHABET = "".join(map(chr, range(0x4E00, 0x5000)))


def load_corpus(**settings):
    return find_corpus(DataSettings(**settings))


def resume_corpus(settings, stored_keys):
    return restore_format_1_corpus(settings, stored_keys) or find_corpus(settings)


def get_documents(corpus):
    return [{pair.document for pair in split} for split in corpus.splits]


@pytest.mark.parametrize("pattern", ["parts", "parts/*.jsonl", "**/?.jsonl"])
def test_directories_and_globs(pattern):
    Path("parts").mkdir()
    for number in range(3):
        write_jsonl(f"parts/{number}.jsonl", generate_rows(10, number))
    assert sum(map(len, get_documents(load_corpus(train=pattern)))) == 30


def test_automatic_split_is_logged_seeded_and_keeps_duplicates_together(caplog):
    write_jsonl("all.jsonl", [*generate_rows(100), *generate_rows(100)])
    train, validation, test = splits = get_documents(load_corpus(train="all.jsonl"))
    assert "no validation or test file beside it, so 10 of its 100 documents" in caplog.text
    assert (len(train), len(validation), len(test)) == (80, 10, 10)
    assert len(train | validation | test) == 100
    write_jsonl("all.jsonl", reversed(list(generate_rows(100))))
    assert get_documents(load_corpus(train="all.jsonl")) == splits
    assert get_documents(load_corpus(train="all.jsonl", split_seed=1)) != splits


def test_misnamed_split_file_is_an_error(project):
    Path("validation.jsonl").rename("valid.jsonl")
    with pytest.raises(InputError, match=r"data\.validation: .* Set it to valid\.jsonl"):
        run("tiny.yaml")


@pytest.mark.parametrize("split", ["train", "validation", "test"])
def test_malformed_row_fails_before_training(project, split):
    with Path(f"{split}.jsonl").open("a") as file:
        file.write("{oops\n")
    with pytest.raises(InputError, match=rf"{split}\.jsonl line \d+"):
        run("tiny.yaml")
    assert not Path("runs").exists()


def test_blank_training_pairs_are_skipped_with_a_warning(project, caplog):
    write_jsonl("train.jsonl", [*generate_rows(20), {"text": "A.", "summary": None}])
    run("tiny.yaml")
    assert "Skipped 1 training pairs" in caplog.text


def test_cache_key_depends_on_content_and_fields(project):
    def read_tokens(**fields):
        pairs = TokenizedPairs(
            load_corpus(train="a.jsonl", validation="test*", test="test*", **fields).train
        )
        return list(pairs.documents()), pairs.document_table.tokens.base.filename

    write_jsonl("a.jsonl", [{"text": "Old pier.", "body": "A ferry.", "summary": "Pier"}])
    assert read_tokens() == read_tokens()
    assert read_tokens()[0] == [["old", "pier", "."]]
    assert read_tokens(text_field="body")[0] == [["a", "ferry", "."]]
    write_jsonl("a.jsonl", [{"text": "New pier.", "body": "A ferry.", "summary": "Pier"}])
    assert read_tokens()[0] == [["new", "pier", "."]]


def test_check_reports_corpus_statistics(aes, project):
    row = {"text": "One two three. Four five six.", "summary": "One two three."}
    write_jsonl("train.jsonl", [row, row, {"text": "", "summary": "A."}])
    write_jsonl("validation.jsonl", [row | {"text": f"One two three. No {n} here."} for n in "ab"])
    write_jsonl("test.jsonl", [row])
    report = aes("check", "tiny.yaml", "window.sentences=1", "budget.sentences=1").stdout
    for line in (
        "pairs 3 2 1",
        "with an empty side 1 0 0",
        "duplicate documents 1 0 0",
        "overlap with train 0 1",
        "document tokens: median, max 8, 8 8, 8 8, 8",
        "document tokens truncated by the window 50.0% 50.0% 50.0%",
        "Lead-1 on 2 validation pairs: ROUGE-1 100.00",
    ):
        assert line in re.sub(" +", " ", report)
    assert not Path("runs").exists()


@pytest.mark.parametrize("command", ["check", "run"])
def test_swapped_fields_exit_2(aes, project, command):
    result = aes(command, "tiny.yaml", "data.text_field=summary", "data.summary_field=text")
    assert result.exit_code == 2
    assert "the fields look swapped" in result.stderr


def test_missing_newsroom_error_gives_its_origin(aes):
    result = aes("run", "shte_newsroom")
    assert result.exit_code == 2
    assert all(part in result.stderr for part in ("train.jsonl.gz", "licence form", "--sample"))


def write_files(*names):
    for seed, name in enumerate(names):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        write_jsonl(name, generate_rows(20, seed))


def get_file_names(corpus):
    return [
        [path.relative_to(Path.cwd()).as_posix() for path in split.files] for split in corpus.splits
    ]


def generate_texts(count, alphabet=LATIN_ALPHABET, length=400):
    rng = random.Random(length)
    return ["".join(rng.choices(alphabet, k=length)) for _ in range(count)]


def write_texts(path, texts):
    write_jsonl(path, [{"text": text, "summary": "A."} for text in texts])


def group_texts(texts):
    return group_near_duplicates(compute_signatures(Pair(text, "A.", ["A."]) for text in texts))


@pytest.mark.parametrize("patterns", [{}, DEFAULT_PATTERNS])
@pytest.mark.parametrize(
    ("train", "names"),
    [
        ("*.jsonl", ["train.jsonl", "validation.jsonl", "test.jsonl"]),
        (".", ["pairs.jsonl", "dev.jsonl", "test.jsonl"]),
        ("data", ["data/news_train.jsonl", "data/news_val.jsonl", "data/news_test.jsonl"]),
        ("data", ["data/train/a.jsonl", "data/valid/a.jsonl", "data/test/a.jsonl"]),
        ("test", ["test/test_cases.jsonl", "test/dev-1.jsonl", "test/test-1.jsonl"]),
    ],
)
def test_training_pattern_excludes_evaluation_files(train, names, patterns):
    write_files(*names)
    assert get_file_names(load_corpus(train=train, **patterns)) == [[name] for name in names]


@pytest.mark.parametrize(("train", "test"), [("*.jsonl", "c.jsonl"), ("a.jsonl", "[ac].jsonl")])
def test_broader_pattern_excludes_shared_files(train, test):
    write_files("a.jsonl", "b.jsonl", "c.jsonl")
    corpus = load_corpus(train=train, validation="b.jsonl", test=test)
    assert get_file_names(corpus) == [["a.jsonl"], ["b.jsonl"], ["c.jsonl"]]


def test_testing_on_the_training_file_warns(caplog):
    write_files("a.jsonl", "b.jsonl")
    load_corpus(train="a.jsonl", validation="b.jsonl", test="a.jsonl")
    assert "data.test names the training files" in caplog.text


@pytest.mark.parametrize("validation_file", ["data/validation.jsonl", "data/train.jsonl"])
def test_validation_is_found_beside_the_training_file_or_held_out(validation_file):
    write_files("data/train.jsonl", "data/test.jsonl", validation_file)
    corpus = load_corpus(
        train="data/train.jsonl", validation="validation.*", test="data/test.jsonl"
    )
    assert get_file_names(corpus)[1] == [validation_file]


def test_suggested_file_is_relative_to_the_root():
    write_files("data/train.jsonl", "data/dev.jsonl")
    with pytest.raises(InputError, match=r"Set it to data/dev\.jsonl or null"):
        load_corpus(train="data/train.jsonl", **DEFAULT_PATTERNS)


def test_default_pair_id_has_no_directory():
    write_files("data/pairs.jsonl")
    ids = {pair.id for split in load_corpus(train="data").splits for pair in split}
    assert ids == {f"pairs.jsonl line {number}" for number in range(1, 21)}


@pytest.mark.parametrize("alphabet", [LATIN_ALPHABET, HAN_ALPHABET], ids=["latin", "han"])
@pytest.mark.parametrize(
    "template", ["{}{} (Updated)", "UPDATE 2: {}{}", "{} reportedly {}", "By Ann Lee. {}{} (Wire)"]
)
def test_automatic_split_keeps_near_duplicates_together(alphabet, template):
    texts = generate_texts(100, alphabet)
    copies = {text: template.format(text[:200], text[205:]) for text in texts}
    write_texts("all.jsonl", [*copies, *copies.values()])
    splits = get_documents(load_corpus(train="all.jsonl"))
    assert [len(split) for split in splits] == [160, 20, 20]
    assert all((text in split) == (copies[text] in split) for split in splits for text in texts)


@pytest.mark.parametrize("count", [10, 500])
def test_boilerplate_does_not_merge_unrelated_documents(count):
    (boilerplate,) = generate_texts(1, length=1200)
    texts = [text + boilerplate for text in generate_texts(count)]
    assert len(set(group_texts(texts))) == count


def test_many_copies_of_one_document_are_one_group():
    (text,) = generate_texts(1, length=2000)
    assert len(set(group_texts(f"Edition {number}. {text}" for number in range(200)))) == 1


def test_groups_are_independent_of_row_order():
    (text,) = generate_texts(1, length=5000)
    texts = [text[start : start + 400] for start in range(0, 4600, 130)]
    assert np.array_equal(group_texts(texts), group_texts(texts[::-1])[::-1])


def test_check_counts_near_duplicate_overlap(aes, project):
    texts = generate_texts(20)
    write_texts("train.jsonl", texts)
    write_texts("test.jsonl", [f"By Ann Lee. {text}" for text in texts[:3]])
    assert re.search(r"overlap with train +0 +3\n", aes("check", "tiny.yaml").stdout)


def test_format_1_run_keeps_its_automatic_split():
    texts = generate_texts(5)
    write_texts("all.jsonl", [*texts, *(f"{text} (Updated)" for text in texts)])
    # The keys and line numbers that a format 1 run has for this file.
    prefix = (
        "75f430875eee51d5a625254264b96756756eaa5c572704e41fafa8a41dc2044c {'split_seed': 0, "
        "'text_field': None, 'summary_field': None, 'references_field': None}"
    )
    stored_keys = {
        "validation": f"{prefix} range(0, 2108721288688964508)",
        "test": f"{prefix} range(2108721288688964508, 3935101247515529149)",
        "train": f"{prefix} range(3935101247515529149, 9223372036854775808)",
    }
    corpus = resume_corpus(DataSettings(train="all.jsonl"), stored_keys)
    assert corpus.get_split_keys() == stored_keys
    assert [int(pair.id.split()[-1]) for pair in corpus.test] == [1, 9]


def test_format_1_run_keeps_its_overlapping_files():
    write_files("test.jsonl", "train.jsonl", "validation.jsonl")
    settings = DataSettings(train="*.jsonl", **DEFAULT_PATTERNS)
    all_files = sorted(Path.cwd().glob("*.jsonl"))
    stored_keys = find_corpus(settings).get_split_keys() | {
        "train": Split("train", all_files, settings).key
    }
    assert resume_corpus(settings, stored_keys).train.files == all_files


@pytest.mark.parametrize("train", ["all.jsonl", "data"])
def test_stored_keys_do_not_change_a_current_split(train):
    write_files("data/train.jsonl", "data/test.jsonl")
    write_texts("all.jsonl", [text + end for text in generate_texts(30) for end in ("", " More.")])
    corpus = load_corpus(train=train)
    assert resume_corpus(DataSettings(train=train), corpus.get_split_keys()) == corpus


@pytest.mark.parametrize(
    "expected", [np.array([0.1], np.float32), np.array([3], np.int32), np.array([], np.int64)]
)
def test_cached_example_result_keeps_its_dtype(project, expected):
    store = TokenizedPairs(load_corpus(train="train.jsonl").train).document_table.examples
    actual = store.get_result(repr(expected), lambda _: expected, 1)
    np.testing.assert_array_equal(actual, expected, strict=True)


@given(st.text(st.characters(max_codepoint=160)))
def test_normalized_document_is_lowercase_without_whitespace(text):
    expected = "".join(character for character in text.lower() if not character.isspace())
    assert normalize_document(text) == normalize_document([text]) == expected.encode()
