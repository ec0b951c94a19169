"""The input of a query scorer."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice

from aes_core.text.languages import Language, detect_language, get_language
from aes_core.text.sentences import Sentence

_DETECTION_SENTENCE_COUNT = 30


@dataclass(frozen=True)
class QueryInput:
    """A query with the sentences to score. Each property is computed on first use.

    Attributes:
        text: The query.
        documents: The sentences of each document, in order. A cluster has several documents.
        language_code: The code of their language, or None to detect it.
    """

    text: str
    documents: Sequence[Sequence[Sentence]]
    language_code: str | None = None

    @cached_property
    def sentences(self) -> Sequence[Sentence]:
        """The sentences of all documents. Scores have this order."""
        return list(chain.from_iterable(self.documents))

    @cached_property
    def language(self) -> Language:
        """The language of the documents."""
        return resolve_language(self.language_code, self.sentences)

    @cached_property
    def query_stems(self) -> Sequence[str]:
        """The stems of the query's content words."""
        return self.language.get_content_stems(self.text)

    @cached_property
    def sentence_stems(self) -> Sequence[Sequence[str]]:
        """The stems of the content words of each sentence."""
        return [self.language.get_content_stems(sentence.text) for sentence in self.sentences]

    @cached_property
    def stem_matches(self) -> Sequence[bool]:
        """Whether each sentence has one of `query_stems`."""
        query_stems = set(self.query_stems)
        return [not query_stems.isdisjoint(stems) for stems in self.sentence_stems]


def resolve_language(code: str | None, sentences: Sequence[Sentence]) -> Language:
    """Return the language with `code` or, if that is None, that of the first `sentences`."""
    if code is not None:
        return get_language(code)
    opening = islice(sentences, _DETECTION_SENTENCE_COUNT)
    return detect_language(" ".join(sentence.text for sentence in opening))
