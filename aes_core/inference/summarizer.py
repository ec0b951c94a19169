"""`Summarizer`: the public interface of a trained model."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import repeat, zip_longest
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from aes_core.console import log
from aes_core.data.records import Document
from aes_core.errors import InputError
from aes_core.inference.length import LengthConverter, LengthFunction, validate_length_function
from aes_core.inference.multi_document import DEFAULT_MULTI_DOCUMENT_BUDGET, summarize_cluster
from aes_core.inference.scoring import ScoredDocument, compute_match_probability, score_documents
from aes_core.inference.summary import PackedSummary, Summary
from aes_core.interfaces.extraction import Candidates, ScoredSentence, SourcedSentence
from aes_core.model.device import select_device
from aes_core.model.directory import load_model
from aes_core.model.network import Model
from aes_core.model.overrides import Overrides, merge_configs, nest_overrides, parse_overrides
from aes_core.text.languages import get_language
from aes_core.text.query import Query
from aes_core.text.selection import Budget
from aes_core.text.sentences import (
    MAX_TEXT_LENGTH,
    Text,
    count_characters,
    split_sentences,
    validate_abbreviations,
    validate_text,
)
from aes_core.text.table import Example

Queries = str | Iterable[str | None] | None
"""One query for all texts, or one per text."""

# `summarize_many` reads this many characters ahead, to fill its batches.
_GROUP_CHARACTERS = 200_000
# A shorter text counts as this long, which bounds the number of texts in a group.
_MIN_TEXT_CHARACTERS = 200
# Fewer tokens do not show whether the model knows a text's language.
_MIN_VOCABULARY_SAMPLE_SIZE = 30


class Summarizer:
    """Selects the sentences that summarize a text. Create it with `load`.

    A text is a string, a list of its sentences, or a `Document`.

    Args:
        model: The trained network.
        language: The ISO 639-1 code of all texts, for sentence splitting, queries, keywords and
            near-duplicates. None splits by rules for all languages, and detects it for the rest.
        abbreviations: More abbreviations, such as "Tbsp.", after which no sentence ends.
        keeps_attention: Whether summaries carry the attention maps that the HTML page draws.
        precomputes_keywords: Whether worker processes compute each summary's `keywords`, which
            otherwise the calling process does on first access.

    Raises:
        InputError: `language` is unknown, or `abbreviations` is not a list of strings.
    """

    def __init__(
        self,
        model: Model,
        *,
        language: str | None = None,
        abbreviations: Iterable[str] = (),
        keeps_attention: bool = False,
        precomputes_keywords: bool = False,
    ) -> None:
        self.model = model.eval()
        self.language = None if language is None else get_language(language).code
        self.abbreviations = validate_abbreviations(abbreviations)
        self.keeps_attention = keeps_attention
        self.precomputes_keywords = precomputes_keywords
        self._has_warned_about_vocabulary = False

    @classmethod
    def load(
        cls,
        model: str | Path | None = None,
        overrides: Overrides = (),
        *,
        device: str = "auto",
        language: str | None = None,
        abbreviations: Iterable[str] = (),
        keeps_attention: bool = False,
        precomputes_keywords: bool = False,
    ) -> "Summarizer":
        """Load a saved model.

        Args:
            model: A model directory, a run directory, an installed model's name or an MLflow URI.
                None loads the default model.
            overrides: Changes that need no training, such as "selector=mmr".
            device: "cpu", "cuda", "cuda:N", "mps", or "auto" for the first usable one.
            language: As for the class.
            abbreviations: As for the class.
            keeps_attention: As for the class.
            precomputes_keywords: As for the class.

        Raises:
            InputError: The model cannot be loaded, or another argument is invalid.
        """
        return cls(
            load_model(model, overrides).to(select_device(device)),
            language=language,
            abbreviations=abbreviations,
            keeps_attention=keeps_attention,
            precomputes_keywords=precomputes_keywords,
        )

    def summarize(
        self,
        text: Text | Document,
        sentences: int | None = None,
        words: int | None = None,
        ratio: float | None = None,
        query: str | None = None,
        *,
        length_function: LengthFunction | None = None,
    ) -> Summary[ScoredSentence]:
        """Summarize one text. Give at most one length; with none, the model's recipe decides.

        Args:
            text: The text.
            sentences: Select exactly this many sentences.
            words: Select at most this many words.
            ratio: Select this fraction of the sentences.
            query: What the summary should be about. It replaces a `Document`'s own query.
            length_function: Returns a text's length, such as its token count. `words` is then
                the maximum length of the summary's text in that unit.

        Raises:
            InputError: An argument is invalid, or the text is over the size limit.
        """
        summaries = self.summarize_many(
            [text], sentences, words, ratio, [query], length_function=length_function
        )
        return next(summaries)

    def summarize_many(
        self,
        texts: Iterable[Text | Document],
        sentences: int | None = None,
        words: int | None = None,
        ratio: float | None = None,
        query: Queries = None,
        *,
        length_function: LengthFunction | None = None,
        jobs: int = 1,
    ) -> Iterator[Summary[ScoredSentence]]:
        """Return one summary per text: lazily, computed in batches, and in order.

        Args:
            texts: Any iterable, which may be unbounded.
            sentences: As in `summarize`.
            words: As in `summarize`.
            ratio: As in `summarize`.
            query: One query for all texts, or an iterable with one per text.
            length_function: As in `summarize`.
            jobs: The number of worker processes, on the CPU. With 1, this process does the work.
        """
        _require_texts(texts, "summarize_many")
        budget = Budget.from_arguments(sentences, words, ratio) or self.model.architecture.budget
        validate_length_function(length_function, words)
        self._validate_jobs(jobs)
        groups = group_documents(_attach_queries(texts, query))
        if jobs == 1:
            summaries = (
                summary
                for group in groups
                for summary in self._summarize_group(budget, length_function, group)
            )
        else:
            from aes_core.inference.workers import map_in_workers

            pack_group = partial(self._pack_group, budget, length_function)
            summaries = (
                packed.restore_summary()
                for packed_group in map_in_workers(pack_group, groups, jobs)
                for packed in packed_group
            )
        return (self._warn_about_unknown_tokens(summary) for summary in summaries)

    def summarize_together(
        self,
        texts: Iterable[Text | Document],
        words: int | None = None,
        query: str | None = None,
        *,
        sentences: int | None = None,
        ratio: float | None = None,
        method: str | None = None,
        length_function: LengthFunction | None = None,
    ) -> Summary[SourcedSentence]:
        """Return one summary of all texts, of 250 words by default.

        Args:
            texts: The documents. Together they have the size limit of one document.
            words: As in `summarize`.
            query: As in `summarize`.
            sentences: As in `summarize`.
            ratio: As in `summarize`.
            method: A combiner as a recipe names it, in place of the model's own.
            length_function: As in `summarize`.
        """
        _require_texts(texts, "summarize_together")
        budget = Budget.from_arguments(sentences, words, ratio) or DEFAULT_MULTI_DOCUMENT_BUDGET
        validate_length_function(length_function, words)
        combiner, architecture = self.model.combiner, self.model.architecture
        if method:
            change = nest_overrides(parse_overrides([f"combiner={method}"]))
            architecture = architecture.parse(merge_configs(architecture.dump(), change), "method")
            combiner = architecture.resolve_combiner().build_component(combiner.input_dim)
        documents, character_count = [], 0
        for document in map(_convert_to_document, texts):
            documents.append(document)
            character_count += count_characters(document.text)
            if character_count > MAX_TEXT_LENGTH:
                raise InputError(
                    f"The documents are over the limit of {MAX_TEXT_LENGTH:,} characters for one "
                    "summary. Summarize them in groups."
                )
        score = partial(self._score_examples, signal_names=combiner.needs)
        return summarize_cluster(
            list(map(self._build_example, documents)),
            score,
            combiner,
            budget,
            query,
            model=self.model,
            language=self.language,
            length_function=length_function,
        )

    def match(self, text: Text | Document, candidate: Text | Document) -> float:
        """Return the probability that `candidate` summarizes `text` and not some other text."""
        examples = (self._build_example(_convert_to_document(part)) for part in (text, candidate))
        return compute_match_probability(self.model, *examples)

    def _validate_jobs(self, jobs: object) -> None:
        if not isinstance(jobs, int) or jobs < 1:
            raise InputError(f"jobs must be an integer of at least 1, not {jobs!r:.40}.")
        if jobs > 1 and self.model.device.type != "cpu":
            raise InputError(
                f"jobs={jobs} runs on the CPU, but the model is on {self.model.device}. "
                'Use the device "cpu", or one job.'
            )

    def _build_example(self, document: Document) -> Example:
        fields = document.fields
        if document.query is not None:
            fields = {**fields, "query": document.query}
        sentences = split_sentences(document.text, self.language, self.abbreviations)
        return Example(document.text, sentences, [], fields)

    def _summarize_group(
        self, budget: Budget, length_function: LengthFunction | None, documents: list[Document]
    ) -> Iterator[Summary[ScoredSentence]]:
        examples = list(map(self._build_example, documents))
        scored_documents = self._score_examples(examples, self.model.selector.needs)
        for document, scored in zip(documents, scored_documents, strict=True):
            yield self._select_sentences(scored, budget, document.query, length_function)

    def _pack_group(
        self, budget: Budget, length_function: LengthFunction | None, documents: list[Document]
    ) -> list[PackedSummary]:
        """Summarize `documents` in a worker process."""
        summaries = self._summarize_group(budget, length_function, documents)
        return [
            PackedSummary.from_summary(summary, self.precomputes_keywords) for summary in summaries
        ]

    def _score_examples(
        self, examples: Sequence[Example], signal_names: Sequence[str]
    ) -> list[ScoredDocument]:
        return score_documents(self.model, examples, signal_names, self.keeps_attention)

    def _select_sentences(
        self,
        scored: ScoredDocument,
        budget: Budget,
        query_text: str | None,
        length_function: LengthFunction | None,
    ) -> Summary[ScoredSentence]:
        if not scored.sentences:
            return Summary([], [])
        query, scores = None, scored.scores.tolist()
        if query_text is not None:
            query = Query(query_text, scored.sentences, self.model.query_scorer, self.language)
            scores = query.focus(scored.sentences, scores)
        ranking = [
            ScoredSentence(
                sentence.index,
                sentence.text,
                sentence.start,
                sentence.end,
                score,
                speaker=sentence.speaker,
            )
            for sentence, score in zip(scored.sentences, scores, strict=True)
        ]
        ranking.sort(key=attrgetter("score"), reverse=True)
        unique_sentences: dict[str, ScoredSentence] = {}
        # Without a length to meet, a sentence that does not match the query is no candidate.
        for sentence in filter(query.is_match, ranking) if query and budget.is_free else ranking:
            unique_sentences.setdefault(sentence.normalized_text, sentence)
        signals = scored.get_signal_rows([sentence.index for sentence in scored.sentences])
        candidates = Candidates(
            list(unique_sentences.values()), len(ranking), signals, query or None
        )
        if length_function:
            selected = self._select_by_length(candidates, budget, length_function)
        else:
            selected = sorted(
                self.model.selector.select(candidates, budget), key=attrgetter("index")
            )
        return Summary(selected, ranking, [scored], self.language)

    def _select_by_length(
        self, candidates: Candidates, budget: Budget, length_function: LengthFunction
    ) -> list[ScoredSentence]:
        converter = LengthConverter(length_function, budget, candidates.ranking)
        fitting = filter(converter.is_candidate, candidates.ranking)
        ranking = list(map(converter.convert_sentence, fitting))
        candidates = replace(candidates, ranking=ranking, words_per_unit=converter.words_per_unit)
        selected = self.model.selector.select(candidates, converter.budget)
        return converter.restore_summary(sorted(selected, key=attrgetter("index")), ScoredSentence)

    def _warn_about_unknown_tokens(
        self, summary: Summary[ScoredSentence]
    ) -> Summary[ScoredSentence]:
        """Log the warning once per summarizer, and return `summary`."""
        is_exempt = self._has_warned_about_vocabulary or not self.model.architecture.has_network
        if is_exempt or not summary.scored_documents:
            return summary
        ids = summary.scored_documents[0].token_ids
        if len(ids) >= _MIN_VOCABULARY_SAMPLE_SIZE and np.count_nonzero(ids) < len(ids) / 2:
            self._has_warned_about_vocabulary = True
            log.warning(
                "Most words of a text are outside the model's vocabulary, so it relies on their "
                "positions and repetition. For another language, train a model on pairs in it."
            )
        return summary


def group_documents(documents: Iterable[Document]) -> Iterator[list[Document]]:
    """Yield the consecutive `documents` that are scored together. Regrouping a group keeps it."""
    group, character_count = [], 0
    for document in documents:
        group.append(document)
        character_count += max(count_characters(document.text), _MIN_TEXT_CHARACTERS)
        if character_count >= _GROUP_CHARACTERS:
            yield group
            group, character_count = [], 0
    if group:
        yield group


def _convert_to_document(text: Text | Document, name: str = "The text") -> Document:
    document = text if isinstance(text, Document) else Document("", text)
    validate_text(document.text, name)
    return document


def _attach_queries(texts: Iterable[Text | Document], queries: Queries) -> Iterator[Document]:
    missing: Any = object()
    if isinstance(queries, str) or not isinstance(queries, Iterable):
        pairs: Iterable[tuple[Any, Any]] = zip(texts, repeat(queries))
    else:
        pairs = zip_longest(texts, queries, fillvalue=missing)
    for index, (text, query) in enumerate(pairs):
        if text is missing or query is missing:
            raise InputError("query must be one string, or have one entry per text.")
        document = _convert_to_document(text, f"The text at index {index}" if index else "The text")
        yield document if query is None else replace(document, query=query)


def _require_texts(texts: object, method_name: str) -> None:
    if isinstance(texts, str):
        raise InputError(f"{method_name} takes several texts. For one, call summarize.")
    # Iterating over these would yield their keys or columns.
    if isinstance(texts, Mapping) or hasattr(texts, "columns"):
        raise InputError(
            f"{method_name} takes texts, not a {type(texts).__name__}. Pass one column, as in "
            'table["text"], or mapping.values().'
        )
