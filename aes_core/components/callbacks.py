"""The built-in callbacks."""

from collections.abc import Mapping

import torch
from pydantic import Field

from aes_core.plugin import Callback, Settings, TrainingContext


class GradientNormCallback(Callback):
    """Tracks the norm of the gradients before clipping, as train/gradient_norm."""

    name = "gradient_norm"

    class Config(Settings):
        interval: int = Field(10, ge=1, description="Steps between measurements.")

    config: Config

    def on_gradients(self, context: TrainingContext) -> None:
        if context.step % self.config.interval == 0:
            gradients = (parameter.grad for parameter in context.model.parameters())
            norm = torch.nn.utils.get_total_norm([g for g in gradients if g is not None])
            context.log_metrics({"train/gradient_norm": float(norm)})


class MarginStopCallback(Callback):
    """Stops training once the validation ROUGE-1 is a given margin above Lead's."""

    name = "stop_at_margin"

    class Config(Settings):
        margin: float = Field(0.0, description="In ROUGE-1 points.")

    config: Config

    def on_validation(self, context: TrainingContext, metrics: Mapping[str, float]) -> None:
        if metrics["rouge1"] - metrics["lead_rouge1"] >= self.config.margin:
            context.request_stop()
