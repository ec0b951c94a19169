import pytest
from hypothesis import given
from hypothesis import strategies as st

from aes_core import InputError
from aes_core.text.languages import detect_language, get_language, load_language_data
from aes_core.text.stems import STOP_WORDS

TEXTS = {
    "en": "The council voted to close the café at the old pier.",
    "es": "El consejo votó el lunes para cerrar el puerto, y los barcos irán a otra ciudad.",
    "de": "Der Rat hat am Montag beschlossen, dass der alte Hafen im Winter geschlossen wird.",
    "fr": "Le conseil a décidé de fermer le vieux port, et les bateaux iront dans une autre ville.",
    "ru": "Городской совет решил закрыть старый причал, и работники переедут в новое здание.",
    "zh": "今天市议会决定关闭旧码头。员工将搬到新码头。",
    "ja": "市議会は古い港を閉鎖すると発表した。",
    "th": "สภาเมืองลงมติปิดท่าเรือเก่า",
}


@pytest.mark.parametrize("code", TEXTS)
def test_language_is_detected(code):
    assert detect_language(TEXTS[code]) is get_language(code)


@pytest.mark.parametrize("text", ["", "12 34", "Café prices", "ferry wheat steel", "\ud800\x00"])
def test_unclear_text_is_english(text):
    assert detect_language(text).code == "en"


def test_case_and_region_are_ignored():
    assert get_language("PT-br").code == "pt"


@pytest.mark.parametrize("code", ["xx", "", "english", None])
def test_unknown_code_is_rejected(code):
    with pytest.raises(InputError, match="Use one of: af, ar"):
        get_language(code)


def test_english_keeps_its_stop_words():
    assert get_language("en").stop_words == STOP_WORDS


def test_every_language_has_a_working_stemmer():
    codes = {*load_language_data("languages.toml"), *load_language_data("sentences.toml")}
    assert all(get_language(code).stem_word("terminal") for code in codes)


@pytest.mark.parametrize(
    ("code", "text", "expected"),
    [
        ("en", "The WHO says it closed piers.", ["WHO", "close", "pier"]),
        ("es", "La política de los puertos", ["polit", "puert"]),
        ("zh", "议会的决定", ["议会", "决定"]),
    ],
)
def test_content_stems(code, text, expected):
    assert get_language(code).get_content_stems(text) == expected


@pytest.mark.parametrize(
    ("code", "text", "expected"),
    [
        ("ja", "NASAの新しいフェリー。", ["nasa", "の", "新しい", "フェリー"]),
        ("th", "พนักงานทำงาน", ["พนักงาน", "ทำงาน"]),
        ("hi", "परिषद ने।", ["परिषद", "ने"]),
        ("tr", "İzmir IRMAK", ["izmir", "ırmak"]),
    ],
)
def test_words_are_whole_and_lowercase(code, text, expected):
    assert get_language(code).segment_words(text) == expected


@given(st.text())
def test_content_stems_are_never_empty_strings(text):
    assert all(detect_language(text).get_content_stems(text))
