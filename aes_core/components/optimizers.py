"""The optimizers of torch, as components."""

from typing import Annotated, Any

import torch
from pydantic import Field

from aes_core.plugin import Optimizer, Settings

_Decay = Annotated[float, Field(ge=0, lt=1)]


class AdamWOptimizer(Optimizer):
    """Adam with decoupled weight decay."""

    name = "adamw"

    class Config(Settings):
        beta1: _Decay = Field(0.9, description="Decay of the gradient's moving average.")
        beta2: _Decay = Field(0.999, description="Decay of the squared gradient's moving average.")
        epsilon: float = Field(1e-8, gt=0, description="Added to the denominator.")

    config: Config

    def create_optimizer(
        self, parameter_groups: list[dict[str, Any]], weight_decay: float
    ) -> torch.optim.Optimizer:
        return torch.optim.AdamW(
            parameter_groups,
            betas=(self.config.beta1, self.config.beta2),
            eps=self.config.epsilon,
            weight_decay=weight_decay,
            fused=True,
        )


class SGDOptimizer(Optimizer):
    """Stochastic gradient descent with momentum."""

    name = "sgd"

    class Config(Settings):
        momentum: _Decay = Field(0.9, description="Decay of the accumulated gradient.")

    config: Config

    def create_optimizer(
        self, parameter_groups: list[dict[str, Any]], weight_decay: float
    ) -> torch.optim.Optimizer:
        return torch.optim.SGD(
            parameter_groups, momentum=self.config.momentum, weight_decay=weight_decay
        )
