import json
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aes_core import InputError, split_sentences
from aes_core.text.languages import get_language
from aes_core.text.sentences import MAX_TEXT_LENGTH
from aes_core.text.table import TokenTable
from aes_core.text.tokens import find_token_offsets, tokenize_sentence
from factories import FIXTURES

CASES = list(map(json.loads, (FIXTURES / "sentences.jsonl").read_bytes().splitlines()))

FRAGMENTS = [*".!?。\"'”)(-,", " ", " ", "\n", "\n\n", "\r\n", "\xa0", "\x1c", "\u2029", "\u200b"]
FRAGMENTS += ["\nAnn: ", "\nBo:", "1) A", " 2) B", "…", "」", "．", " . . .", "\ud800", "Ά;"]
FRAGMENTS += [
    "Dr.",
    "U.S.",
    "...",
    "The",
    "word",
    "3.5",
    "[1]",
    "1.",
    "码",
    "😀",
    "and so on " * 30,
]
TEXTS = st.text() | st.lists(st.sampled_from(FRAGMENTS), max_size=60).map("".join)


def split_into_strings(text):
    return [sentence.text for sentence in split_sentences(text)]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["kind"])
def test_fixture_case(case):
    assert split_into_strings(case["text"]) == case["sentences"]


@pytest.mark.parametrize(
    "sentences",
    [
        ["Prof. Lind of Acme Inc. spoke at 9 a.m. on Friday.", "No. 4 was absent."],
        ["She moved to the U.S.", "The rest stayed."],
        ["He said no.", "Then he left."],
        ["TAUNTON, Mass. (AP) — The pier is shut.", "JOPLIN, Mo. -- So is ours."],
        ["We tried plan B.", "It failed."],
        ["The span is 40 m long.[3]", "It opened in 1901."],
        ["Well ... maybe not.", "Ask again."],
        ["Am 3. März kostete es 400 Mio. Euro.", "Es waren nur 12.", "Alle gingen."],
        ["Совет решил закрыть причал.", "Работники переедут."],
        ["هل سيغلق الميناء؟", "لا أحد يعرف."],
        ["Call np.Array or see example.org today.", "(It is free.)", "Nobody minds."],
    ],
    ids=lambda sentences: sentences[0][:20],
)
def test_abbreviations_and_scripts(sentences):
    assert split_into_strings(" ".join(sentences)) == sentences


@pytest.mark.parametrize(
    "lines",
    [
        ["1. Close the terminal", "2. Move the staff"],
        ["Ferry terminal to close", "By Ann Lee", "The council voted on Monday."],
        ["• Cheap", "• Quick"],
        ["ann: is the pier open", "bo: no"],
    ],
)
def test_short_lines_are_separate_sentences(lines):
    assert split_into_strings("\n".join(lines)) == lines


def test_wrapping_before_a_name_does_not_end_a_sentence():
    first = "The council voted on Monday to close the terminal, Mayor\nLindqvist told reporters."
    assert split_into_strings(f"{first} Staff will move.") == [first, "Staff will move."]


@pytest.mark.parametrize("word", ["so then we went ", "码头"])
def test_unpunctuated_text_is_split_into_chunks(word):
    chunks = map(get_language("en").segment_words, split_into_strings(word * 300))
    assert all(15 <= len(words) <= 45 for words in chunks)


def test_long_paragraph():
    sentence = "Dr. Lee said, “It rose by 2.4 percent in the U.S. last year.”"
    assert split_into_strings(f"{sentence} " * 2000) == [sentence] * 2000


def test_list_item_has_the_tokens_of_a_sentence():
    assert (
        tokenize_sentence("• Close the pier")
        == tokenize_sentence("- Close the pier.")
        == tokenize_sentence("Close the pier.")
    )


def test_list_entries_are_not_split():
    entries = ["One. Two. Three.", " ", "no stop " * 100]
    sentences = split_sentences(entries)
    assert [(sentence.index, sentence.text) for sentence in sentences] == [
        (0, entries[0]),
        (2, entries[2]),
    ]
    assert all(
        "\n".join(entries)[sentence.start : sentence.end] == sentence.text for sentence in sentences
    )


@given(TEXTS)
def test_spans_are_verbatim_ordered_and_complete(text):
    end = 0
    for index, sentence in enumerate(split_sentences(text)):
        assert (sentence.index, sentence.text) == (index, text[sentence.start : sentence.end])
        assert sentence.start >= end
        assert sentence.text == sentence.text.strip() != ""
        assert not text[end : sentence.start].strip()
        assert tokenize_sentence(sentence.text)
        end = sentence.end
    assert not text[end:].strip()


@pytest.mark.parametrize("text", [None, 3, b"bytes", ["a", 1]])
def test_invalid_type_is_rejected(text):
    with pytest.raises(InputError, match="a string or a list of sentences"):
        split_sentences(text)


def test_text_exceeding_the_length_limit_is_rejected():
    with pytest.raises(InputError, match="limit of 20,000,000 characters"):
        split_sentences("a" * (MAX_TEXT_LENGTH + 1))


def test_raw_and_pretokenized_text_give_the_same_tokens():
    assert tokenize_sentence("“It isn’t Zoë’s,” he said.") == tokenize_sentence(
        "`` it is n't zoë 's , '' he said ."
    )


@given(st.lists(st.text(min_size=1).filter(str.strip) | st.sampled_from(["- A b", "\u200b"])))
def test_table_contains_the_tokens_of_each_sentence(text):
    table = TokenTable.from_texts([text])
    actual = [table.lexicon[token] for token in table.tokens]
    assert actual == [token for sentence in text for token in tokenize_sentence(sentence)]


