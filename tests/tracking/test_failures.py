import logging
import math
import os
import shutil
import socket
import sqlite3
from contextlib import closing
from functools import partialmethod
from pathlib import Path

import pytest
from alembic import command as alembic_command
from mlflow import MlflowClient, MlflowException

from aes_core import Summarizer, run
from aes_core.tracking.store import create_client, get_store_uri, mlflow_context
from aes_core.tracking.tracker import RunMetadata, has_unsent_results, open_tracker
from factories import ARTICLE
from servers import find_free_port

RUN_DIRECTORY = Path("run")


@pytest.fixture(autouse=True)
def _create_run_directory(_isolate_directory_and_log):
    RUN_DIRECTORY.mkdir()
    (RUN_DIRECTORY / "run.json").write_text("{}")


def make_metadata(key):
    return RunMetadata(key, key, {"top[k]": "1"}, {})


def track_run(key="parent", experiment="aes", metrics=None):
    tracker = open_tracker(experiment)
    with tracker.track_run(RUN_DIRECTORY, make_metadata(key)):
        tracker.log_artifact(RUN_DIRECTORY / "run.json")
        tracker.log(1, metrics or {"loss": 1.0})
    return get_client().get_run(tracker.run_id)


def get_client():
    return create_client(get_store_uri())


def raise_connection_error(*args, **kwargs):
    raise ConnectionError("unavailable")


def test_interrupted_creation_leaves_no_database(monkeypatch):
    def raise_interrupt(*args):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(alembic_command, "upgrade", raise_interrupt)
        with pytest.raises(KeyboardInterrupt):
            open_tracker("aes")
    assert not Path("mlflow.db").exists()


@pytest.mark.parametrize("revision", ["+1", "+10"])
def test_incomplete_database_is_replaced(monkeypatch, revision):
    upgrade = alembic_command.upgrade
    with monkeypatch.context() as patch:
        patch.setattr(alembic_command, "upgrade", lambda config, _: upgrade(config, revision))
        with pytest.raises(MlflowException, match="out-of-date"):
            MlflowClient(f"sqlite:///{Path.cwd()}/./mlflow.db")  # Bypasses the engine cache.
    assert track_run().info.status == "FINISHED"
    assert Path("mlflow.db.incomplete").exists()


def test_unreadable_database_with_runs_is_not_replaced(aes):
    with closing(sqlite3.connect("mlflow.db")) as connection:
        connection.executescript("CREATE TABLE runs (a); INSERT INTO runs VALUES (1)")
    assert aes("runs").exit_code == 1
    with closing(sqlite3.connect("mlflow.db")) as connection:
        assert connection.execute("SELECT a FROM runs").fetchall() == [(1,)]


def test_store_works_after_a_move_between_paths_with_url_delimiters(project, monkeypatch):
    old_directory, new_directory = Path("a%41?b #c").absolute(), Path("d%20?e").absolute()
    old_directory.mkdir()
    recipe = Path("tiny.yaml").absolute()
    for path in Path().glob("*.jsonl"):
        shutil.copy(path, old_directory)
    monkeypatch.chdir(old_directory)
    run_id = run(recipe, ["tracking.enabled=true"]).metrics["mlflow_run"]
    monkeypatch.chdir(old_directory.rename(new_directory))
    assert Summarizer.load(f"runs:/{run_id}").summarize(ARTICLE).sentences
    run(recipe, ["tracking.enabled=true"])
    assert len(list(Path("mlartifacts").glob("*/artifacts/model/MLmodel"))) == 2
    assert list(new_directory.parent.rglob("mlflow.db")) == [new_directory / "mlflow.db"]
    assert not old_directory.exists()


def test_invalid_metric_names_are_sanitized():
    metrics = {"recall@3": 1.0, "a[0]+b": 2.0, "a//b/": 3.0, "x" * 300: 4.0}
    expected = {"recall_at_3": 1.0, "a_0__b": 2.0, "a/_/b/_": 3.0, "x" * 250: 4.0}
    assert track_run(metrics=metrics).data.metrics == expected


