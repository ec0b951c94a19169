"""Training throughput at the papers' model sizes, compared with `BaselineModel`."""

import os
import time
from collections.abc import Iterator
from functools import partial
from itertools import count, islice
from pathlib import Path

import numpy as np
import torch

from aes_core.data.cache import TokenizedPairs
from aes_core.interfaces.batcher import Batcher
from aes_core.interfaces.registry import get_registry
from aes_core.model.device import select_device
from aes_core.model.network import Model
from aes_core.model.recipe_loading import load_recipe
from aes_core.tracking.tracker import Tracker
from aes_core.training.cuda_graph import StaticInputs
from aes_core.training.loader import PairLoader
from aes_core.training.plan import RunOptions, RunPlan
from aes_core.training.precision import has_fast_bfloat16
from aes_core.training.python_state import PythonStateMonitor
from aes_core.training.trainer import Trainer
from aes_core.training.worker_group import WorkerGroup
from baseline_model import BaselineModel, pad_token_ids
from timing import Row, Workload, format_speedup, run_interleaved

_RECIPES = {
    # Frozen random vectors cost as much per step as skip-gram vectors, and need no training.
    "shanet": ("SHA-NN", "shanet_cnndm", ["embedder={type: scratch, dim: 300}"]),
    "shte": ("SHTE", "shte_cnndm", []),
    "salience": (
        "word salience",
        "salience_cnndm",
        ["embedder={type: scratch, vocabulary: 20000}"],
    ),
    "gated": ("the example plugin", "shte_cnndm", ["sentence_encoder=gated"]),
}
_BATCH_SIZE = 32
_LEARNING_RATE = 1e-4
_EXAMPLE_PLUGIN = Path(__file__).parents[2] / "examples/aes-gated/aes_gated/component.py"


def measure_training(
    root: Path, names: tuple[str, ...] = ("shanet", "shte", "gated")
) -> Iterator[Row]:
    """Yield a row for each of the models `names`, trained on the corpus in `root`."""
    device = select_device()
    is_gpu = device.type == "cuda"
    peak_flops = _measure_peak_flops(device)
    for name in names:
        setups = [
            partial(_set_up_aes, name, root, 200 if is_gpu else 6),
            partial(_set_up_baseline, name, root, 20 if is_gpu else 1),
        ]
        timing, baseline = run_interleaved(setups, rounds=3)
        peak_fraction = timing.rate * _count_operations_per_pair(name, root) / peak_flops
        details = [timing.format_rate(), f"{peak_fraction:.0%} of {peak_flops / 1e9:,.0f} GFLOP/s"]
        if is_gpu:
            details.append(f"GPU utilization {_measure_gpu_utilization(setups[0]()):.0%}")
        yield Row(
            f"Training {_RECIPES[name][0]} on {device.type}, pairs",
            "; ".join(details),
            f"baseline model {baseline.format_rate()}",
            format_speedup(timing, baseline),
            "10x" if is_gpu else "5x",
        )


def measure_gpu(root: Path) -> Iterator[Row]:
    """Yield the rows that need a GPU, for the corpus in `root`."""
    if select_device().type != "cuda":
        raise SystemExit("The GPU rows need a CUDA device.")
    setups = [
        partial(_set_up_aes, "salience", root, 400),
        partial(_set_up_aes, "salience", root, 40, "training={graphs: false, loader_workers: 0}"),
    ]
    timing, baseline = run_interleaved(setups, rounds=3)
    milliseconds, baseline_milliseconds = (2000 * _BATCH_SIZE / t.rate for t in (timing, baseline))
    workload = setups[0]()
    utilization = _measure_gpu_utilization(workload)
    yield Row(
        "A word-salience step of 32 documents",
        f"{milliseconds:.1f} ms; GPU utilization {utilization:.0%}",
        f"no graph or loader workers {baseline_milliseconds:.1f} ms",
        format_speedup(timing, baseline),
        "5 ms, over 80%",
    )
    transfer_count = _count_transfers(workload) / 400
    yield Row("Its host-to-device transfers", f"{transfer_count:.1f}", "", "", "at most 3")
    del workload  # This ends its loader workers.
    yield from measure_training(root, ("shanet", "shte"))


def _count_transfers(workload: Workload) -> int:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        workload()
    return sum("HtoD" in event.name() for event in profile.profiler.kineto_results.events())


def _build_plan(name: str, root: Path, *overrides: str) -> RunPlan:
    _, source, model_overrides = _RECIPES[name]
    if "gated" not in get_registry().components["sentence_encoder"].entries:
        get_registry().add_plugin_file(_EXAMPLE_PLUGIN)
    settings = [f"data.root={root}", f"training.batch_size={_BATCH_SIZE}"]
    return RunPlan(load_recipe(source, [*settings, *model_overrides, *overrides]), RunOptions())


