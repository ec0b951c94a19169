"""The lexical query scorer."""

from collections.abc import Sequence

from aes_core.plugin import BM25Settings, Floats, QueryInput, QueryScorer, score_bm25


class BM25QueryScorer(QueryScorer):
    """BM25 on stems and their character n-grams, with credit for terms in neighbouring sentences.

    A sentence matches if it has one of the query's stems.
    """

    name = "bm25"

    class Config(BM25Settings):
        pass

    config: Config

    def score(self, query: QueryInput) -> Floats:
        return score_bm25(query, self.config)

    def find_matches(self, query: QueryInput, scores: Floats) -> Sequence[bool]:
        return query.stem_matches
