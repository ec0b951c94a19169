"""A Hugging Face Transformer as a sentence encoder."""

from pathlib import Path
from typing import Literal, Self

from pydantic import Field, SerializationInfo, field_serializer
from torch import Tensor, nn

from aes_core.plugin import (
    Branch,
    Encoding,
    Layout,
    PreparedArray,
    Ragged,
    SentenceEncoder,
    Settings,
    TextBatch,
    Words,
    is_saving_model,
)
from aes_pretrained.loading import DEFAULT_MODEL, get_max_length, load_transformer
from aes_pretrained.subwords import SubwordTokenizer


class PretrainedEncoder(SentenceEncoder):
    """A Hugging Face encoder, which reads the original text with its own tokenizer.

    A word's state combines the mean of its subword states with a convolution over the word vectors,
    so the recipe's embedder and features still contribute. A sentence is the mean of its words.
    """

    name = "pretrained"
    provides = ("states",)
    requires_files = True
    format_1_options = {"original_text": False, "max_length": 256}
    renamed_modules = {
        "from_pieces": "subword_projection",
        "from_words": "word_convolution",
        "mix": "output_layer",
    }

    class Config(Settings):
        model: str = Field(DEFAULT_MODEL, description="A Hub name, or a directory.")
        context: Literal["sentence", "document"] = Field(
            "sentence", description="document reads consecutive sentences together, in chunks."
        )
        max_length: int = Field(
            512,
            ge=8,
            description="Maximum subwords per chunk. It is limited to the model's, and rounded "
            "down to a power of two.",
        )
        original_text: bool = Field(
            True, description="false reads the lowercase tokens of aes instead, one at a time."
        )
        frozen: bool = Field(True, description="Freeze the pretrained weights.")
        rate_factor: float = Field(
            0.1, gt=0, description="Learning rate multiplier of the pretrained weights."
        )
        dim: int = Field(256, ge=1, description="Dimension of a word's state.")
        dropout: float = Field(0.0, ge=0, lt=1, description="Dropout on a word's state.")

        @field_serializer("model")
        def _strip_directory(self, model: str, info: SerializationInfo) -> str:
            return Path(model).name if is_saving_model(info) and Path(model).is_dir() else model

    config: Config

    def __init__(self, config: Config, input_dim: int, saved_directory: Path | None = None) -> None:
        super().__init__(config, input_dim)
        self.output_dim = config.dim
        self.transformer, tokenizer = load_transformer(config.model, saved_directory)
        self.transformer.requires_grad_(not config.frozen)
        self.subword_tokenizer = SubwordTokenizer(
            tokenizer,
            min(config.max_length, get_max_length(self.transformer, tokenizer)),
            joins_sentences=config.context == "document",
            reads_original_text=config.original_text,
        )
        self.subword_projection = nn.Linear(self.transformer.config.hidden_size, config.dim)
        self.word_convolution = nn.Conv1d(input_dim, config.dim, 3, bias=False)
        self.output_layer = nn.Sequential(
            nn.ReLU(), nn.Dropout(config.dropout), nn.Linear(config.dim, config.dim)
        )

    def prepare_batch(self, batch: TextBatch) -> dict[str, PreparedArray]:
        subwords = self.subword_tokenizer.encode_batch(batch)
        return {
            "ids": PreparedArray(subwords.ids, "subword"),
            "row_lengths": PreparedArray(subwords.row_lengths, "row"),
            "subword_indices": PreparedArray(subwords.subword_indices, "alignment", "subword"),
            "subword_counts": PreparedArray(subwords.subword_counts, "token"),
        }

    def forward(self, sequences: Words, branch: Branch) -> Encoding:
        arrays, device = sequences.batch.get_arrays(self), sequences.values.device
        # Length buckets need the lengths on the host, so this step is never a CUDA graph.
        rows = Ragged(arrays["ids"], Layout(arrays["row_lengths"].tolist(), device))
        token_layout = Layout(arrays["subword_counts"].cpu().numpy(), device)
        # Embedded once, since each length bucket would produce a gradient of the whole table.
        embedded = rows.map(self.transformer.get_input_embeddings())
        subword_states = embedded.in_groups(self._run_transformer).values
        subword_states = subword_states.index_select(0, arrays["subword_indices"])
        pooled = Ragged(subword_states, token_layout).mean()
        context = sequences.convolved(self.word_convolution.weight).values
        states = self.output_layer(self.subword_projection(pooled) + context)
        return Encoding(sequences.like(states).mean(), {"states": states})

    def _run_transformer(self, rows: Tensor, mask: Tensor) -> Tensor:
        states: Tensor = self.transformer(inputs_embeds=rows, attention_mask=mask).last_hidden_state
        return states

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        self.transformer.train(mode and not self.config.frozen)
        return self

    def rate_factors(self) -> dict[nn.Module, float]:
        return {self.transformer: self.config.rate_factor}

    def save_files(self, directory: Path) -> None:
        self.transformer.config.save_pretrained(directory)
        self.subword_tokenizer.tokenizer.save_pretrained(directory)

    @classmethod
    def from_files(cls, config: Config, input_dim: int, directory: Path) -> Self:
        return cls(config, input_dim, directory)
