"""Embedding tables that are initialized randomly, by skip-gram, or from a file."""

import os
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from pydantic import Field, ValidationInfo, field_validator
from torch import Tensor, nn

from aes_core.components.gensim_install import require_gensim
from aes_core.plugin import (
    Embedder,
    InputError,
    Lexicon,
    Location,
    PreparedArray,
    Settings,
    TextBatch,
    TrainingText,
    cached,
    get_model_directory,
    log,
)

# gensim is deterministic only with one worker, which is fast enough below this many tokens.
_MAX_SINGLE_WORKER_TOKENS = 2_000_000
_MAX_LINE_BYTES = 1 << 20


class TableConfig(Settings):
    vocabulary: int = Field(200_000, ge=1, description="Maximum vocabulary size.")
    dropout: float = Field(
        0.0, ge=0, lt=1, description="Probability of replacing a training token by the unknown one."
    )
    text_dropout: float = Field(
        0.0,
        ge=0,
        lt=1,
        description="Probability of doing so for every word of a training text, which prepares "
        "the model for unknown languages.",
    )


class CorpusConfig(TableConfig):
    min_count: int = Field(3, ge=1, description="A token in fewer documents is treated as unknown.")

    def select_tokens(self, text: TrainingText) -> dict[str, int]:
        """Return the most frequent tokens of `text`, with their counts."""
        document_counts = text.count_documents()
        counts = (
            (token, count)
            for token, count in text.counts().items()
            if document_counts[token] >= self.min_count
        )
        if not (selected := dict(islice(counts, self.vocabulary))):
            raise InputError(
                f"No word occurs in {self.min_count} training documents. "
                "Train on more text, or lower embedder.min_count."
            )
        return selected


class TableEmbedder(Embedder):
    """A table with one vector of dimension `dim` per token id."""

    def __init__(self, config: TableConfig, input_dim: int, dim: int, frozen: bool) -> None:
        super().__init__(config, input_dim)
        self.output_dim = dim
        self.table = nn.Parameter(torch.zeros(input_dim, dim), requires_grad=not frozen)

    def prepare_batch(self, batch: TextBatch) -> dict[str, PreparedArray]:
        if not self.config.text_dropout:
            return {}
        return {"is_word": PreparedArray(batch.stems != 0, "token")}

    def forward(self, batch: TextBatch) -> Tensor:
        ids = batch.tokens.values
        if self.training and self.config.text_dropout:
            is_dropped = (
                torch.rand(len(batch.sentences), device=ids.device) < self.config.text_dropout
            )
            is_dropped = is_dropped[batch.sentences.owners][batch.tokens.layout.owners]
            ids = ids * ~(is_dropped & batch.get_arrays(self)["is_word"])
        if self.training and self.config.dropout:
            ids = ids * (torch.rand(len(ids), device=ids.device) >= self.config.dropout)
        return self.table.index_select(0, ids)


def _build_lexicon(tokens: list[str], vectors: Tensor) -> Lexicon:
    """Initialize `tokens` with `vectors` [tokens, dim], and the unknown token with their mean."""
    return Lexicon(tokens, {"table": torch.cat([vectors.mean(0, keepdim=True), vectors])})


class ScratchEmbedder(TableEmbedder):
    """Randomly initialized word vectors, trained with the rest of the model."""

    name = "scratch"

    class Config(CorpusConfig):
        dim: int = Field(128, ge=1, description="Dimension of a word vector.")
        deviation: float = Field(0.03, gt=0, description="Initial standard deviation.")

    def __init__(self, config: Config, input_dim: int) -> None:
        super().__init__(config, input_dim, config.dim, frozen=False)

    @classmethod
    def learn(cls, config: Config, text: TrainingText) -> Lexicon:
        tokens = list(config.select_tokens(text))
        return _build_lexicon(tokens, config.deviation * torch.randn(len(tokens), config.dim))


class SkipGramEmbedder(TableEmbedder):
    """Skip-gram vectors, trained by gensim on the training documents and then cached."""

    name = "skipgram"

    class Config(CorpusConfig):
        dim: int = Field(300, ge=1, description="Dimension of a word vector.")
        context: int = Field(5, ge=1, description="Context window, in tokens to each side.")
        epochs: int = Field(5, ge=1, description="Epochs of skip-gram training.")
        frozen: bool = Field(True, description="Freeze the vectors while the model trains.")

    def __init__(self, config: Config, input_dim: int) -> None:
        super().__init__(config, input_dim, config.dim, config.frozen)

    @classmethod
    def check_requirements(cls) -> None:
        require_gensim(cls.name)

    @classmethod
    def learn(cls, config: Config, text: TrainingText) -> Lexicon:
        counts = config.select_tokens(text)

        def write_vectors(directory: Path) -> None:
            cls.check_requirements()
            vectors = _train_skipgram(config, text, counts, directory / "documents.txt")
            np.save(directory / "vectors.npy", vectors)

        key = [
            text.key,
            list(counts),
            config.model_dump(exclude={"frozen", "dropout", "text_dropout"}),
        ]
        vectors = np.load(cached("skipgram", key, write_vectors) / "vectors.npy")
        return _build_lexicon(list(counts), torch.from_numpy(vectors))


