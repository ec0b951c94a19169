from pydantic import Field
from torch import nn
from torch.nn import functional

from aes_core.plugin import Branch, Encoding, Ragged, SentenceEncoder, Settings


class GatedEncoder(SentenceEncoder):
    """A convolution whose channels gate each other, averaged over the sentence."""

    name = "gated"
    provides = ("states",)

    class Config(Settings):
        dim: int = Field(128, ge=1, description="Dimension of a sentence vector.")
        kernel: int = Field(5, ge=1, description="Kernel size, in words.")

    def __init__(self, config: Config, input_dim: int) -> None:
        super().__init__(config, input_dim)
        self.output_dim = config.dim
        self.convolution = nn.Conv1d(input_dim, 2 * config.dim, config.kernel)

    def forward(self, sequences: Ragged, branch: Branch) -> Encoding:
        convolved = sequences.convolved(self.convolution.weight, self.convolution.bias)
        states = convolved.map(functional.glu)
        return Encoding(states.mean(), {"states": states.values})
