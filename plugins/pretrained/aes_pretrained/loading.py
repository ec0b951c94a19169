"""Loading a Transformer and its tokenizer from the Hub, a directory or a saved model's files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from aes_core.plugin import InputError

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"


@contextmanager
def loading_context(key: str, source: str | Path) -> Iterator[None]:
    """Import transformers for a block that loads the model `source` of the recipe `key`.

    Raises:
        InputError: transformers is not installed, or the block cannot load the model.
    """
    try:
        import transformers
    except ImportError:
        raise InputError(
            f"{key}: a pretrained model needs transformers. Install aes with its extra: "
            'pip install ".[pretrained]"'
        ) from None
    transformers.logging.disable_progress_bar()
    try:
        yield
    except (OSError, ValueError) as error:
        raise InputError(f"{key}.model: cannot load {source}. {error!s:.400}") from None


def load_transformer(
    name: str, saved_directory: Path | None, key: str = "sentence_encoder"
) -> tuple[Any, Any]:
    """Return the encoder and the tokenizer of the model `name`.

    From a `saved_directory`, the weights are not loaded: the saved model supplies them. Error
    messages name the recipe `key`.

    Raises:
        InputError: transformers is not installed, or the model cannot be loaded.
    """
    source = saved_directory or name
    with loading_context(key, source):
        from transformers import AutoConfig, AutoModel, AutoTokenizer

        tokenizer = AutoTokenizer.from_pretrained(source, trust_remote_code=False)
        if saved_directory:
            config = AutoConfig.from_pretrained(source, trust_remote_code=False)
            model = AutoModel.from_config(config, dtype=torch.float32, trust_remote_code=False)
        else:
            model = AutoModel.from_pretrained(name, dtype=torch.float32, trust_remote_code=False)
    if model.config.is_encoder_decoder:
        model = model.get_encoder()
    if hasattr(model, "pooler"):
        model.pooler = None  # Its output is unused, so it would get no gradient.
    return model, tokenizer


def get_max_length(model: Any, tokenizer: Any) -> int:
    """Return the maximum input length of `model` and its `tokenizer`, with special tokens."""
    limits = [tokenizer.model_max_length]
    if position_count := getattr(model.config, "max_position_embeddings", None):
        # RoBERTa's positions start after its padding index.
        padding_index = getattr(getattr(model, "embeddings", None), "padding_idx", -1)
        limits.append(position_count - padding_index - 1)
    return int(min(limits))
