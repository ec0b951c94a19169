import itertools
import resource
import signal
import time
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from mlflow import MlflowClient
from safetensors.torch import save_file

from aes_core import InputError, Summarizer, run
from aes_core.data.cache import TokenizedPairs
from aes_core.errors import AesError
from aes_core.training.checkpoint import load_checkpoint
from aes_core.training.step import TrainingStep
from factories import (
    ENCODERS,
    SALIENCE_OVERRIDES,
    build_encoder_overrides,
    generate_rows,
    start_cli_process,
    write_jsonl,
)

pytestmark = pytest.mark.usefixtures("project")

CHECKPOINT_PATH = Path("run/checkpoint.safetensors")
CHECKPOINT_OVERRIDES = ["training.checkpoint_every=5"]


def read_weights(result):
    return (result.folder / "model" / "weights.safetensors").read_bytes()


def read_checkpoint_step():
    # Read a copy: safetensors opens the path twice, and a run may replace the file in between.
    Path("copy.safetensors").write_bytes(CHECKPOINT_PATH.read_bytes())
    return load_checkpoint(Path("copy.safetensors")).state.step


@pytest.fixture
def call_before_step_13(monkeypatch):
    """Return a function that registers a callback, which is called once, before step 13."""

    def register_callback(callback):
        update_weights, step_numbers = TrainingStep.update_weights, itertools.count(1)

        def update_with_callback(training_step, *arguments, **options):
            if next(step_numbers) == 13:
                callback(training_step)
            return update_weights(training_step, *arguments, **options)

        monkeypatch.setattr(TrainingStep, "update_weights", update_with_callback)

    return register_callback


@pytest.fixture
def interrupted_run(call_before_step_13):
    call_before_step_13(lambda _: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        run("tiny.yaml", output="run")


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(
    "model_overrides",
    [*map(build_encoder_overrides, ENCODERS), SALIENCE_OVERRIDES],
    ids=[*ENCODERS, "salience"],
)
def test_resume_after_interrupt_gives_identical_weights(
    call_before_step_13, model_overrides, signal_number
):
    overrides = [*model_overrides, "training.monitor=loss", "training.max_steps=40"]
    uninterrupted = run("tiny.yaml", overrides)
    assert uninterrupted.metrics["training"]["best_step"] > 13
    call_before_step_13(lambda _: signal.raise_signal(signal_number))
    with pytest.raises(KeyboardInterrupt):
        run("tiny.yaml", overrides, output="run")
    assert read_checkpoint_step() == 13
    assert read_weights(run("tiny.yaml", overrides, output="run", resume=True)) == read_weights(
        uninterrupted
    )


def test_resumed_run_keeps_its_vocabulary(interrupted_run, monkeypatch):
    tokens = load_checkpoint(CHECKPOINT_PATH).vocabulary
    monkeypatch.setattr(TokenizedPairs, "counts", lambda _: {"other": 9})
    run_directory = run("tiny.yaml", output="run", resume=True).folder
    assert Summarizer.load(run_directory).model.vocabulary.tokens == tokens


def test_resume_after_sigkill_in_each_phase_gives_identical_weights():
    overrides = ["training.max_steps=300", "training.validate_every=300"]
    uninterrupted = run("tiny.yaml", overrides)
    overrides += ["training.checkpoint_every=1", "tracking.enabled=true"]
    for condition in (
        Path("run/run.json").exists,
        lambda: CHECKPOINT_PATH.exists() and read_checkpoint_step() > 40,
        lambda: Path("run/model").exists() or any(Path("run").glob(".model.*")),
    ):
        with start_cli_process(
            "run", "tiny.yaml", *overrides, "--output", "run", "--resume"
        ) as process:
            while not condition():
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.002)
            process.kill()
    resumed = run("tiny.yaml", overrides, output="run", resume=True)
    assert read_weights(resumed) == read_weights(uninterrupted)
    client = MlflowClient(f"sqlite:///{Path.cwd()}/mlflow.db")
    (tracked_run,) = client.search_runs([client.get_experiment_by_name("aes").experiment_id])
    assert (tracked_run.info.run_id, tracked_run.info.status) == (
        resumed.metrics["mlflow_run"],
        "FINISHED",
    )
    loss_history = client.get_metric_history(tracked_run.info.run_id, "train/loss")
    assert {point.step for point in loss_history} == set(range(10, 301, 10))


def test_resume_without_output_continues_the_newest_run(call_before_step_13):
    call_before_step_13(lambda _: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        run("tiny.yaml")
    resumed = run("tiny.yaml", resume=True)
    assert list(Path("runs").iterdir()) == [resumed.folder]
    assert run("tiny.yaml", resume=True) == resumed


def test_changed_setting_is_rejected(interrupted_run):
    with pytest.raises(InputError, match=r"training\.batch_size was 8 and is now 4"):
        run("tiny.yaml", ["training.batch_size=4"], output="run", resume=True)


def test_changed_data_is_rejected(interrupted_run):
    write_jsonl("train.jsonl", generate_rows(120, seed=9))
    with pytest.raises(InputError, match=r"the pairs of data\.train have changed"):
        run("tiny.yaml", output="run", resume=True)
    assert read_checkpoint_step() == 13


def test_locked_directory_is_rejected(interrupted_run):
    with FileLock("run/.lock"), pytest.raises(InputError, match="Another process"):
        run("tiny.yaml", output="run", resume=True)


def test_corrupt_checkpoint_is_rejected(interrupted_run):
    CHECKPOINT_PATH.write_bytes(CHECKPOINT_PATH.read_bytes()[:-9])
    with pytest.raises(InputError, match=r"checkpoint\.safetensors is corrupt"):
        run("tiny.yaml", output="run", resume=True)


def test_newer_checkpoint_format_is_rejected(interrupted_run):
    save_file({}, CHECKPOINT_PATH, {"format": "99"})
    with pytest.raises(InputError, match=r"has format 99.*Upgrade aes"):
        run("tiny.yaml", output="run", resume=True)


def test_non_finite_loss_keeps_the_last_checkpoint(call_before_step_13):
    call_before_step_13(lambda step: step.model.classifier.output.bias.data.fill_(torch.nan))
    with pytest.raises(AesError, match=r"stopped being finite.*lower training\.learning_rate"):
        run("tiny.yaml", CHECKPOINT_OVERRIDES, output="run")
    assert read_checkpoint_step() == 10


def test_out_of_memory_keeps_the_last_checkpoint(call_before_step_13):
    call_before_step_13(lambda _: torch.empty(1 << 60, dtype=torch.uint8))
    with pytest.raises(AesError, match=r"ran out of memory.*training\.batch_size"):
        run("tiny.yaml", CHECKPOINT_OVERRIDES, output="run")
    assert read_checkpoint_step() == 10


def test_run_resumes_after_a_full_disk(call_before_step_13):
    original_limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    call_before_step_13(
        lambda _: resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, original_limits[1]))
    )
    try:
        with pytest.raises(AesError, match=r"The disk is full.*--resume"):
            run("tiny.yaml", CHECKPOINT_OVERRIDES, output="run")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, original_limits)
    assert read_checkpoint_step() == 10
    assert read_weights(run("tiny.yaml", output="run", resume=True)) == read_weights(
        run("tiny.yaml")
    )