def test_splitting_leaves_imported_modules_intact():
    code = (
        "import sys, aes_core; from rouge_score import rouge_scorer; before = dict(sys.modules);"
        "aes_core.split_sentences('A b. C d.');"
        "assert all(sys.modules.get(name) is module for name, module in before.items())"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_splitting_imports_no_language_library():
    code = (
        "import sys; from aes_core import split_sentences; split_sentences('Dr. A left. C d.');"
        "assert not {'nltk', 'gcld3', 'icu4py', 'Stemmer', 'stopwordsiso'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@given(TEXTS | TEXTS.map("- {}".format))
def test_each_token_has_an_offset_inside_its_sentence(text):
    for sentence in split_into_strings(text):
        offsets = find_token_offsets(sentence)
        assert len(offsets) == len(tokenize_sentence(sentence))
        assert all(0 <= start <= end <= len(sentence) for start, end in offsets)


@pytest.mark.parametrize(
    "sentences",
    [
        ["1) Drain the tank", "2) Replace the seal", "3) Refill it"],
        ["The delay was 20 ms.", "Nobody noticed."],
        ["The gene is silent in adults.", "mRNA levels confirm it."],
        ["I waited for an hour yesterday.", "then the bus came."],
        ["See Fig.2 Left for the layout.", "It is to scale."],
        ["The tower is old.[citation needed]", "It leans."],
        ["We won! :)", "Dinner is on me."],
        ["Он купил 5 тыс. книг за 2 млн.", "Библиотека открыта."],
        ["Il a dit : « Nous partons. »", "Personne ne bouge."],
        ["市長は「残念だ。しかし必要だ」と述べた。", "ところが港は閉じない。"],
        ["「行こう。」と彼は言った。", "値は３．５だった．"],
        ["mr. lee left the u.s. in 2014 .", "it cost $ 3.5 million .", "he is 18 ."],
    ],
    ids=lambda sentences: sentences[0][:20],
)
def test_ambiguous_punctuation(sentences):
    assert split_into_strings(" ".join(sentences)) == sentences


def test_user_abbreviations_do_not_end_a_sentence():
    text = "Ask Cllr. Moss today. She knows."
    assert len(split_sentences(text)) == 3
    assert len(split_sentences(text, abbreviations=["Cllr."])) == 2


@pytest.mark.parametrize(
    ("language", "text"), [("de", "Er wurde 3. Vorsitzender."), ("pl", "Lubi np. Kraków.")]
)
def test_language_adds_its_ambiguous_rules(language, text):
    assert len(split_sentences(text)) == 2
    assert len(split_sentences(text, language)) == 1


@pytest.mark.parametrize(
    "options", [{"language": "xx"}, {"abbreviations": "Cllr."}, {"abbreviations": [1]}]
)
def test_invalid_options_are_rejected(options):
    with pytest.raises(InputError, match=next(iter(options))):
        split_sentences("A pier.", **options)


@pytest.mark.parametrize("phrase", ["พนักงานย้ายท่าเรือ", "议会决定关闭码头", "新しい手法を提案する"])
def test_long_span_is_split_between_dictionary_words(phrase):
    segment_words = get_language("en").segment_words
    chunks = split_into_strings(phrase * 53)
    assert len(chunks) > 1
    assert [word for chunk in chunks for word in segment_words(chunk)] == segment_words(phrase * 53)


def get_speakers(text):
    return [sentence.speaker for sentence in split_sentences(text)]


@pytest.mark.parametrize(
    ("first_label", "second_label", "names"),
    [
        ("Ann Lee:", "Dr. Bo de Wit:", ["Ann Lee", "Dr. Bo de Wit"]),
        ("project manager:", "user interface:", ["project manager", "user interface"]),
        ("[00:12] ann:", "[00:15] bo:", ["ann", "bo"]),
        ("Ann (host):", "Speaker 2 01:15:", ["Ann", "Speaker 2"]),
        ("#Person1#:", "张三：", ["#Person1#", "张三"]),
    ],
)
@pytest.mark.parametrize("separator", ["\n", "\n\n"])
def test_turns_stay_apart_and_keep_their_speaker(first_label, second_label, names, separator):
    lines = [
        f"{first_label} we could move all of the staff over to the",
        f"{second_label} No. Wait",
    ]
    text = separator.join(lines)
    assert split_into_strings(text) == [lines[0], f"{second_label} No.", "Wait"]
    assert get_speakers(text) == [names[0], names[1], names[1]]


def test_turn_spans_lines_and_paragraphs():
    text = "Minutes\n\nAnn:\nWe close the\npier.\n\nIt is old.\n\nBo: Fine.\n\nAnn: Good."
    assert get_speakers(text) == [None, "Ann", "Ann", "Bo", "Ann"]


def test_list_entries_keep_their_speaker():
    assert get_speakers(["Ann: Hi.", "All well?", "Bo: Yes."]) == ["Ann", "Ann", "Bo"]


@pytest.mark.parametrize(
    "text",
    [
        "Breaking: the pier is shut.\nIt reopens in May.",
        "Note: the pier is shut.\nWarning: it is wet.\nNote: it reopens in May.",
        "Harbour Times: Local\nWeather: Rain\n\nThe pier shut.\n\nStaff left.\n\nIt is old.",
    ],
)
def test_labels_outside_a_transcript_are_not_speakers(text):
    assert set(get_speakers(text)) == {None}