def _train_skipgram(
    config: SkipGramEmbedder.Config, text: TrainingText, counts: dict[str, int], corpus_path: Path
) -> np.ndarray:
    from gensim.models import Word2Vec

    token_count = sum(counts.values())
    log.info(f"Training skip-gram vectors on {token_count:,} tokens, and caching them.")
    # gensim scales across cores only when it reads a file itself.
    with corpus_path.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(" ".join(tokens) + "\n" for tokens in text.documents())
    workers = 1 if token_count < _MAX_SINGLE_WORKER_TOKENS else os.cpu_count()
    model = Word2Vec(
        vector_size=config.dim, window=config.context, sg=1, min_count=1, workers=workers
    )
    model.build_vocab_from_freq(counts)
    total_words = sum(text.counts().values())
    model.train(corpus_file=str(corpus_path), total_words=total_words, epochs=config.epochs)
    corpus_path.unlink()
    return np.asarray(model.wv[list(counts)])


class Word2VecEmbedder(TableEmbedder):
    """Word vectors from a file in word2vec's or GloVe's format."""

    name = "word2vec"

    class Config(TableConfig):
        path: Location = Field(description="The file; binary if its name has .bin, else text.")
        dim: int = Field(0, ge=0, description="Dimension of a word vector; 0 reads it from `path`.")
        frozen: bool = Field(True, description="Freeze the vectors while the model trains.")

        @field_validator("dim")
        @classmethod
        def _resolve_dim(cls, dim: int, info: ValidationInfo) -> int:
            # The resolved recipe holds the dimension, so a saved model loads without the file.
            if dim or "path" not in info.data:
                return dim
            if get_model_directory(info):
                raise ValueError("is required in a saved model")
            return _read_vector_header(info.data["path"])[0]

    def __init__(self, config: Config, input_dim: int) -> None:
        super().__init__(config, input_dim, config.dim, config.frozen)

    @classmethod
    def check_requirements(cls) -> None:
        require_gensim(cls.name)

    @classmethod
    def learn(cls, config: Config, text: TrainingText) -> Lexicon:
        cls.check_requirements()
        from gensim.models import KeyedVectors

        dim, has_header = _read_vector_header(config.path)
        if dim != config.dim:
            raise InputError(f"embedder.dim is {config.dim}, but {config.path} has {dim}.")
        is_binary = ".bin" in Path(config.path).suffixes
        try:
            file = KeyedVectors.load_word2vec_format(
                config.path, binary=is_binary, no_header=not has_header
            )
        except (ValueError, EOFError) as error:
            raise InputError(
                f"{config.path} is not a valid {'binary' if is_binary else 'text'} word2vec file "
                f"({error}). A file is read as binary if its name has .bin."
            ) from None
        # Tokens are lowercase, and a file lists a word's most frequent spelling first.
        row_by_token: dict[str, int] = {}
        for word, row in file.key_to_index.items():
            row_by_token.setdefault(word.lower(), row)
        if not (corpus_tokens := [token for token in text.counts() if token in row_by_token]):
            raise InputError(f"{config.path} has no word of the training documents.")
        tokens = list(dict.fromkeys([*corpus_tokens, *row_by_token]))[: config.vocabulary]
        rows = [row_by_token[token] for token in tokens]
        return _build_lexicon(tokens, torch.from_numpy(file.vectors[rows]))


def _read_vector_header(path: str) -> tuple[int, bool]:
    """Return the vectors' dimension, and whether the file has a header line. GloVe's have none."""
    import fsspec

    try:
        with fsspec.open(path, compression="infer") as file:
            first, *values = file.readline(_MAX_LINE_BYTES).split()
        if first.isdigit() and len(values) == 1:
            return int(values[0]), True
        if dim := len(list(map(float, values))):
            return dim, False
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except ValueError:
        pass
    raise InputError(
        f"{path} is not in word2vec's or GloVe's format. Its first line must be the word count and "
        'the dimension, as in "400000 300", or a word and its vector.'
    )
