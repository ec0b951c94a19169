"""Data-parallel training in plain `torch.distributed` processes, against one process."""

import multiprocessing
import os
import threading
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import torch.distributed as dist
from torch import nn

from aes_core import InputError, register
from aes_core.model.recipe_loading import load_recipe
from aes_core.plugin import Callback
from aes_core.tracking.tracker import Tracker
from aes_core.training import trainer
from aes_core.training.loader import seed_forward_pass
from aes_core.training.plan import RunOptions, RunPlan, resolve_recipe
from aes_core.training.trainer import train_recipe
from aes_core.training.worker_group import DistributedWorkerGroup, WorkerGroup
from factories import SALIENCE_OVERRIDES

pytestmark = [
    pytest.mark.usefixtures("project"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]

BASE_OVERRIDES = ["training.precision=float32", "training.validation_documents=4"]
# No dropout and no augmentation, which differ by rank. Both losses have normalizers of their own.
DETERMINISTIC_OVERRIDES = [
    *SALIENCE_OVERRIDES,
    "sentence_encoder={type: cnn, dim: 16, dropout: 0}",
    "document_encoder={type: cnn, dim: 16, dropout: 0}",
    "objectives=[{type: word_salience, dim: 8, length_balance: 0.5},"
    " {type: furniture, dim: 8, share: 1e-9}]",
]


class RecordingTracker(Tracker):
    def __init__(self):
        self.metrics = {}

    def log(self, step, metrics, prefix=""):
        self.metrics |= {f"{step}/{prefix}{name}": value for name, value in metrics.items()}


def build_plan(*overrides):
    recipe = resolve_recipe("tiny.yaml", [*BASE_OVERRIDES, *overrides], RunOptions())
    plan = RunPlan(recipe, RunOptions())
    plan.load_data()
    return plan


def run_ranks(function, size=2):
    """Return `function(group)` of each of `size` forked processes."""

    def run_rank(rank):
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        store = dist.FileStore("store", size)
        timeout = timedelta(seconds=120)
        dist.init_process_group("gloo", store=store, rank=rank, world_size=size, timeout=timeout)
        torch.save(function(DistributedWorkerGroup()), f"result-{rank}.pt")
        dist.barrier()

    Path("store").unlink(missing_ok=True)
    context = multiprocessing.get_context("fork")
    processes = [context.Process(target=run_rank, args=[rank]) for rank in range(size)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * size
    return [torch.load(f"result-{rank}.pt") for rank in range(size)]


@pytest.mark.parametrize(("size", "batch_size", "accumulation"), [(2, 8, 1), (3, 7, 2)])
def test_workers_give_the_gradients_and_metrics_of_the_joined_batch(
    loopback_namespace, size, batch_size, accumulation
):
    gradients = []

    @register
    class GradientRecorder(Callback):
        name = "gradient_recorder"

        def on_gradients(self, context):
            parameters = context.model.named_parameters()
            gradients.append({name: p.grad.clone() for name, p in parameters if p.grad is not None})

    plan = build_plan(
        *DETERMINISTIC_OVERRIDES,
        "callbacks=[gradient_recorder]",
        "optimizer=sgd",
        f"training={{batch_size: {batch_size}, accumulation: {accumulation}}}",
        "training={max_steps: 3, learning_rate: 1, clip_norm: 0.1}",
    )

    def train(group):
        gradients.clear()
        tracker = RecordingTracker()
        result = train_recipe(plan, Path(f"checkpoint-{group.size}"), tracker, group=group)
        losses = {name: value for name, value in tracker.metrics.items() if "loss" in name}
        return {"gradients": gradients, "weights": result.model.state_dict()}, losses

    expected_tensors, expected_losses = train(WorkerGroup())
    (tensors, losses), *other_results = run_ranks(train, size)
    torch.testing.assert_close(tensors, expected_tensors, rtol=1e-4, atol=1e-6)
    assert losses == pytest.approx(expected_losses, rel=1e-5)
    for other_tensors, other_losses in other_results:
        torch.testing.assert_close(other_tensors, tensors, rtol=0, atol=0)
        assert not other_losses


def test_rank_zero_sets_the_learning_rate_and_the_time_limit(loopback_namespace):
    plan = build_plan("training={schedule: linear, max_minutes: 1}")

    def train(group):
        readings = iter(range(0, 10_000, 25 if group.rank else 10))
        trainer.time = SimpleNamespace(monotonic=lambda: next(readings))  # in this process only
        result = train_recipe(plan, Path("checkpoint"), Tracker(), group=group)
        return result.state.step, result.model.state_dict()

    first, second = run_ranks(train)
    assert first[0] == 6
    torch.testing.assert_close(second, first, rtol=0, atol=0)


def test_only_rank_zero_can_request_a_stop(loopback_namespace):
    @register
    class StopRequester(Callback):
        name = "stop_requester"

        def on_step_end(self, context):
            if context.step == (2 if context.rank else 4):
                context.request_stop()

    plan = build_plan("callbacks=[stop_requester]")
    steps = run_ranks(
        lambda group: train_recipe(plan, Path("checkpoint"), Tracker(), group=group).state.step
    )
    assert steps == [4, 4]


def test_interrupted_workers_resume_exactly(loopback_namespace):
    plan = build_plan(*SALIENCE_OVERRIDES, "training.max_steps=4")

    def train(group):
        interrupted = threading.Event()
        if group.rank == 0:
            interrupted.set()
        with pytest.raises(KeyboardInterrupt):
            train_recipe(plan, Path("resumed"), Tracker(), group=group, interrupted=interrupted)
        assert Path("resumed").exists()
        return [
            train_recipe(plan, Path(name), Tracker(), group=group).model.state_dict()
            for name in ("resumed", "uninterrupted")
        ]

    for resumed, uninterrupted in run_ranks(train):
        torch.testing.assert_close(resumed, uninterrupted, rtol=0, atol=0)


def test_parameter_has_a_gradient_if_any_rank_used_it(loopback_namespace):
    def average_gradients(group):
        used, unused = nn.Parameter(torch.ones(2)), nn.Parameter(torch.ones(2))
        if group.rank == 1:
            used.sum().backward()
        group.average_gradients([used, unused], shard_fraction=0.5)
        return used.grad.tolist(), unused.grad

    assert run_ranks(average_gradients) == [([0.5, 0.5], None)] * 2


def test_each_rank_and_step_draws_other_random_numbers():
    def draw_number(step, rank):
        seed_forward_pass(0, step, rank, torch.device("cpu"))
        return torch.rand(()).item()

    assert len({draw_number(step, rank) for step in range(3) for rank in range(3)}) == 9


@pytest.mark.parametrize(
    ("override", "message"),
    [("training.batch_size=3", "at least 4"), ("training.device=cuda:1", "CUDA_VISIBLE_DEVICES")],
)
def test_settings_that_do_not_fit_the_workers_are_rejected(override, message):
    with pytest.raises(InputError, match=message):
        load_recipe("tiny.yaml", ["training.workers=2", override])
