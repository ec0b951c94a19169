"""What Ray workers need: a task, the driver's environment, and their resources."""

import os
import pickle
from collections.abc import Iterator, Mapping, Sequence
from contextlib import chdir, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import torch

from aes_core.console import log
from aes_core.data.corpus import Corpus
from aes_core.environment import override_environment
from aes_core.errors import InputError
from aes_core.interfaces.registry import get_registry
from aes_core.model.overrides import flatten_config, merge_configs
from aes_core.model.recipe import Architecture, Recipe
from aes_core.settings import ConfigDictionary
from aes_core.storage import get_cache_root
from aes_core.training.plan import RunOptions, RunPlan

MAX_WORKER_RESTARTS = 2
_NODE_START_TIMEOUT_MINUTES = 20
_NODE_CHECK_TIMEOUT_SECONDS = 120
# These models leave most of a GPU idle.
_TRIALS_PER_GPU = 4
# The search and ASHA learn from ended trials, so the trials should not all run at once.
_MIN_SCHEDULING_ROUNDS = 4


@dataclass(frozen=True)
class TrainingTask:
    """What the driver sends to a worker. `recipe` is the result of `Recipe.dump`."""

    recipe: ConfigDictionary
    options: RunOptions
    checkpoint_path: Path

    def build_plan(self, device: str | None = None) -> RunPlan:
        """Return the worker's plan, on `device` or else on the recipe's.

        Raises:
            InputError: This node, which may have joined after the others were validated, does not
                have the checkpoint's directory.
        """
        if not self.checkpoint_path.parent.is_dir():
            raise InputError(f"A node {_describe_unshared_path(self.checkpoint_path)}")
        device = device or _get_task_device(self.recipe["training"]["device"])
        config = merge_configs(self.recipe, {"training": {"device": device, "workers": 1}})
        return RunPlan(
            Recipe.parse(config, "The recipe"), replace(self.options, uses_cluster=False)
        )


def _get_task_device(device: str) -> str:
    """A Ray task sees only the GPU that it was assigned, with the index 0."""
    return "cuda" if device.startswith("cuda") else device


