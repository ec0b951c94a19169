"""Results, files and devices under default settings."""

import itertools
import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from aes_core import InputError, Summarizer, register, run
from aes_core.model.device import select_device
from aes_core.plugin import Loss, Objective, cached
from aes_core.storage import replace_atomically
from aes_core.training.plan import RunOptions, resolve_recipe
from aes_core.training.python_state import snapshot_python_state
from factories import (
    ARTICLE,
    SALIENCE_OVERRIDES,
    build_encoder_overrides,
    build_random_model,
    generate_rows,
    start_cli_process,
    write_jsonl,
)

pytestmark = pytest.mark.usefixtures("project")


@pytest.fixture
def rising_metric_overrides():
    """Overrides for an objective whose metric "mse" is larger at each validation."""

    @register
    class RisingObjective(Objective):
        name = "rising"
        calls = itertools.count()

        def forward(self, pairs):
            metrics = {"mse": torch.tensor(next(self.calls)), "loss": torch.tensor(99.0)}
            return Loss(pairs.documents.vectors.square().mean(), metrics)

    return ["objectives=[rising]"]


def test_monitored_metric_needs_a_direction(rising_metric_overrides):
    with pytest.raises(InputError, match='"mse" has no direction'):
        run("tiny.yaml", [*rising_metric_overrides, "training.monitor=mse"])


@pytest.mark.parametrize(("direction", "best_step"), [("minimize", 10), ("maximize", 20)])
def test_direction_selects_the_weights(rising_metric_overrides, direction, best_step):
    overrides = [
        *rising_metric_overrides,
        "training.monitor=mse",
        f"training.direction={direction}",
    ]
    assert run("tiny.yaml", overrides).metrics["training"]["best_step"] == best_step


def test_metric_named_loss_does_not_replace_the_total(rising_metric_overrides):
    validation = run("tiny.yaml", rising_metric_overrides).metrics["validation"]
    assert validation["loss"] < validation["rising_loss"] == pytest.approx(99)


def test_validation_batches_are_augmented():
    @register
    class InsertingObjective(Objective):
        name = "inserting"

        def augment(self, documents, summaries):
            return documents.inserting([(0, 0, "Share this")])

        def forward(self, pairs):
            inserted_count = torch.tensor(pairs.document_batch.inserted.sum())
            return Loss(pairs.documents.vectors.mean(), {"inserted_count": inserted_count})

    validation = run("tiny.yaml", ["objectives=[inserting]"]).metrics["validation"]
    assert validation["inserted_count"] == pytest.approx(1)


@pytest.mark.parametrize("value", [0.9, [0.9], {"temperature": 0.9}, torch.tensor(0.9)], ids=str)
def test_snapshot_detects_changed_python_state(value):
    model = build_random_model(*build_encoder_overrides("cnn"))
    model.sentence_encoder.temperature = 1.0
    before = snapshot_python_state(model)
    assert snapshot_python_state(model) == before
    model.sentence_encoder.temperature = value
    assert snapshot_python_state(model) != before


def test_unusable_gpu_falls_back_to_the_cpu(monkeypatch, caplog):
    def raise_kernel_error(*arguments, **options):
        raise RuntimeError("no kernel image is available")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", raise_kernel_error)
    assert select_device().type == "cpu"
    assert "no kernel image" in caplog.text
    with pytest.raises(InputError, match="cannot use cuda"):
        select_device("cuda")


@pytest.mark.parametrize(
    "command", ["summarize test.jsonl", "evaluate test.jsonl", "run tiny.yaml"]
)
def test_device_option_is_applied(aes, command):
    assert 'no device "cuda:99"' in aes(*command.split(), "--device", "cuda:99").stderr


def test_start_from_supplies_the_architecture(trained_run):
    recipe = resolve_recipe(
        "shte_newsroom", [f"start_from={trained_run.folder}"], RunOptions()
    ).dump()
    assert recipe["document_encoder"]["type"] == "cnn"
    assert recipe["scorer"]["type"] == "activation_norm"


@pytest.mark.parametrize(
    "arguments", ["shte_newsroom --sample", "salience", "salience start_from=news-en"]
)
def test_training_needs_no_gensim(aes, monkeypatch, arguments):
    monkeypatch.setattr("aes_core.components.gensim_install.has_gensim", lambda: False)
    result = aes("run", *arguments.split(), "training.max_steps=1", "tracking.enabled=false")
    assert result.exit_code == 0, result.stderr


def test_vocabulary_omits_rare_identifiers():
    signature = " Call 5550142987 about case ab4471x9."
    pairs = [row | {"text": row["text"] + signature} for row in generate_rows(10)]
    pairs[0]["text"] += " Quillfeather signed. Quillfeather left. Quillfeather paid in 2024."
    write_jsonl("train.jsonl", pairs)
    result = run("tiny.yaml", [*SALIENCE_OVERRIDES, "embedder.min_count=3"])
    tokens = Summarizer.load(result.folder).model.vocabulary.tokens
    assert {"call", "5550142987", "ab4471x9", "quillfeather"} & set(tokens) == {"call"}


def test_run_restores_environment_variables():
    # A new process, because earlier tests may already have set the variables.
    script = """
import os
from aes_core import run
# These libraries set variables for their own use on import.
import nltk, torch._dynamo

expected = dict(os.environ)
run("tiny.yaml", ["tracking.enabled=true"])
changes = dict(os.environ.items() ^ expected.items())
# Libraries set these for their own use on import.
changes = [name for name in changes if not name.startswith(("KMP_", "_MLFLOW", "RAY_CLIENT_MODE"))]
assert not changes, changes
"""
    environment = {name: os.environ[name] for name in ("AES_CACHE", "OMP_NUM_THREADS", "PATH")}
    result = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr


def test_cache_is_private(monkeypatch):
    monkeypatch.setenv("AES_CACHE", "cache")
    Path("cache/tokens").mkdir(0o755, parents=True)
    assert stat.S_IMODE(cached("tokens", 1, lambda directory: None).parent.stat().st_mode) == 0o700


def test_concurrent_writers_do_not_share_a_temporary_file():
    with replace_atomically(Path("out")) as first_path:
        first_path.write_text("first")
        with replace_atomically(Path("out")) as second_path:
            second_path.write_text("second")
    assert Path("out").read_text() == "first"


def test_output_does_not_overwrite_standard_input():
    Path("a.txt").write_text(ARTICLE)
    with Path("a.txt").open() as file:
        error_text = start_cli_process("summarize", "--output", "a.txt", stdin=file).communicate()[
            1
        ]
    assert "is also an input" in error_text
    assert Path("a.txt").read_text() == ARTICLE


def test_output_does_not_overwrite_the_model(aes, trained_run):
    shutil.copytree(trained_run.folder / "model", "model")
    result = aes(
        "summarize", "test.jsonl", "--model", "model", "--output", "model/weights.safetensors"
    )
    assert "is also an input" in result.stderr
