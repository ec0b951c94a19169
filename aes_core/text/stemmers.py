"""The stemmers that a model may use. A model keeps the one that it was trained with."""

from aes_core.text.languages import Language
from aes_core.text.stems import get_stem_id, hash_stem
from aes_core.text.tokens import cache_by_word

_ENGLISH = Language("en")


@cache_by_word
def get_snowball_stem_id(token: str) -> int:
    """As `get_stem_id` of `token`, with Snowball's English stemmer, which needs no nltk."""
    return hash_stem(_ENGLISH.stem_word(token) if len(token) > 3 else token)


STEM_FUNCTIONS = {"porter": get_stem_id, "snowball": get_snowball_stem_id}
"""The function from a token to its stem id, by the value of the recipe key `stemmer`."""