def test_failed_upload_blocks_nothing_and_is_synced(aes, monkeypatch, caplog):
    with monkeypatch.context() as patch:
        patch.setattr(MlflowClient, "log_artifact", raise_connection_error)
        tracked_run = track_run()
        assert "aes sync run" in caplog.text
        assert aes("sync", RUN_DIRECTORY).exit_code == 1
    assert tracked_run.info.status == "FINISHED"
    assert tracked_run.data.metrics == {"loss": 1.0}
    assert aes("sync", RUN_DIRECTORY).exit_code == 0
    assert [file.path for file in get_client().list_artifacts(tracked_run.info.run_id)] == [
        "run.json"
    ]
    assert "nothing to send" in aes("sync", RUN_DIRECTORY).stderr


def test_unresponsive_server_costs_one_timeout_and_trials_are_synced(aes, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "3")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    parent = open_tracker("aes")
    with socket.create_server(("127.0.0.1", 0)) as listener, monkeypatch.context() as patch:
        remote_client = MlflowClient(f"http://127.0.0.1:{listener.getsockname()[1]}")
        with parent.track_run(RUN_DIRECTORY, make_metadata("parent")):
            patch.setattr(parent._client, "_tracking_client", remote_client._tracking_client)
            for key in ("trial-1", "trial-2"):
                trial = parent.start_child(make_metadata(key))
                trial.log(1, {"loss": 1.0, "diverged": math.nan})
                trial.log_artifact(RUN_DIRECTORY / "run.json")
                trial.set_status("FINISHED")
                trial.set_tags({"aes.outcome": "stopped"})
        listener.setblocking(False)
        listener.accept()[0].close()
        with pytest.raises(BlockingIOError):
            listener.accept()
    moved_directory = RUN_DIRECTORY.rename("moved")
    assert aes("sync", moved_directory).exit_code == 0
    assert not has_unsent_results(moved_directory)
    assert get_client().get_run(parent.run_id).info.status == "FINISHED"
    trials = get_client().search_runs(["1"], f"tags.mlflow.parentRunId = '{parent.run_id}'")
    assert [trial.info.status for trial in trials] == ["FINISHED"] * 2
    assert [trial.data.metrics["loss"] for trial in trials] == [1.0] * 2
    assert [trial.data.params for trial in trials] == [{"top_k_": "1"}] * 2


def test_resumed_run_sends_queued_results(monkeypatch):
    tracker = open_tracker("aes")
    with monkeypatch.context() as patch, tracker.track_run(RUN_DIRECTORY, make_metadata("parent")):
        patch.setattr(MlflowClient, "log_batch", raise_connection_error)
        tracker.log(0, {"queued": 2.0})
    assert track_run().data.metrics == {"queued": 2.0, "loss": 1.0}


def test_sync_rejects_a_directory_without_a_run(aes):
    assert aes("sync", ".").exit_code == 2


@pytest.mark.parametrize("password", ["s3cret", "s3cret%40x"])
@pytest.mark.parametrize(
    "command", ["runs", "ui", "run tiny.yaml tracking.enabled=true", "summarize - --model runs:/a"]
)
def test_password_is_not_printed(project, aes, monkeypatch, command, password):
    monkeypatch.setenv(
        "MLFLOW_TRACKING_URI", f"http://user:{password}@127.0.0.1:{find_free_port()}"
    )
    output = aes(*command.split(), stdin=ARTICLE).output
    assert "MLflow" in output or "MLFLOW" in output
    assert "s3cret" not in output


def test_password_is_not_logged(monkeypatch, caplog):
    uri = "postgresql://user:s3cret@127.0.0.1/runs"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    with mlflow_context():
        logging.getLogger("library").error("Cannot open %s", uri, exc_info=ValueError(uri))
    assert "user:***@" in caplog.text
    assert "s3cret" not in caplog.text


def test_listing_reads_all_pages(aes, monkeypatch):
    for index in range(3):
        track_run(f"run-{index}", experiment=f"experiment-{index}")
    for name in ("search_runs", "search_experiments"):
        monkeypatch.setattr(
            MlflowClient, name, partialmethod(getattr(MlflowClient, name), max_results=1)
        )
    rows = aes("runs").stdout.splitlines()[2:]
    assert [row.split()[0] for row in rows] == ["run-0", "run-1", "run-2"]


def test_environment_is_restored(monkeypatch):
    monkeypatch.delenv("MLFLOW_HTTP_REQUEST_TIMEOUT", raising=False)
    expected = dict(os.environ)
    track_run()
    assert dict(os.environ) == expected
