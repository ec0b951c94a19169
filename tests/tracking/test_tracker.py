from pathlib import Path

import pytest
from mlflow import MlflowClient

from aes_core import InputError, Summarizer, run
from aes_core.errors import AesError
from aes_core.training.trainer import Trainer
from factories import ARTICLE, start_cli_process
from servers import find_free_port

pytestmark = pytest.mark.usefixtures("project")

TRACKING_OVERRIDES = ["tracking.enabled=true"]


def create_local_client():
    return MlflowClient(f"sqlite:///{Path.cwd()}/mlflow.db")


def test_store_contains_parameters_metrics_recipe_and_model():
    result = run("tiny.yaml", TRACKING_OVERRIDES)
    client, run_id = create_local_client(), result.metrics["mlflow_run"]
    tracked_run = client.get_run(run_id)
    assert tracked_run.info.status == "FINISHED"
    assert tracked_run.data.params["sentence_encoder.type"] == "cnn"
    assert tracked_run.data.metrics["test/rouge1"] == result.metrics["systems"]["model"]["rouge1"]
    assert (
        tracked_run.data.metrics["test/lead_rouge1"] == result.metrics["systems"]["lead"]["rouge1"]
    )
    for metric_name in ("train/loss", "validation/pair_accuracy", "validation/rouge2"):
        assert [point.step for point in client.get_metric_history(run_id, metric_name)] == [10, 20]
    assert tracked_run.data.metrics["best/rouge1"] == result.metrics["validation"]["rouge1"]
    artifact_directory = Path(client.download_artifacts(run_id, ""))
    assert (artifact_directory / "recipe.yaml").read_text() == (
        result.folder / "recipe.yaml"
    ).read_text()
    assert "Length of the summaries" in (artifact_directory / "report.html").read_text()
    client.create_registered_model("ferry")
    client.create_model_version("ferry", f"runs:/{run_id}/model", run_id)
    client.set_registered_model_alias("ferry", "best", "1")
    logged_model = client.create_logged_model(tracked_run.info.experiment_id)
    client.log_model_artifacts(logged_model.model_id, str(result.folder / "model"))
    expected = Summarizer.load(result.folder).summarize(ARTICLE)
    for uri in (
        f"runs:/{run_id}",
        f"runs:/{run_id}/model",
        "models:/ferry/1",
        "models:/ferry@best",
        "models:/ferry/latest",
        f"models:/{logged_model.model_id}",
    ):
        assert Summarizer.load(uri).summarize(ARTICLE) == expected
    with pytest.raises(InputError, match="MLflow has no model at runs:/nothing"):
        Summarizer.load("runs:/nothing")


def test_read_only_commands_do_not_create_a_store(aes):
    for command in (["runs"], ["ui"], ["summarize", "tiny.yaml", "--model", "runs:/a"]):
        result = aes(*command)
        assert result.exit_code == 2
        assert "No run is tracked here" in result.stderr
    assert not Path("mlflow.db").exists()


def test_concurrent_runs_share_a_new_cache_and_store(monkeypatch):
    monkeypatch.setenv("AES_CACHE", "cache")
    for process in [start_cli_process("run", "tiny.yaml", *TRACKING_OVERRIDES) for _ in range(3)]:
        _, stderr = process.communicate()
        assert process.returncode == 0, stderr
    experiment_id = create_local_client().get_experiment_by_name("aes").experiment_id
    statuses = [
        tracked_run.info.status
        for tracked_run in create_local_client().search_runs([experiment_id])
    ]
    assert statuses == ["FINISHED"] * 3
    assert len(list(Path("runs").glob("*/model"))) == 3
    assert len(list(Path("cache/tokens").iterdir())) == 1


def test_server_failure_does_not_stop_training(stop_tracking_server, monkeypatch, caplog):
    first_run_id = run("tiny.yaml", TRACKING_OVERRIDES).metrics["mlflow_run"]
    assert Summarizer.load(f"runs:/{first_run_id}").summarize(ARTICLE).sentences
    train = Trainer.train
    monkeypatch.setattr(
        Trainer, "train", lambda *arguments: stop_tracking_server() or train(*arguments)
    )
    result = run("tiny.yaml", TRACKING_OVERRIDES)
    assert result.metrics["training"]["steps"] == 20
    assert caplog.text.count("MLflow failed") == 1
    assert f"aes sync {result.folder}" in caplog.text
    assert Summarizer.load(result.folder).summarize(ARTICLE).sentences


def test_unreachable_server_fails_before_training(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{find_free_port()}")
    with pytest.raises(AesError, match=r"(?s)Cannot begin a run in MLflow.*tracking\.enabled"):
        run("tiny.yaml", TRACKING_OVERRIDES)
    assert not Path("runs").exists()
