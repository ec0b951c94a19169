"""Compare query scorers on a corpus of queries with known answers.

Each JSON line has `text`, `query`, and either XQuAD's `answer_start` or QMSum's zero-based
`relevant_lines`. The result is the percentage of answers that are in the summary, or of selected
sentences that are in a relevant line.
"""

import argparse
from itertools import islice
from statistics import fmean

from aes_core import Summarizer, Summary, register
from aes_core.components.query_scorers import BM25QueryScorer
from aes_core.data.documents import read_documents
from aes_core.data.records import Document
from aes_core.plugin import ScoredSentence

PLAIN_BM25 = "{type: plain, k1: 1.2, b: 0.75, previous_credit: 0, next_credit: 0, ngram_weight: 0}"


@register
class PlainQueryScorer(BM25QueryScorer):
    """BM25 without the model's scores."""

    name = "plain"
    model_weight = 0.0


def score_summary(document: Document, summary: Summary[ScoredSentence]) -> float:
    """Return the result for one `document` and its `summary`, in [0, 1]."""
    if (offset := document.fields.get("answer_start")) is not None:
        return any(sentence.start <= offset < sentence.end for sentence in summary.sentences)
    line_indices = (document.text[: sentence.start].count("\n") for sentence in summary.sentences)
    return fmean(index in document.fields["relevant_lines"] for index in line_indices)


def compare_scorers() -> None:
    """Print one result per query scorer on the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus")
    parser.add_argument("scorers", nargs="*", default=[PLAIN_BM25, "bm25"])
    parser.add_argument("--model")
    parser.add_argument("--words", type=int, default=60)
    parser.add_argument("--step", type=int, default=2, help="Use rows 0, STEP, 2 * STEP, ...")
    arguments = parser.parse_args()
    documents = list(islice(read_documents(arguments.corpus), 0, None, arguments.step))
    for scorer in arguments.scorers:
        summarizer = Summarizer.load(arguments.model, [f"query_scorer={scorer}"], device="cpu")
        summaries = summarizer.summarize_many(documents, words=arguments.words)
        result = fmean(map(score_summary, documents, summaries))
        print(f"{result:.1%} of {len(documents)} rows: {scorer}")


if __name__ == "__main__":
    compare_scorers()
