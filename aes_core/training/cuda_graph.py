"""The forward and backward passes as one CUDA graph: one launch instead of a thousand."""

import pickle
import random
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn.modules.batchnorm import _BatchNorm

from aes_core.console import log
from aes_core.interfaces.batch import TextBatch
from aes_core.interfaces.components import Branch, Encoded, Objective, Signals
from aes_core.model.network import EncodeFunction, Model
from aes_core.model.transfer import PreparedBatch, pack_arrays, view_packed_arrays
from aes_core.training.static_shapes import UNAVAILABLE, StaticShape

Metrics = dict[str, Tensor]
ForwardBackward = Callable[[TextBatch, TextBatch, EncodeFunction | None], Metrics]

# A batch that exceeds the static shape triggers a new capture, up to this many times. After that,
# such a batch runs without the graph.
_MAX_CAPTURES = 20


class StaticInputs:
    """Device buffers of a fixed shape and address, for the documents and summaries of `model`."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._shapes = [StaticShape(), StaticShape()]
        self._buffer = torch.empty(0, dtype=torch.uint8)
        self._tensors: list[Tensor] = []
        self._templates: Sequence[PreparedBatch] = ()

    def grow_to_fit(self, batches: Sequence[PreparedBatch]) -> bool:
        """Allocate larger buffers and load `batches` into them. Return whether they fit."""
        self._shapes = [
            shape if shape.pad_batch(batch) else shape.grow_to_fit(batch)
            for shape, batch in zip(self._shapes, batches, strict=True)
        ]
        if arrays := self._pad_batches(batches):
            self._buffer = pack_arrays(arrays, pin_memory=False).to(self._model.device)
            self._tensors, self._templates = view_packed_arrays(self._buffer, arrays), batches
        return bool(arrays)

    def load_batches(self, batches: Sequence[PreparedBatch]) -> bool:
        """Copy `batches` into the buffers in one transfer. Return False if they exceed them."""
        if arrays := self._pad_batches(batches):
            self._buffer.copy_(pack_arrays(arrays, self._buffer.is_cuda), non_blocking=True)
        return bool(arrays)

    def _pad_batches(self, batches: Sequence[PreparedBatch]) -> list[NDArray[Any]] | None:
        documents, summaries = map(StaticShape.pad_batch, self._shapes, batches)
        return documents + summaries if documents and summaries else None

    def build_batches(self) -> list[TextBatch]:
        """Return the documents and the summaries as views of the buffers."""
        document_array_count = len(self._templates[0].list_arrays())
        tensors = self._tensors[:document_array_count], self._tensors[document_array_count:]
        return [
            shape.build_batch(self._model, side_tensors, template)
            for shape, side_tensors, template in zip(
                self._shapes, tensors, self._templates, strict=True
            )
        ]

    def encode_batch(self, batch: TextBatch, branch: Branch) -> Encoded:
        """As `Model.encode_batch` on `batch` and `branch`, without the synthetic texts' vectors."""
        encoded = self._model.encode_batch(batch, branch)
        return replace(encoded, vectors=encoded.vectors[: self._shapes[0].real_text_count])


def find_capture_obstacle(model: Model) -> str | None:
    """Return why padding would change the loss of `model`, or None if it would not."""
    if any(isinstance(module, _BatchNorm) for module in model.modules()):
        return "padding would enter the statistics of a batch norm"
    for objective in model.objectives:
        prepares_arrays = any(
            getattr(type(objective), name) is not getattr(Objective, name)
            for name in ("prepare_batch", "prepare_targets")
        )
        if (objective.needs or prepares_arrays) and not objective.masks_padding:
            return f'the objective "{objective.name}" does not declare masks_padding'
    return None


