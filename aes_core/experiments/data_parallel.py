"""Training one model on Ray workers: `training.workers` and `aes run --address`."""

from pathlib import Path

from aes_core.console import log
from aes_core.experiments.ray_session import ray_session
from aes_core.experiments.ray_workers import (
    TrainingTask,
    WorkerEnvironment,
    allocate_worker_resources,
    list_worker_nodes,
)
from aes_core.tracking.tracker import Tracker
from aes_core.training.plan import RunPlan
from aes_core.training.trainer import TrainingResult, load_training_result


def train_on_workers(
    plan: RunPlan, checkpoint_path: Path, tracker: Tracker, address: str | None
) -> TrainingResult:
    """As `train_recipe` on `plan`, `checkpoint_path` and `tracker`, in `training.workers` workers.

    They run on the Ray cluster `address`, or on a private Ray if it is None.
    """
    settings = plan.recipe.training
    # Ray also counts local GPUs that this torch build cannot use.
    device = settings.device if address or plan.device.type == "cuda" else "cpu"
    with ray_session(address, device):
        from aes_core.experiments.ray_train import run_workers

        environment = WorkerEnvironment.for_training(address)
        if address:
            environment.require_shared_storage([plan.recipe], plan.corpus, checkpoint_path.parent)
        nodes = [node["Resources"] for node in list_worker_nodes()]
        resources = allocate_worker_resources(nodes, settings.workers, device, bool(address))
        gpu = " and a GPU" if resources.use_gpu else ""
        log.info(f"Waiting for {settings.workers} x {resources.cpu_count} CPU{gpu} from Ray.")
        task = TrainingTask(plan.recipe.dump(), plan.options, checkpoint_path.resolve())
        run_workers(task, environment, resources, tracker)
    return load_training_result(plan, checkpoint_path)
