"""A batch's text as the subwords of a Hugging Face tokenizer, aligned with the batch's tokens."""

import re
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from aes_core.plugin import (
    InputError,
    Integers,
    Layout,
    Mask,
    TextBatch,
    cache_by_word,
    concatenate_ranges,
)

# Later subwords of a token are dropped, so that a batch's token count bounds its memory.
_MAX_SUBWORDS_PER_TOKEN = 16
_WHITESPACE = re.compile(r"[^\S ]")


@dataclass(frozen=True)
class SubwordBatch:
    """The Transformer's input.

    Attributes:
        ids: The subword ids of all rows, concatenated. Each row has the special tokens around it.
        row_lengths: [rows].
        subword_indices: The indices in `ids` of each token's subwords, concatenated. Tokens may
            share a subword, as "ca" and "n't" share "can".
        subword_counts: [words]: the number of subwords of each token, at least 1.
    """

    ids: Integers
    row_lengths: Integers
    subword_indices: Integers
    subword_counts: Integers


@dataclass(frozen=True)
class _Alignment:
    """Subword `ids` without special tokens. Token i has `counts[i]` of them from `starts[i]`."""

    ids: Integers
    sentence_lengths: Integers
    starts: Integers
    counts: Integers


def sanitize_text(text: str) -> str:
    """Return `text` with equal offsets, no lone surrogates and only spaces as whitespace."""
    return _WHITESPACE.sub(" ", text).encode(errors="replace").decode()