class GraphRunner:
    """Captures `forward_backward` of `model` as a CUDA graph, and replays it for each batch."""

    def __init__(self, model: Model, forward_backward: ForwardBackward) -> None:
        self._model, self._forward_backward = model, forward_backward
        self._inputs = StaticInputs(model)
        create_stream = cast("Any", torch.cuda.Stream)
        self._main_stream, self._side_stream = (
            create_stream(model.device),
            create_stream(model.device),
        )
        self._graph: torch.cuda.CUDAGraph | None = None
        self._metrics: Metrics = {}
        self._gradients: list[tuple[Tensor, Tensor | None]] = []
        self.remaining_capture_count = _MAX_CAPTURES
        if obstacle := find_capture_obstacle(model):
            self.disable_graph(obstacle)

    @property
    def is_captured(self) -> bool:
        return self._graph is not None

    def disable_graph(self, reason: str) -> None:
        """Release the graph and capture no other. The log message gives `reason`."""
        if self._graph or self.remaining_capture_count:
            log.info(f"Training without a CUDA graph: {reason}.")
        self._graph, self._metrics, self._gradients = None, {}, []
        self.remaining_capture_count = 0

    def replay_graph(self, batches: Sequence[PreparedBatch]) -> Metrics | None:
        """Set the gradients for `batches` and return their metrics, or None if no graph applies."""
        with torch.cuda.device(self._model.device):
            is_loaded = self.is_captured and self._inputs.load_batches(batches)
            if not is_loaded and self.remaining_capture_count:
                is_loaded = self._capture_graph(batches)
            if not (is_loaded and self._graph):
                return None
            self._graph.replay()
        for parameter, gradient in self._gradients:
            parameter.grad = gradient
        # The next replay overwrites the graph's outputs.
        return dict(zip(self._metrics, torch.stack(list(self._metrics.values())), strict=True))

    def _capture_graph(self, batches: Sequence[PreparedBatch]) -> bool:
        self._graph, self._metrics, self._gradients = None, {}, []
        if not self._inputs.grow_to_fit(batches):
            self.remaining_capture_count -= 1
            return False
        if error := self._run_warmup():
            self.disable_graph(f"a component uses the host in forward ({error})")
            return False
        self.remaining_capture_count -= 1
        self._graph = torch.cuda.CUDAGraph()
        # Other threads, such as NCCL's watchdog, may use CUDA during the capture.
        with torch.cuda.graph(
            self._graph, stream=self._main_stream, capture_error_mode="thread_local"
        ):
            self._metrics = self._run_static_passes()
        self._gradients = [(parameter, parameter.grad) for parameter in self._model.parameters()]
        return True

    def _run_warmup(self) -> str | None:
        """Run the passes once, with synchronization as an error. Return the error's message."""
        torch.cuda.synchronize()
        rng_states = _get_host_rng_states()
        try:
            with warnings.catch_warnings(action="ignore"), torch.cuda.stream(self._main_stream):
                torch.cuda.set_sync_debug_mode("error")
                self._run_static_passes()
        except (AttributeError, KeyError, RuntimeError, TypeError) as error:
            return f"{error!s:.200}"
        finally:
            torch.cuda.set_sync_debug_mode("default")
            torch.cuda.synchronize()
            self._model.zero_grad()
        return None if _get_host_rng_states() == rng_states else "it draws random numbers there"

    def _run_static_passes(self) -> Metrics:
        documents, summaries = self._inputs.build_batches()
        is_padding_masked = any(objective.masks_padding for objective in self._model.objectives)
        encoded: dict[Branch, Encoded] = {}

        def encode_batch(_: TextBatch, branch: Branch) -> Encoded:
            if not encoded:  # The summaries' small kernels overlap with the documents' large ones.
                self._side_stream.wait_stream(self._main_stream)
                with torch.cuda.stream(self._side_stream):
                    encoded["summary"] = self._inputs.encode_batch(summaries, "summary")
                encoded["document"] = self._inputs.encode_batch(documents, "document")
                self._main_stream.wait_stream(self._side_stream)
            if is_padding_masked:
                return encoded[branch]
            return Encoded(UNAVAILABLE, encoded[branch].vectors, Signals(documents))

        if is_padding_masked:
            metrics = self._forward_backward(documents, summaries, encode_batch)
        else:
            metrics = self._forward_backward(UNAVAILABLE, UNAVAILABLE, encode_batch)
        self._main_stream.wait_stream(self._side_stream)
        return metrics


def _get_host_rng_states() -> bytes:
    return pickle.dumps([random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()])
