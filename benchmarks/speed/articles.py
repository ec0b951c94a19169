"""CNN/DailyMail's articles as running text."""

import re
from collections.abc import Iterator
from itertools import chain, cycle, islice
from pathlib import Path

from aes_core import split_sentences
from aes_core.data.pairs import Pair, read_pairs
from aes_core.data.settings import DataSettings
from aes_core.text.sentences import Text, join_text

SHORT_ARTICLE_WORDS = 450
# A tokenized copy of the corpus has these spaces, and raw text has not.
_TOKEN_SPACE = re.compile(r" (?=[.,;:!?)]|'s\b|n't\b)")


def restore_raw_text(text: Text) -> str:
    """Return `text`, which may be a list of tokenized sentences, as running text."""
    return _TOKEN_SPACE.sub("", join_text(text, " "))


def read_split(root: Path, split: str) -> Iterator[Pair]:
    return read_pairs(next(root.glob(f"{split}*")), DataSettings(train=split))


def iter_batches(job: str, root: Path) -> Iterator[list[str]]:
    """Yield new articles for each round, so that no cache contains a whole article."""
    texts = (restore_raw_text(pair.document) for pair in read_split(root, "test"))
    documents = cycle(
        text for text in texts if job != "short" or len(text.split()) < SHORT_ARTICLE_WORDS
    )
    while True:
        if job == "long":
            sentences = chain.from_iterable(map(split_sentences, documents))
            yield [" ".join(sentence.text for sentence in islice(sentences, 2000))]
        else:
            yield list(islice(documents, 300))
