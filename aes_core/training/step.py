"""One optimization step, and the optimizer's state between steps."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor

from aes_core.interfaces.batch import TextBatch
from aes_core.model.network import EncodeFunction, Model
from aes_core.model.recipe import Recipe
from aes_core.model.transfer import PreparedBatch
from aes_core.training.cuda_graph import GraphRunner, Metrics
from aes_core.training.precision import has_fast_bfloat16, use_mixed_precision


class TrainingStep:
    """Updates the weights of `model`.

    Args:
        model: On its training device.
        recipe: Its `training` section and its optimizer apply.
        get_learning_rate_factor: Returns the next step's fraction of the peak learning rate.

    Attributes:
        gradient_hooks: Called in order when a step's gradients are complete, before clipping.
    """

    def __init__(
        self,
        model: Model,
        recipe: Recipe,
        get_learning_rate_factor: Callable[[], float] = lambda: 1.0,
    ) -> None:
        self.model, settings = model, recipe.training
        self.gradient_hooks: list[Callable[[], None]] = []
        self._gradient_sums: dict[Tensor, Tensor] = {}
        self._accumulated_count = 0
        self._device = model.device
        self._clip_norm = settings.clip_norm
        self.uses_mixed_precision = settings.precision == "auto" and has_fast_bfloat16(self._device)
        self._parameters = {
            name: parameter
            for name, parameter in model.named_parameters()
            if parameter.requires_grad
        }
        self.optimizer = recipe.optimizer.build_component(0).create_optimizer(
            self._group_parameters(settings.learning_rate), settings.weight_decay
        )
        # The schedule may depend on elapsed time, so it ignores the scheduler's own step count.
        self.scheduler = torch.optim.lr_scheduler.LambdaLR(
            self.optimizer, lambda _: get_learning_rate_factor()
        )
        has_graph = settings.graphs and self._device.type == "cuda"
        self.graph_runner = GraphRunner(model, self.forward_backward) if has_graph else None

    def _group_parameters(self, learning_rate: float) -> list[dict[str, object]]:
        """Return one optimizer parameter group per learning rate multiplier."""
        factors = {
            parameter: factor
            for component in self.model.trainable_components
            for module, factor in component.rate_factors().items()
            for parameter in module.parameters()
        }
        groups = defaultdict(list)
        for parameter in self._parameters.values():
            groups[factors.get(parameter, 1.0)].append(parameter)
        return [{"params": group, "lr": learning_rate * factor} for factor, group in groups.items()]

    def update_weights(self, batches: Sequence[PreparedBatch], use_graph: bool = True) -> Metrics:
        """Train on a batch and any accumulated ones. Return its metrics, without synchronizing.

        Args:
            batches: The documents and the summaries.
            use_graph: Whether a CUDA graph may be captured or replayed.
        """
        metrics = self._compute_gradients(batches, use_graph)
        if self._accumulated_count:
            self._store_gradients()
            for parameter, total in self._gradient_sums.items():
                parameter.grad = total.div_(self._accumulated_count)
            self._gradient_sums, self._accumulated_count = {}, 0
        for hook in self.gradient_hooks:
            hook()
        if self._clip_norm:
            torch.nn.utils.clip_grad_norm_(self._parameters.values(), self._clip_norm)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return metrics

    def accumulate_gradients(
        self, batches: Sequence[PreparedBatch], use_graph: bool = True
    ) -> Metrics:
        """As `update_weights` on `batches` and `use_graph`, without the update."""
        metrics = self._compute_gradients(batches, use_graph)
        self._store_gradients()
        return metrics

    def _store_gradients(self) -> None:
        """Add the gradients to sums of their own, because a graph's replay overwrites them."""
        for parameter in self._parameters.values():
            if parameter.grad is not None:
                self._gradient_sums[parameter] = parameter.grad + self._gradient_sums.get(
                    parameter, 0
                )
                parameter.grad = None
        self._accumulated_count += 1

    def _compute_gradients(self, batches: Sequence[PreparedBatch], use_graph: bool) -> Metrics:
        if not self.model.training:
            self.model.train()
        metrics = (
            self.graph_runner.replay_graph(batches) if self.graph_runner and use_graph else None
        )
        if metrics is None:
            documents, summaries = self.model.transfer_batches(*batches)
            metrics = self.forward_backward(documents, summaries)
        return metrics

    def forward_backward(
        self, documents: TextBatch, summaries: TextBatch, encode: EncodeFunction | None = None
    ) -> Metrics:
        """Run `Model.compute_loss` on `documents`, `summaries` and `encode`, and backpropagate."""
        with use_mixed_precision(self._device) if self.uses_mixed_precision else nullcontext():
            loss = self.model.compute_loss(documents, summaries, encode)
        torch.autograd.backward(loss.value)
        return {name: value.detach().float().reshape(()) for name, value in loss.metrics.items()}

    def has_finite_weights(self) -> bool:
        """Return whether no trainable weight is NaN or infinite."""
        return all(parameter.isfinite().all() for parameter in self._parameters.values())

    def get_optimizer_state(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """Return the optimizer's tensors and its other values, by "PARAMETER/STATE_NAME".

        A parameter group's entries have the group's index in place of a parameter's name.
        """
        entries = {
            f"{owner}/{name}": value
            for owner, state in self._get_optimizer_dictionaries().items()
            for name, value in state.items()
            if not (owner.isdigit() and name in ("params", "lr", "fused"))
        }
        tensors = {key: value for key, value in entries.items() if isinstance(value, Tensor)}
        return tensors, {key: value for key, value in entries.items() if key not in tensors}

    def load_optimizer_state(
        self, tensors: Mapping[str, Tensor], values: Mapping[str, Any]
    ) -> None:
        """Restore `tensors` and `values`, the results of `get_optimizer_state`."""
        dictionaries = self._get_optimizer_dictionaries()
        device_tensors = {key: tensor.to(self._device) for key, tensor in tensors.items()}
        for key, value in {**device_tensors, **values}.items():
            owner, _, name = key.rpartition("/")
            dictionaries[owner][name] = value

    def _get_optimizer_dictionaries(self) -> dict[str, dict[str, Any]]:
        states = {name: self.optimizer.state[value] for name, value in self._parameters.items()}
        groups = enumerate(self.optimizer.param_groups)
        return states | {str(index): group for index, group in groups}