@dataclass(frozen=True)
class WorkerEnvironment:
    """The state of the driver process that a worker must reproduce."""

    variables: dict[str, str]
    working_directory: Path
    plugin_files: list[Path]
    pickled_components: bytes  # the classes that were passed to `register`

    @classmethod
    def from_driver(cls, variables: dict[str, str]) -> "WorkerEnvironment":
        """Capture this process's state, with the environment `variables` to set in workers."""
        from ray import cloudpickle

        registry = get_registry()
        components = cloudpickle.dumps(registry.list_registered_classes())
        return cls(variables, Path.cwd(), list(registry.plugin_files), components)

    @classmethod
    def for_training(cls, address: str | None) -> "WorkerEnvironment":
        """As `from_driver`, with this process's caches. `address` is None for a private Ray."""
        variables = {"AES_CACHE": str(get_cache_root())}
        if not address:  # A private Ray has its own HOME, which would move the workers' caches.
            variables["HOME"] = str(Path.home())
        return cls.from_driver(variables)

    @contextmanager
    def apply_to_worker(self, thread_count: int) -> Iterator[None]:
        """Reproduce the driver's state inside the block, and limit torch to `thread_count`."""
        directory = self.working_directory if self.working_directory.is_dir() else Path.cwd()
        with override_environment(self.variables), chdir(directory):
            thread_limit = int(os.environ.get("OMP_NUM_THREADS") or thread_count)
            torch.set_num_threads(min(thread_count, thread_limit))
            for path in self.plugin_files:
                get_registry().add_plugin_file(path)
            for component in pickle.loads(self.pickled_components):
                get_registry().register_component(component)
            yield

    def require_shared_storage(
        self, recipes: Sequence[Recipe], corpus: Corpus, output_directory: Path
    ) -> None:
        """Raise `InputError` unless every node can train `recipes` on `corpus`.

        That takes their plugins and files, the cache and `output_directory`.
        """
        values = [value for recipe in recipes for value in flatten_config(recipe.dump()).values()]
        paths = {Path(value) for value in values if isinstance(value, str)}
        input_paths = [split.files[0] for split in corpus.splits]
        input_paths += [path for path in paths if path.is_absolute() and path.exists()]
        # New files, because a directory of the same name on another node may not be the same one.
        with (
            NamedTemporaryFile(dir=output_directory.resolve(), prefix=".") as output_marker,
            NamedTemporaryFile(dir=get_cache_root(), prefix=".") as cache_marker,
        ):
            markers = [Path(output_marker.name), Path(cache_marker.name)]
            self.validate_nodes(recipes, [*markers, *input_paths])

    def validate_nodes(self, architectures: Sequence[Architecture], paths: Sequence[Path]) -> None:
        """Raise `InputError` unless every node has the plugins of `architectures`, and `paths`."""
        import ray
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        keys = set(Architecture.model_fields)
        configs = [
            architecture.model_dump(mode="json", include=keys) for architecture in architectures
        ]
        check_node = ray.remote(num_cpus=0)(_find_missing_requirement)
        use_gpu = any(
            isinstance(architecture, Recipe) and architecture.training.device.startswith("cuda")
            for architecture in architectures
        )
        futures = {
            f"{node['NodeManagerAddress']} ({node['NodeID'][:8]})": check_node.options(
                scheduling_strategy=NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
            ).remote(self, configs, [*self.plugin_files, *paths])
            for node in list_worker_nodes(use_gpu)
        }
        for node_name, future in futures.items():
            try:
                problem = ray.get(future, timeout=_NODE_CHECK_TIMEOUT_SECONDS)
            except ray.exceptions.RayError as error:
                problem = f"cannot run aes, which every node needs: {str(error).strip()[-300:]}"
            if problem:
                raise InputError(f"The node {node_name} {problem}")


def _find_missing_requirement(
    environment: WorkerEnvironment, configs: list[ConfigDictionary], paths: list[Path]
) -> str | None:
    if missing_paths := [path for path in paths if not path.exists()]:
        return _describe_unshared_path(missing_paths[0])
    try:
        with environment.apply_to_worker(thread_count=1):
            for config in configs:
                Architecture.parse(config, "The model")
    except InputError as error:
        return f"lacks a plugin. {error}"
    return None


def _describe_unshared_path(path: Path) -> str:
    return f"does not share {path.parent} with this one. It must be at that path on every node."


def list_worker_nodes(require_gpu: bool = False) -> list[dict[str, Any]]:
    """Return Ray's description of each live node that has a CPU.

    If there is none, or `require_gpu` is true and none has a GPU, wait until one joins.

    Raises:
        InputError: None joined before the timeout.
    """
    import ray

    def list_live_nodes() -> list[dict[str, Any]]:
        return [node for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]

    resource = "GPU" if require_gpu else "CPU"
    if not any(node["Resources"].get(resource) for node in list_live_nodes()):
        problem = f"The Ray cluster has no node with a {resource}"
        log.info(f"{problem}. Waiting up to {_NODE_START_TIMEOUT_MINUTES} minutes for one.")
        # An autoscaler adds nodes only for queued demand.
        probe = ray.remote(num_cpus=1, num_gpus=int(require_gpu))(lambda: None).remote()
        if not ray.wait([probe], timeout=60 * _NODE_START_TIMEOUT_MINUTES)[0]:
            raise InputError(f"{problem}, and added none in {_NODE_START_TIMEOUT_MINUTES} minutes.")
    return list_live_nodes()


@dataclass(frozen=True)
class WorkerResources:
    """How many data-parallel workers run, and what each one gets."""

    worker_count: int
    cpu_count: float
    use_gpu: bool


