"""SHA-NN and SHTE as a straightforward PyTorch implementation, the training baseline.

The same equations, window and batch as the recipes. A batch is padded to its longest document and
sentence, the arithmetic is float32, and each pair is encoded by itself.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from aes_core.interfaces.batch import TextBatch
from aes_shte.encoder import get_position_table


class LstmEncoder(nn.Module):
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(dim, 256, batch_first=True, bidirectional=True)
        self.attention = nn.ModuleList([nn.Linear(512, 1), nn.Linear(512, 1)])

    def forward(self, inputs: Tensor, mask: Tensor, branch: int) -> Tensor:
        # Not packed: that is slower on a CPU, and would weaken the baseline.
        states = self.lstm(functional.dropout(inputs, 0.3))[0]
        logits = self.attention[branch](states).tanh().masked_fill(~mask[..., None], -1e9)
        return (logits.softmax(1) * states).sum(1)


class TransformerLayer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.input_projection = nn.Linear(128, 3 * 6 * 64, bias=False)
        self.output_projection = nn.Linear(6 * 64, 128, bias=False)
        self.feed_forward = nn.Sequential(nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 128))
        self.norms = nn.ModuleList([nn.LayerNorm(128), nn.LayerNorm(128)])

    def forward(self, inputs: Tensor, mask: Tensor) -> Tensor:
        projections = self.input_projection(inputs).unflatten(2, (3, 6, 64)).permute(2, 0, 3, 1, 4)
        heads = functional.scaled_dot_product_attention(*projections, mask[:, None, None])
        states = self.norms[0](inputs + self.output_projection(heads.transpose(1, 2).flatten(2)))
        return self.norms[1](states + self.feed_forward(states))


class TransformerEncoder(nn.Module):
    def __init__(self, has_positions: bool) -> None:
        super().__init__()
        self.layers, self.has_positions = (
            nn.ModuleList([TransformerLayer(), TransformerLayer()]),
            has_positions,
        )

    def forward(self, states: Tensor, mask: Tensor, branch: int) -> Tensor:
        if self.has_positions:
            states = states + get_position_table(mask.shape[1], 128, mask.device)
        for layer in self.layers:
            states = layer(states, mask)
        return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


class GatedEncoder(nn.Module):
    """The encoder of examples/aes-gated."""

    def __init__(self) -> None:
        super().__init__()
        self.convolution = nn.Conv1d(128, 256, 5, padding="same")

    def forward(self, inputs: Tensor, mask: Tensor, branch: int) -> Tensor:
        states = functional.glu(self.convolution((inputs * mask[..., None]).mT), dim=1).mT
        return (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)


class BaselineModel(nn.Module):
    def __init__(self, architecture: str, vocabulary_size: int) -> None:
        super().__init__()
        if architecture == "shanet":
            self.embedding = nn.Embedding(vocabulary_size + 1, 300).requires_grad_(False)
            self.sentence_encoder, self.document_encoder, dim = (
                LstmEncoder(300),
                LstmEncoder(512),
                512,
            )
        else:
            self.embedding = nn.Embedding(vocabulary_size + 1, 128)
            self.sentence_encoder = (
                TransformerEncoder(False) if architecture == "shte" else GatedEncoder()
            )
            self.document_encoder, dim = TransformerEncoder(True), 128
        self.classifier = nn.Linear(3 * dim, 2)

    def forward(self, documents: Tensor, summaries: Tensor) -> Tensor:
        """Return the loss of each document with its own summary and with its neighbor's."""
        document_vectors = self._encode_texts(documents.repeat(2, 1, 1), 0)
        summary_vectors = self._encode_texts(torch.cat([summaries, summaries.roll(1, 0)]), 1)
        is_positive = torch.arange(len(document_vectors), device=documents.device) < len(documents)
        difference = (document_vectors - summary_vectors).abs()
        logits = self.classifier(torch.cat([document_vectors, summary_vectors, difference], 1))
        return functional.cross_entropy(logits, is_positive.long())

    def _encode_texts(self, ids: Tensor, branch: int) -> Tensor:
        rows = ids.flatten(0, 1)
        mask = rows > 0
        mask[:, 0] = True  # A sentence of padding alone still needs something to attend to.
        vectors = self.sentence_encoder(self.embedding(rows), mask, branch)
        return self.document_encoder(vectors.unflatten(0, ids.shape[:2]), ids[..., 0] > 0, branch)


def pad_token_ids(batch: TextBatch) -> Tensor:
    """Return the ids of `batch` plus 1, as [texts, sentences, words] with 0 for padding."""
    words, sentences = batch.tokens.layout, batch.sentences
    ids = np.zeros((len(sentences), sentences.longest, words.longest), np.int64)
    rows = sentences.positions.numpy()[batch.sentence_of_word]
    ids[batch.text_of_word, rows, words.positions.numpy()] = batch.tokens.values.numpy() + 1
    return torch.from_numpy(ids)
