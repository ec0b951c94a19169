from pathlib import Path

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from aes_core import InputError
from aes_core.experiments.ray_workers import (
    TrainingTask,
    TrialResources,
    WorkerResources,
    allocate_trial_resources,
    allocate_worker_resources,
)
from aes_core.model.recipe_loading import load_recipe
from aes_core.training import plan
from aes_core.training.plan import RunOptions, RunPlan


@pytest.mark.parametrize(
    ("node", "device", "can_grow", "expected"),
    [
        ({"CPU": 9}, "auto", False, WorkerResources(4, 2, use_gpu=False)),
        ({"CPU": 2}, "auto", False, WorkerResources(4, 0.5, use_gpu=False)),
        ({"CPU": 2}, "auto", True, WorkerResources(4, 1, use_gpu=False)),
        ({"CPU": 32, "GPU": 8}, "auto", False, WorkerResources(4, 4, use_gpu=True)),
        ({"CPU": 32, "GPU": 8}, "cpu", False, WorkerResources(4, 8, use_gpu=False)),
        ({"CPU": 8, "GPU": 1}, "cuda", True, WorkerResources(4, 8, use_gpu=True)),
    ],
)
def test_allocation_of_four_workers(node, device, can_grow, expected):
    assert allocate_worker_resources([node], 4, device, can_grow) == expected


@given(st.lists(st.integers(1, 64), min_size=1, max_size=4), st.integers(1, 32))
def test_workers_fit_a_cluster_that_cannot_grow(core_counts, worker_count):
    nodes = [{"CPU": count} for count in core_counts]
    resources = allocate_worker_resources(nodes, worker_count, "cpu", can_grow=False)
    assert sum(round(count / resources.cpu_count, 6) // 1 for count in core_counts) >= worker_count


def test_more_workers_than_local_gpus_are_rejected():
    with pytest.raises(InputError, match="this machine has 1"):
        allocate_worker_resources([{"CPU": 8, "GPU": 1}], 2, "auto", can_grow=False)


@pytest.mark.parametrize(
    ("node", "expected"),
    [({"CPU": 2}, TrialResources(12, 1, 0)), ({"CPU": 8, "GPU": 1}, TrialResources(12, 2, 0.25))],
)
def test_concurrent_trials_may_exceed_a_cluster_that_can_grow(node, expected):
    assert allocate_trial_resources([node], 40, 12, use_gpu=True, can_grow=True) == expected


@pytest.fixture
def gpu_recipe(project):
    return load_recipe("tiny.yaml", ["training.device=cuda:99"])


def test_task_trains_on_its_assigned_gpu_whatever_the_index(gpu_recipe, monkeypatch):
    monkeypatch.setattr(plan, "select_device", torch.device)
    task = TrainingTask(gpu_recipe.dump(), RunOptions(uses_cluster=True), Path("checkpoint"))
    assert task.build_plan().device == torch.device("cuda")


def test_driver_of_a_cluster_does_not_need_the_gpu(gpu_recipe):
    with pytest.raises(InputError, match="no device"):
        RunPlan(gpu_recipe, RunOptions())
    assert RunPlan(gpu_recipe, RunOptions(uses_cluster=True)).recipe.training.device == "cuda:99"


def test_task_rejects_a_node_without_the_output_directory(gpu_recipe):
    with pytest.raises(InputError, match="does not share absent"):
        TrainingTask(gpu_recipe.dump(), RunOptions(), Path("absent/checkpoint")).build_plan()
