"""One summary of many documents."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain
from operator import attrgetter

from aes_core.inference.length import LengthConverter, LengthFunction
from aes_core.inference.scoring import ScoredDocument
from aes_core.inference.summary import Summary
from aes_core.interfaces.extraction import Cluster, Combiner, Reading, SourcedSentence
from aes_core.model.network import Model
from aes_core.text.query import Query
from aes_core.text.selection import Budget
from aes_core.text.sentences import Sentence
from aes_core.text.table import Example

DEFAULT_MULTI_DOCUMENT_BUDGET = Budget(words=250)

SentenceSequence = Sequence[SourcedSentence]


def summarize_cluster(
    documents: Sequence[Example],
    score: Callable[[Sequence[Example]], list[ScoredDocument]],
    combiner: Combiner,
    budget: Budget,
    query: str | None,
    *,
    model: Model,
    language: str | None = None,
    length_function: LengthFunction | None = None,
) -> Summary[SourcedSentence]:
    """Return one summary of `documents`.

    Args:
        documents: Any may be empty.
        score: Runs the network, and returns the signals that `combiner` needs.
        combiner: Selects the sentences.
        budget: The summary's length.
        query: What the summary should be about, if anything.
        model: Provides the query scorer and the stemmer.
        language: The code of the documents' language, or None to detect it.
        length_function: Sets the unit of `budget.words`.
    """
    sequences = [
        [_add_source(sentence, index, 0.0) for sentence in document.sentences]
        for index, document in enumerate(documents)
        if document.sentences
    ]
    if not sequences:
        return Summary([], [])
    all_sentences = list(chain.from_iterable(sequences))
    converter = LengthConverter(length_function, budget, all_sentences) if length_function else None
    # A combiner may score a sentence several times. The summary reports the first score.
    first_pass: list[ScoredDocument] = []
    first_scored: dict[tuple[int, int], SourcedSentence] = {}

    def read_sequences(requested: Sequence[SentenceSequence]) -> list[Reading]:
        sources = [documents[sequence[0].document if sequence else 0] for sequence in requested]
        scored_documents = score(
            [
                Example(source.text, sequence, fields=source.fields)
                for source, sequence in zip(sources, requested, strict=True)
            ]
        )
        if not first_pass:
            first_pass.extend(scored_documents)
        readings = list(map(_build_reading, requested, scored_documents))
        for sentence in chain.from_iterable(reading.sentences for reading in readings):
            first_scored.setdefault((sentence.document, sentence.index), sentence)
        if converter:
            return [
                Reading(list(map(converter.convert_sentence, reading.sentences)), reading.signals)
                for reading in readings
            ]
        return readings

    cluster_query = Query(query, all_sentences, model.query_scorer, language)
    cluster = Cluster(sequences, cluster_query, read_sequences, model.stem_token)
    if converter:
        budget = converter.budget
        fitting = (list(filter(converter.is_candidate, sequence)) for sequence in sequences)
        converted = [list(map(converter.convert_sentence, part)) for part in fitting if part]
        cluster = replace(cluster, documents=converted, words_per_unit=converter.words_per_unit)
    selected = _sort_for_reading(combiner.combine(cluster, budget))
    if converter:
        selected = converter.restore_summary(selected, SourcedSentence)
    ranking = sorted(first_scored.values(), key=attrgetter("score"), reverse=True)
    ranking += [
        sentence
        for sentence in all_sentences
        if (sentence.document, sentence.index) not in first_scored
    ]
    return Summary(selected, ranking, first_pass, language)


def _build_reading(sequence: SentenceSequence, scored: ScoredDocument) -> Reading:
    sentences = [
        _add_source(sentence, sentence.document, score)
        for sentence, score in zip(sequence, scored.scores.tolist(), strict=True)
    ]
    signals = scored.get_signal_rows(range(len(sequence)))
    return Reading(sentences, {name: list(rows.values()) for name, rows in signals.items()})


def _add_source(sentence: Sentence, document: int, score: float) -> SourcedSentence:
    return SourcedSentence(
        sentence.index,
        sentence.text,
        sentence.start,
        sentence.end,
        score,
        document,
        speaker=sentence.speaker,
    )


def _sort_for_reading(sentences: SentenceSequence) -> list[SourcedSentence]:
    """Group `sentences` by document, and put first the documents whose lead is selected."""
    by_document = defaultdict(list)
    for sentence in sorted(sentences, key=attrgetter("index")):
        by_document[sentence.document].append(sentence)
    groups = sorted(by_document.values(), key=lambda group: (group[0].index, -group[0].score))
    return list(chain.from_iterable(groups))