def allocate_worker_resources(
    nodes: Sequence[Mapping[str, float]], worker_count: int, device: str, can_grow: bool
) -> WorkerResources:
    """Divide a cluster among data-parallel workers.

    Args:
        nodes: The "CPU" and "GPU" counts of each node.
        worker_count: `training.workers`.
        device: `training.device`. With "auto", the workers use GPUs if a node has any.
        can_grow: Whether an autoscaler may add nodes for workers that do not fit.

    Raises:
        InputError: There are fewer GPUs than workers, and the cluster cannot grow.
    """
    gpu_nodes = [node for node in nodes if node.get("GPU")]
    if gpu_nodes and device != "cpu":
        gpu_count = int(sum(node["GPU"] for node in gpu_nodes))
        if gpu_count < worker_count and not can_grow:
            raise InputError(
                f"training.workers={worker_count} needs a GPU for each worker, and this machine "
                f"has {gpu_count}. Lower training.workers, or set training.device=cpu."
            )
        cpu_count = min(_round_cpu_count(node["CPU"] / node["GPU"]) for node in gpu_nodes)
        return WorkerResources(worker_count, cpu_count, use_gpu=True)
    core_counts = [max(1, int(node["CPU"])) for node in nodes]
    if sum(core_counts) < worker_count and not can_grow:
        cpu_count = _round_cpu_count(sum(core_counts) / worker_count)
    else:
        cpu_count = _divide_cores(core_counts, worker_count)
    return WorkerResources(worker_count, cpu_count, use_gpu=False)


def _round_cpu_count(cpu_count: float) -> float:
    """Round down. Ray accepts fractions only below 1."""
    return int(cpu_count) or int(cpu_count * 100) / 100


def _divide_cores(core_counts: Sequence[int], process_count: int) -> int:
    """Return the most cores per process with which `process_count` fit on the nodes, or 1."""
    fitting_counts = (
        count
        for count in range(1, max(core_counts) + 1)
        if sum(cores // count for cores in core_counts) >= process_count
    )
    return max(fitting_counts, default=1)


@dataclass(frozen=True)
class TrialResources:
    """How many trials run at once, and what each one gets."""

    concurrent_count: int
    cpu_count: int
    gpu_fraction: float


def allocate_trial_resources(
    nodes: Sequence[Mapping[str, float]],
    trial_count: int,
    concurrent_count: int | None,
    use_gpu: bool,
    can_grow: bool = False,
) -> TrialResources:
    """Divide a cluster among trials.

    Args:
        nodes: The "CPU" and "GPU" counts of each node.
        trial_count: The number of trials to run.
        concurrent_count: The requested number of concurrent trials, or None to choose one.
        use_gpu: Use the nodes with GPUs, if there are any.
        can_grow: Whether an autoscaler may add nodes. Trials that do not fit are then queued.
    """
    usable_nodes = [node for node in nodes if use_gpu and node.get("GPU")] or nodes
    core_counts = [max(1, int(node["CPU"])) for node in usable_nodes]
    gpu_count = int(sum(node.get("GPU", 0) for node in usable_nodes)) if use_gpu else 0
    # Small models gain little from a second thread, so up to four cores run a trial each.
    default_count = max(4, trial_count // _MIN_SCHEDULING_ROUNDS, len(usable_nodes), gpu_count)
    if gpu_count and not can_grow:
        default_count = min(default_count, _TRIALS_PER_GPU * gpu_count)
    concurrent_count = min(concurrent_count or default_count, trial_count)
    if not can_grow:
        concurrent_count = min(concurrent_count, sum(core_counts))
    fitting_count = (
        min(concurrent_count, _TRIALS_PER_GPU * gpu_count)
        if gpu_count and can_grow
        else concurrent_count
    )
    # Rounded down, or the fractions of one GPU could add up to more than 1.
    gpu_fraction = 100 // -(-fitting_count // gpu_count) / 100 if gpu_count else 0
    return TrialResources(concurrent_count, _divide_cores(core_counts, fitting_count), gpu_fraction)
