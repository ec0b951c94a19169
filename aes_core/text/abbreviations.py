"""The sentence splitter's word lists, which `language_data/sentences.toml` describes."""

from dataclasses import dataclass
from functools import lru_cache

from aes_core.text.languages import get_language, load_language_data


@dataclass(frozen=True, slots=True)
class WordLists:
    """The lists for one language, or for all. `abbreviations` includes `titles`."""

    titles: frozenset[str]
    abbreviations: frozenset[str]
    number_prefixes: frozenset[str]
    starters: frozenset[str]
    before_ordinals: frozenset[str]
    after_ordinals: frozenset[str]
    labels: frozenset[str]
    has_ordinal_period: bool


@lru_cache(64)
def load_word_lists(language: str | None, extra_titles: tuple[str, ...]) -> WordLists:
    """Return the lists of English and the code `language`, or for None those of all languages.

    Args:
        language: A language code.
        extra_titles: More abbreviations that never end a sentence.

    Raises:
        InputError: `language` is unknown.
    """
    data = load_language_data("sentences.toml")
    language_table = {} if language is None else data.get(get_language(language).code, {})
    tables = list(data.values()) if language is None else [data["en"], language_table]

    def merge_lists(key: str) -> frozenset[str]:
        return frozenset(word for table in tables for word in table.get(key, "").split())

    # "op. cit." has two periods to protect.
    extra_words = {word.rstrip(".") for title in extra_titles for word in title.lower().split()}
    titles = merge_lists("titles") | extra_words
    ambiguous_words = language_table.get("ambiguous", "").split()
    return WordLists(
        titles=titles,
        abbreviations=titles.union(merge_lists("abbreviations"), ambiguous_words),
        number_prefixes=merge_lists("number_prefixes"),
        starters=merge_lists("starters"),
        before_ordinals=merge_lists("before_ordinals"),
        after_ordinals=merge_lists("after_ordinals"),
        labels=merge_lists("labels"),
        has_ordinal_period=language_table.get("has_ordinal_period", False),
    )