class SubwordTokenizer:
    """Converts batches to rows of subwords.

    Args:
        tokenizer: A Hugging Face tokenizer.
        max_length: The maximum subwords per row. A longer sentence is split into several rows.
        joins_sentences: Fill each row with consecutive sentences of one text.
        reads_original_text: If false, each lowercase token is encoded separately.

    Raises:
        InputError: `reads_original_text` is true, and `tokenizer` has no offset mappings.
    """

    def __init__(
        self, tokenizer: Any, max_length: int, joins_sentences: bool, reads_original_text: bool
    ) -> None:
        if reads_original_text and not getattr(tokenizer, "is_fast", False):
            raise InputError(
                f"sentence_encoder.model: {type(tokenizer).__name__} has no offset mappings. "
                "Set sentence_encoder.original_text=false."
            )
        self.tokenizer = tokenizer
        self._joins_sentences, self._reads_original_text = joins_sentences, reads_original_text
        example = tokenizer("a", return_special_tokens_mask=True)
        content_indices = np.flatnonzero(np.logical_not(example["special_tokens_mask"]))
        self._prefix_ids = example["input_ids"][: content_indices[0]]
        self._suffix_ids = example["input_ids"][content_indices[-1] + 1 :]
        self._unknown_id = tokenizer.unk_token_id or 0
        # A power of two, since rows are padded to rounded lengths.
        max_length = 1 << max_length.bit_length() - 1
        self._row_capacity = max_length - len(self._prefix_ids) - len(self._suffix_ids)
        self._encode_cached = cache_by_word(self._encode_token)

    def encode_batch(self, batch: TextBatch) -> SubwordBatch:
        """Return the subwords of `batch`."""
        alignment = (
            self._align_original_text(batch)
            if self._reads_original_text
            else self._align_tokens(batch)
        )
        subword_count = len(alignment.ids)
        starts_row = self._find_row_starts(Layout(alignment.sentence_lengths), batch.sentences)
        prefix_length, suffix_length = len(self._prefix_ids), len(self._suffix_ids)
        special_count = prefix_length + suffix_length
        indices = np.arange(subword_count) + special_count * (starts_row.cumsum() - 1)
        indices += prefix_length
        rows = Layout(np.diff(np.flatnonzero(starts_row), append=subword_count) + special_count)
        suffix_starts = rows.starts + rows.lengths - suffix_length
        ids = np.empty(rows.elements, np.int64)
        ids[indices] = alignment.ids
        ids[rows.starts[:, None] + np.arange(prefix_length)] = self._prefix_ids
        ids[suffix_starts[:, None] + np.arange(suffix_length)] = self._suffix_ids
        subword_indices = indices[concatenate_ranges(alignment.starts, alignment.counts)]
        return SubwordBatch(ids, rows.lengths, subword_indices, alignment.counts)

    def _find_row_starts(self, sentences: Layout, texts: Layout) -> Mask:
        """Return [subwords]: true at the first subword of each row."""
        starts_row: Mask = sentences.positions.numpy() % self._row_capacity == 0
        if self._joins_sentences:
            row_length = 0
            for start, length, position in zip(
                sentences.starts, sentences.lengths, texts.positions.tolist(), strict=True
            ):
                if position and row_length + length <= self._row_capacity:
                    starts_row[start] = False
                    row_length += length
                else:
                    row_length = (length - 1) % self._row_capacity + 1
        return starts_row

    def _align_original_text(self, batch: TextBatch) -> _Alignment:
        """Give each token the subwords that overlap it or, without any, a neighboring one."""
        ids, subword_spans, sentences, token_spans = self._tokenize_sentences(batch)
        subword_starts, subword_ends = np.maximum.accumulate(subword_spans).T
        first_indices = sentences.starts[batch.sentence_of_word]
        last_indices = first_indices + sentences.lengths[batch.sentence_of_word] - 1
        starts = np.searchsorted(subword_ends, token_spans[:, 0], side="right")
        starts = starts.clip(first_indices, last_indices)
        overlap_counts = (np.searchsorted(subword_starts, token_spans[:, 1]) - starts).clip(min=1)
        counts = overlap_counts.clip(max=_MAX_SUBWORDS_PER_TOKEN)

        is_kept = np.ones(len(ids), bool)
        is_kept[concatenate_ranges(starts + counts, overlap_counts - counts)] = False
        is_kept[concatenate_ranges(starts, counts)] = True
        sentence_lengths = np.add.reduceat(is_kept, sentences.starts, dtype=np.int64)
        return _Alignment(ids[is_kept], sentence_lengths, is_kept.cumsum()[starts] - 1, counts)

    def _tokenize_sentences(self, batch: TextBatch) -> tuple[Integers, Integers, Layout, Integers]:
        """Encode each original sentence, up to its last token in the model's window.

        Returns:
            The subword ids, their spans [subwords, 2], their layout by sentence, and the tokens'
            spans [words, 2]. Spans refer to the concatenation of all sentences.
        """
        text_ends = np.maximum.reduceat(batch.token_offsets[:, 1], batch.tokens.layout.starts)
        # A byte-level tokenizer marks a word's start by the preceding space.
        has_space = (batch.sentences.positions.numpy() > 0) & self._joins_sentences
        texts = [
            (" " if is_spaced else "") + sanitize_text(sentence.text[:end])
            for sentence, end, is_spaced in zip(
                batch.original_sentences, text_ends, has_space, strict=True
            )
        ]
        encoded = self.tokenizer(
            texts,
            add_special_tokens=False,
            split_special_tokens=True,  # "[SEP]" in a document is text.
            return_offsets_mapping=True,
            return_attention_mask=False,
            return_token_type_ids=False,
            verbose=False,
        )
        # Normalization may remove a whole sentence.
        id_lists = [ids or [self._unknown_id] for ids in encoded["input_ids"]]
        span_lists = [spans or [(0, 0)] for spans in encoded["offset_mapping"]]
        sentences = Layout(list(map(len, id_lists)))
        text_starts = Layout([len(text) + 1 for text in texts]).starts
        subword_spans = np.array(list(chain.from_iterable(span_lists)), np.int64)
        return (
            np.fromiter(chain.from_iterable(id_lists), np.int64),
            subword_spans + sentences.spread(text_starts)[:, None],
            sentences,
            batch.token_offsets + (text_starts + has_space)[batch.sentence_of_word, None],
        )

    def _align_tokens(self, batch: TextBatch) -> _Alignment:
        encoded = list(map(self._encode_cached, batch.spellings.tolist()))
        ids = np.frombuffer(b"".join(encoded), np.int64)
        tokens = Layout(np.fromiter(map(len, encoded), np.int64) // ids.itemsize)
        sentence_lengths = np.add.reduceat(tokens.lengths, batch.tokens.layout.starts)
        return _Alignment(ids, sentence_lengths, tokens.starts, tokens.lengths)

    def _encode_token(self, token: str) -> bytes:
        text = token.encode(errors="replace").decode()
        if token[0].isalnum():  # A byte-level tokenizer marks a word's start by a space.
            text = f" {text}"
        ids = self.tokenizer.encode(text, add_special_tokens=False, verbose=False)
        return np.array(ids[:_MAX_SUBWORDS_PER_TOKEN] or [self._unknown_id], np.int64).tobytes()
