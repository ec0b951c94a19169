"""Compare a model with Lead-3 on metrics other than word overlap. Requires sentence-transformers.

python benchmarks/readability.py CORPUS [--model M]

Similarity is the cosine of a summary's embedding and its reference's.
"""

from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np
from sentence_transformers import SentenceTransformer
from tabulate import tabulate

from aes_core import Summarizer, split_sentences
from aes_core.data.pairs import read_pairs
from aes_core.data.settings import FieldSettings
from aes_core.text.sentences import Sentence
from aes_salience.coherence import depends_on_previous_sentence


def _has_dependent_first_sentence(summary: Sequence[Sentence]) -> bool:
    return bool(summary) and summary[0].index > 0 and depends_on_previous_sentence(summary[0])


@click.command(help=__doc__)
@click.argument("corpus", type=click.Path(exists=True, path_type=Path))
@click.option("--model", help="By default, the bundled model.")
def main(corpus: Path, model: str | None) -> None:
    pairs = list(read_pairs(corpus, FieldSettings()))
    encoder = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")

    def embed_summaries(summaries: Sequence[Sequence[Sentence]]) -> np.ndarray:
        texts = [" ".join(sentence.text for sentence in summary) for summary in summaries]
        return np.asarray(encoder.encode(texts, normalize_embeddings=True))

    reference_embeddings = embed_summaries([split_sentences(pair.summary) for pair in pairs])
    predictions = Summarizer.load(model).summarize_many(pair.document for pair in pairs)
    systems = {
        "model": [summary.sentences for summary in predictions],
        "Lead-3": [split_sentences(pair.document)[:3] for pair in pairs],
    }
    rows = [
        [
            name,
            np.mean([sum(sentence.words for sentence in summary) for summary in summaries]),
            100 * np.mean(list(map(_has_dependent_first_sentence, summaries))),
            100 * (embed_summaries(summaries) * reference_embeddings).sum(1).mean(),
        ]
        for name, summaries in systems.items()
    ]
    click.echo(
        tabulate(rows, ["", "words", "dependent first sentences, %", "similarity"], floatfmt=".1f")
    )


if __name__ == "__main__":
    main()
