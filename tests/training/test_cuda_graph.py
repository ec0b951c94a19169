"""A batch padded to a static shape gives the same loss and gradients as the ragged batch."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

from aes_core.model.recipe import TrainingSettings
from aes_core.model.transfer import PreparedBatch
from aes_core.training import static_shapes
from aes_core.training.cuda_graph import GraphRunner, StaticInputs, find_capture_obstacle
from aes_core.training.precision import use_mixed_precision
from aes_core.training.python_state import PythonStateMonitor
from aes_core.training.static_shapes import StaticShape
from aes_core.training.step import TrainingStep
from factories import (
    ENCODERS,
    SALIENCE_OVERRIDES,
    build_encoder_overrides,
    build_host_batch,
    build_random_model,
    generate_rows,
)

# "blstm" is SHA-NN, and "transformer" is SHTE.
OVERRIDES_BY_MODEL = {name: build_encoder_overrides(name) for name in ENCODERS}
OVERRIDES_BY_MODEL["salience"] = SALIENCE_OVERRIDES

for_each_model = pytest.mark.parametrize(
    "overrides", OVERRIDES_BY_MODEL.values(), ids=OVERRIDES_BY_MODEL
)
requires_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="requires a GPU")


def prepare_pairs(model, seed):
    rows = list(generate_rows(12, seed))
    documents = build_host_batch(model, [row["text"] for row in rows])
    summaries = build_host_batch(model, [row["summary"] for row in rows])
    return model.prepare_pairs(documents, summaries)


def create_step(model, graphs=False):
    settings = TrainingSettings(precision="float32", graphs=graphs)
    return TrainingStep(model, model.architecture.model_copy(update={"training": settings}))


def pop_gradients(model):
    gradients = [parameter.grad for parameter in model.parameters() if parameter.grad is not None]
    concatenated = torch.cat([gradient.flatten() for gradient in gradients])
    model.zero_grad()
    return concatenated


def run_ragged_forward_backward(model, batches):
    """Return the metrics and the gradients of `batches`, without padding."""
    metrics = create_step(model).forward_backward(*model.transfer_batches(*batches))
    return metrics, pop_gradients(model)


def compute_relative_error(actual, expected):
    return float((actual - expected).norm() / expected.norm())


def build_cuda_model(overrides):
    """Return a model in training mode, without dropout."""
    model = build_random_model(*overrides).cuda()
    for module in model.modules():
        if isinstance(module, torch.nn.Dropout):
            module.p = 0
    return model.train()


@given(st.lists(st.lists(st.integers(1, 64), min_size=1, max_size=80), min_size=2, max_size=8))
def test_grown_shape_holds_its_batch(texts):
    sentence_lengths, text_lengths = np.concatenate(texts), np.array(list(map(len, texts)))
    token_ids = np.zeros(sentence_lengths.sum(), np.int64)
    prepared = PreparedBatch(token_ids, sentence_lengths, text_lengths, {}, None)
    shape = StaticShape().grow_to_fit(prepared)
    tensors = list(map(torch.from_numpy, shape.pad_batch(prepared)))
    model = SimpleNamespace(vocabulary=None, trainable_components=[])
    batch = shape.build_batch(model, tensors, prepared)
    for layout in (batch.tokens.layout, batch.sentences):
        is_real = torch.cat([mask.flatten() for mask in layout.padding.masks])
        assert layout.padding.slots.sort().values.tolist() == is_real.nonzero().flatten().tolist()


@for_each_model
@pytest.mark.parametrize("bucket_padding", [0, 10**9], ids=["two buckets", "one bucket"])
def test_padding_changes_neither_loss_nor_gradients(overrides, bucket_padding, monkeypatch):
    monkeypatch.setattr(static_shapes, "GPU_BUCKET_PADDING", bucket_padding)
    model = build_random_model(*overrides)
    assert find_capture_obstacle(model) is None
    all_batches = [prepare_pairs(model, seed) for seed in range(3)]
    inputs = StaticInputs(model)
    for batches in all_batches:
        assert inputs.grow_to_fit(batches)
    for batches in all_batches:
        assert inputs.load_batches(batches)
        expected_metrics, expected_gradients = run_ragged_forward_backward(model, batches)
        metrics = create_step(model).forward_backward(*inputs.build_batches(), inputs.encode_batch)
        torch.testing.assert_close(metrics, expected_metrics, rtol=1e-4, atol=1e-5)
        assert compute_relative_error(pop_gradients(model), expected_gradients) < 1e-4


class TransferCounter(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **kwargs or {})
        has_host_input = any(
            torch.is_tensor(value) and value.is_cpu and value.dim() for value in args
        )
        self.count += bool(has_host_input and torch.is_tensor(result) and result.is_meta)
        return result


@for_each_model
def test_padded_step_makes_one_transfer_and_never_reads_the_device(overrides):
    """A meta tensor has no data, so any synchronizing read of one raises an error."""
    model = build_random_model(*overrides, "optimizer=sgd").train().to("meta")
    batches, inputs, step = prepare_pairs(model, 0), StaticInputs(model), create_step(model)
    inputs.grow_to_fit(batches)
    with TransferCounter() as transfers:
        inputs.load_batches(batches)
        step.forward_backward(*inputs.build_batches(), inputs.encode_batch)
    assert transfers.count == 1
    assert step.update_weights(batches)["loss"].is_meta


@requires_cuda
@for_each_model
def test_replay_gives_the_gradients_of_new_batches(overrides):
    model = build_cuda_model(overrides)
    runner = GraphRunner(model, create_step(model).forward_backward)
    for seed in range(20):
        batches = prepare_pairs(model, seed)
        _, expected_gradients = run_ragged_forward_backward(model, batches)
        assert runner.replay_graph(batches) is not None
        assert compute_relative_error(pop_gradients(model), expected_gradients) < 0.02
    assert runner.is_captured
    assert runner.remaining_capture_count > 10


@requires_cuda
@pytest.mark.parametrize(
    "access_host",
    [
        lambda words: words.layout.lengths,
        lambda words: words.values.sum().item(),
        lambda words: words.batch.stems,
        lambda words: torch.rand(()),
    ],
    ids=["lengths", "item", "stems", "random"],
)
def test_encoder_that_accesses_the_host_runs_without_a_graph(access_host, caplog):
    model = build_cuda_model(OVERRIDES_BY_MODEL["cnn"])

    def call_before_forward(module, inputs):
        access_host(inputs[0])

    model.sentence_encoder.register_forward_pre_hook(call_before_forward)
    batches, step = prepare_pairs(model, 0), create_step(model, graphs=True)
    _, expected_gradients = run_ragged_forward_backward(model, batches)
    gradients = []
    step.optimizer.register_step_pre_hook(lambda *_: gradients.append(pop_gradients(model)))
    step.update_weights(batches)
    assert compute_relative_error(gradients[0], expected_gradients) < 1e-4
    assert "without a CUDA graph" in caplog.text


@requires_cuda
def test_graph_is_not_replayed_after_python_state_changes():
    model = build_cuda_model(OVERRIDES_BY_MODEL["cnn"])
    model.classifier.temperature = 1.0
    model.classifier.register_forward_hook(lambda module, _, logits: logits / module.temperature)
    batches, step = prepare_pairs(model, 0), create_step(model, graphs=True)
    monitor, gradients = PythonStateMonitor(model), []
    # Removing the gradients before the optimizer's step keeps the weights constant.
    step.optimizer.register_step_pre_hook(lambda *_: gradients.append(pop_gradients(model)))
    for _ in range(3):
        step.update_weights(batches, use_graph=monitor.is_constant())
    assert step.graph_runner.is_captured
    model.classifier.temperature = 0.1
    step.update_weights(batches, use_graph=monitor.is_constant())
    assert (
        compute_relative_error(gradients[-1], run_ragged_forward_backward(model, batches)[1]) < 1e-4
    )


@requires_cuda
def test_small_gradients_do_not_underflow_in_mixed_precision():
    """cuDNN's LSTM would use float16, which rounds them to zero."""
    model = build_cuda_model(OVERRIDES_BY_MODEL["blstm"])
    with use_mixed_precision(model.device):
        loss = model.compute_loss(*model.transfer_batches(*prepare_pairs(model, 0))).value
    (1e-9 * loss).backward()
    assert model.sentence_encoder.forward_lstm.weight_ih_l0.grad.count_nonzero() > 0