def _load_model_and_pairs(name: str, root: Path) -> tuple[Model, TokenizedPairs]:
    plan = _build_plan(name, root)
    return plan.initialize_model(), plan.data.train


def _create_batchers(model: Model, pairs: TokenizedPairs) -> list[Batcher]:
    return [model.create_batcher(table) for table in (pairs.document_table, pairs.summary_table)]


def _set_up_aes(name: str, root: Path, step_count: int, *overrides: str) -> Workload:
    plan = _build_plan(name, root, *overrides)
    trainer = Trainer(plan, None, Path(os.devnull), Tracker(), None, WorkerGroup())
    trainer.model.embedder.requires_grad_(name != "shanet")

    def run_steps() -> int:
        for _ in range(step_count):
            trainer.train_step()
        torch.get_device_module(plan.device).synchronize()
        return 2 * _BATCH_SIZE * step_count

    return run_steps


def measure_host_time(root: Path) -> Iterator[Row]:
    """Time what the training process does per step on a GPU, apart from launching kernels."""
    model, pairs = _load_model_and_pairs("salience", root)
    loader, inputs = PairLoader(model, pairs, _BATCH_SIZE, seed=0), StaticInputs(model)
    python_state = PythonStateMonitor(model)
    durations: dict[int, list[float]] = {1: [], 0: []}
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)  # A second thread would compete with the worker for its core.
    for step in range(600):
        worker_count = int(step < 400)
        start = time.thread_time()  # This excludes waiting for the one worker that two cores allow.
        python_state.is_constant()
        batches = loader.load_step(step, worker_count)
        if inputs.load_batches(batches) or not inputs.grow_to_fit(batches):
            durations[worker_count].append(time.thread_time() - start)
    loader.stop_workers()
    torch.set_num_threads(thread_count)
    milliseconds, baseline = (1000 * np.median(values) for values in durations.values())
    yield Row(
        "Host time per word-salience step, with loader workers",
        f"{milliseconds:.1f} ms",
        f"without them {baseline:.1f} ms",
        f"{baseline / milliseconds:.1f}x",
        "",
    )


def _set_up_baseline(name: str, root: Path, step_count: int) -> Workload:
    aes_model, pairs = _load_model_and_pairs(name, root)
    device, batchers = select_device(), _create_batchers(aes_model, pairs)
    model = BaselineModel(name, len(aes_model.vocabulary)).to(device)
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.Adam(parameters, _LEARNING_RATE)
    sampler, steps = PairLoader(aes_model, pairs, _BATCH_SIZE, seed=0).sampler, count()

    def run_steps() -> int:
        for step in islice(steps, step_count):
            batches = [batcher.build_batch(sampler.get_indices(step)) for batcher in batchers]
            loss = model(*(pad_token_ids(batch).to(device) for batch in batches))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        loss.item()
        return 2 * _BATCH_SIZE * step_count

    return run_steps


def _count_operations_per_pair(name: str, root: Path) -> float:
    """Count 6 per weight and unpadded element, for both passes. A document is in two pairs."""
    model, pairs = _load_model_and_pairs(name, root)
    weights_per_word, weights_per_sentence = (
        sum(weight.numel() for weight in encoder.parameters())
        for encoder in (model.sentence_encoder, model.document_encoder)
    )
    indices = np.arange(min(len(pairs), 5000))
    batches = [batcher.build_batch(indices) for batcher in _create_batchers(model, pairs)]
    word_count = sum(batch.tokens.layout.elements for batch in batches)
    sentence_count = sum(batch.sentences.elements for batch in batches)
    total = weights_per_word * word_count + weights_per_sentence * sentence_count
    return 6 * total / (2 * len(indices))


def _measure_peak_flops(device: torch.device) -> float:
    """Return the operations per second of a large matrix product, in the training precision."""
    size = 8192 if device.type == "cuda" else 2048
    matrix = torch.randn(size, size, device=device)
    matrix = matrix.bfloat16() if has_fast_bfloat16(device) else matrix
    durations = []
    for _ in range(10):
        start = time.perf_counter()
        (matrix @ matrix)[0, 0].item()
        durations.append(time.perf_counter() - start)
    return 2 * size**3 / min(durations)


def _measure_gpu_utilization(workload: Workload) -> float:
    """Return the fraction of time in which a kernel of `workload` runs, as NVML reports it."""
    workload()
    percentages = []
    for _ in range(3):
        workload()
        percentages.append(torch.cuda.utilization())
    return float(np.median(percentages)) / 100
