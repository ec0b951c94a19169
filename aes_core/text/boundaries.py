"""Which punctuation ends a sentence.

One regular expression finds the candidates, and rules with word lists judge each of them.
"""

import re
from collections.abc import Iterator

from aes_core.text.abbreviations import WordLists
from aes_core.text.stems import STOP_WORDS

# Terminators that no abbreviation uses and that need no space after them.
_SCRIPT_TERMINATORS = "。｡．！？।॥؟۔።፧։။។៕"
_TERMINATORS = f".!?…‼⁇⁈⁉{_SCRIPT_TERMINATORS}"
_EMOJI = "\u2600-\u27bf\u2b50\ufe0f\u200d\U0001f000-\U0001faff"
_CANDIDATE = re.compile(
    rf"""
    (   # The terminator. A semicolon after a Greek letter is a question mark.
        [{_TERMINATORS};\u037e] (?<![^\u0386-\u03ce\u1f00-\u1fff];)
        [{_TERMINATORS}]*+ (?:[ \xa0]\.(?!\w))*+
    )
    (   # What follows it in the same sentence.
        (?=\s[A-Za-z]) |
        (?:["'”’»)\]}}」』）》*_] | [“‘«](?!\w))*+
        (?:
            (?:\[\d[\d,–\- ]{{0,30}}\] | \[[a-z]+\ needed\] | [⁰¹²³⁴-⁹])++       # citations
            | (?<=[a-z)]{{2}}\.) \d{{1,3}} (?:[,–-]\d{{1,3}})*+ (?=\s+[A-Z])      # unbracketed
            | \s ["')\]}}”’»]++ (?!\S)                                          # detached
            | (?:\ ?[{_EMOJI}]++ | \ [:;]-?[()DP](?!\S))++
        )?
    )
    (\s*+) (?=(.?))
    """,
    re.VERBOSE | re.DOTALL,
)
_OPENING_PUNCTUATION = "\"'“‘„«»([{¿¡*_`"
_LAST_WORD = re.compile(r"[^\s\"“„«(\[/—–]*$")
_NEXT_WORD = re.compile(rf"[{re.escape(_OPENING_PUNCTUATION)}\s]{{0,8}}(\w{{0,40}})(\.?)")
_LETTER = re.compile(r"[^\W\d_]")
_INITIALS = re.compile(
    r"(?:[^\W\d_]{1,2}\.-?)*[^\W\d_]|(?:[\u0900-\u097f]{1,3}\.)*[\u0900-\u097f]+"
)
_ITEM_MARKER = re.compile(r"(?:[•⁃*#-]+ ?)?(?:\d{1,2}(?:\.\d{1,2})*|[IVX]{1,5}|[ivx]{1,4}|[a-z])")
_INLINE_ITEM = re.compile(r"(?<!\S)((?:[•⁃] ?)?)(\d{1,2}|[a-z])(\.\)|[.)]) (?=[A-Z])")
# "TAUNTON, Mass. (AP) — ", where the state's abbreviation is also a word.
_DATELINE = re.compile(r"(?<=[A-Z]{2}, )[A-Z][a-z]{1,4}\. *(?:\([^()]{1,20}\) *)?[-–—]")
_UNSPACED_START = re.compile(r"[\"“]?([^\W\d_]+)(?:['’]\w+|[,.])?\s")
_UNSPACED_END = re.compile(r"[^\W\d_]{3,}|[\d,]*\d")
# The rest of a title, a parenthesis or a short quotation in Chinese or Japanese.
_BRACKET_REST = re.compile(r"[^「」『』《》（）\n]{0,80}+[」』》）]|[^“”。\n]{0,12}+(?<![！？])”")
_CONTINUATION = re.compile(r"[,;:，、；：的]|って|と(?!ころ|ても|にかく|はいえ|もあれ|くに)")

_CONTEXT_LENGTH = 40
_MAX_UNLISTED_ABBREVIATION_LENGTH = 5


def find_sentence_spans(
    text: str, start: int, end: int, word_lists: WordLists, label_end: int = 0
) -> list[tuple[int, int]]:
    """Return the (start, end) of each sentence of a block, without outer whitespace.

    Args:
        text: The whole text.
        start: The offset of the block's first character, which is not whitespace.
        end: The offset after its last character, which is not whitespace.
        word_lists: The abbreviations and other lists to apply.
        label_end: The offset after a speaker's label, or 0. No sentence ends before it.
    """
    if label_end or not _INLINE_ITEM.match(text, start, end):
        return _split_at_punctuation(text, start, end, word_lists, label_end)
    return [
        span
        for item_start, item_end in _iter_inline_items(text, start, end)
        for span in _split_at_punctuation(text, item_start, item_end, word_lists, 0)
    ]


def _iter_inline_items(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """Split a block such as "1) Drain it 2) Seal it" before each consecutive marker."""
    previous, *markers = _INLINE_ITEM.finditer(text, start, end)
    for marker in markers:
        value = previous[2]
        expected_value = str(int(value) + 1) if value.isdigit() else chr(ord(value) + 1)
        if marker.groups() == (previous[1], expected_value, previous[3]):
            yield start, start + len(text[start : marker.start()].rstrip())
            start, previous = marker.start(), marker
    yield start, end


def _split_at_punctuation(
    text: str, start: int, end: int, word_lists: WordLists, label_end: int
) -> list[tuple[int, int]]:
    spans: list[tuple[int, int]] = []
    abbreviations = word_lists.abbreviations
    # The search for a letter resumes here, which keeps text without letters linear in time.
    search_start = start
    for match in _CANDIDATE.finditer(text, label_end or start, end):
        terminator, closing, space, next_character = match.groups()
        if not next_character:
            break
        position = match.start()
        window_start = position - _CONTEXT_LENGTH
        window = text[window_start if window_start > start else start : position]
        word = window.rpartition(" ")[2]
        # Fast path: most sentences end in an ordinary word, before a capital letter.
        if (
            space
            and next_character.isupper()
            and len(terminator) == 1
            and len(word) > 3
            and word.isalpha()
            and word.lower() not in abbreviations
            and not closing.isdigit()
        ):
            spans.append((start, match.end(2)))
        elif _is_boundary(match, start, window, word_lists):
            if text[start].isalpha() or _LETTER.search(text, search_start, position):
                spans.append((start, match.end(2)))
            elif spans:
                # A stray quote or "[58]." joins the previous sentence.
                spans[-1] = (spans[-1][0], match.end(2))
            else:
                search_start = position
                continue
        else:
            continue
        start = search_start = match.end()
    if spans and not (text[start].isalpha() or _LETTER.search(text, start, end)):
        start = spans.pop()[0]
    spans.append((start, end))
    return spans


def _is_boundary(match: re.Match[str], start: int, window: str, word_lists: WordLists) -> bool:
    """Judge the candidate `match`, which follows `window` in the sentence that is at `start`."""
    terminator, closing, space, next_character = match.groups()
    text = match.string
    if terminator[-1] in _SCRIPT_TERMINATORS:
        return _is_script_boundary(match, window)
    if next_character in ",;:":
        return False
    if not space:
        return _is_unspaced_boundary(match, window, word_lists)
    if terminator == "." and (not window or window[-1].isspace()):
        # Pretokenized text separates only the period that ends a sentence.
        return True
    next_word, next_period = _match_next_word(match)
    # Lowercase is evidence only in a sentence that uses capitals. "mRNA" is not lowercase.
    is_continued = next_word.islower() and not text[start : start + _CONTEXT_LENGTH].islower()
    if terminator != ".":
        if terminator[-1] not in ".…":
            # “Is it safe?” he asked.
            return not is_continued
        if next_word == "I" or not next_word[:1].isupper() or window.endswith(("[", "(")):
            return False
        # An ellipsis after a space is usually a pause or an omission.
        is_detached = window.endswith(" ") and terminator.count(".") < 4
        return not is_detached or next_word.lower() in word_lists.starters
    word = _find_last_word(window)
    if _ITEM_MARKER.fullmatch(text, start, match.start()):
        return False
    key = word.lower()
    if closing.startswith(('"', "”", "“", "«", "[")):
        return not is_continued or (closing[0] == "[" and key not in word_lists.abbreviations)
    if key in word_lists.number_prefixes and (next_word[:1].isdigit() or closing.isdigit()):
        return False
    if key in word_lists.titles:
        is_unit = word in ("ms", "V") and window[: -len(word)].rstrip()[-1:].isdigit()
        return is_unit and next_word.istitle()
    is_starter = next_word.istitle() and next_word.lower() in word_lists.starters
    if key in word_lists.abbreviations or _is_initial(word):
        return is_starter and not next_period
    if key.isdigit() and len(key) <= 3 and not closing:
        previous_word = window[: -len(word)].rstrip().rpartition(" ")[2].lower()
        if next_word.lower() in word_lists.after_ordinals:
            return False
        if word_lists.has_ordinal_period or previous_word in word_lists.before_ordinals:
            return is_starter
    if is_continued:
        # An unlisted abbreviation is short, as in "Bacillus sp. were".
        is_long = len(word) > _MAX_UNLISTED_ABBREVIATION_LENGTH and word.isascii()
        return not closing and (is_long or key in STOP_WORDS)
    return not (next_character in "(-–—" and _DATELINE.match(text, match.start() - len(word)))


def _find_last_word(window: str) -> str:
    word = window.rpartition(" ")[2]
    if word.isalnum():
        return word
    match = _LAST_WORD.search(word)
    return match[0].lstrip(_OPENING_PUNCTUATION) if match else word


def _match_next_word(match: re.Match[str]) -> tuple[str, str]:
    """Return the word after the candidate `match`, and the period after that word if any."""
    next_match = _NEXT_WORD.match(match.string, match.end(), match.endpos)
    return (next_match[1], next_match[2]) if next_match else ("", "")


def _is_initial(word: str) -> bool:
    # A Devanagari initial is a syllable of up to three characters.
    is_short = len(word) <= 3 or "." in word
    return is_short and bool(_INITIALS.fullmatch(word.rpartition("-")[2]))


def _is_script_boundary(match: re.Match[str], window: str) -> bool:
    terminator, closing, _, next_character = match.groups()
    if terminator == "．" and window[-1:].isalnum():
        # A decimal point or an initial, in full-width characters.
        is_latin = window[-1].isupper() or window[-1].islower()
        if is_latin or (window[-1].isdigit() and next_character.isdigit()):
            return False
    if closing and (closing[-1] == "》" or _CONTINUATION.match(match.string, match.end())):
        return False
    return not _BRACKET_REST.match(match.string, match.end(), match.endpos)


def _is_unspaced_boundary(match: re.Match[str], window: str, word_lists: WordLists) -> bool:
    """Detect a missing space, as in "on Monday.Drivers were", outside URLs and identifiers."""
    terminator, _, _, next_character = match.groups()
    if terminator[-1] in "!?" and "\u3040" <= next_character <= "\u9fff":
        return _is_script_boundary(match, window)
    if len(terminator) > 1 or not next_character.isupper():
        return False
    next_match = _UNSPACED_START.match(match.string, match.end(), match.endpos)
    word = window.rpartition(" ")[2]
    if not (next_match and next_match[1].istitle() and _UNSPACED_END.fullmatch(word)):
        return False
    if word.lower() in word_lists.abbreviations or word.lower() in word_lists.number_prefixes:
        return False
    if len(next_match[1]) == 1 and next_match[1] not in "AI":
        return False
    # A first word is more likely an item number or a module.
    return word != window
