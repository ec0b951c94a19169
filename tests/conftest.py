import ctypes
import logging
import os
import socket
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import hypothesis
import pytest
import torch
from click.testing import CliRunner

import factories
from aes_core import Summarizer, run
from aes_core.cli import main
from aes_core.console import log
from aes_core.interfaces.registry import create_registry
from servers import find_free_port, is_url_reachable, kill_process_group, run_process, wait_until

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.load_profile("seeded")


@sys.addaudithook
def _reject_remote_lookups(event, arguments):
    if event == "socket.getaddrinfo" and arguments[0] not in ("127.0.0.1", "localhost", None):
        pytest.fail(f"A test was about to look up {arguments[0]}.")


@pytest.fixture(scope="session", autouse=True)
def _set_environment(tmp_path_factory):
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    os.environ |= {
        "AES_CACHE": str(tmp_path_factory.mktemp("cache")),
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_MODEL_CATALOG_URI": "",
        "OMP_NUM_THREADS": "1",
        "RAY_worker_niceness": "0",  # or other tests would starve a sweep's trials
    }
    torch.set_num_threads(1)


@pytest.fixture(autouse=True)
def _isolate_directory_and_log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log.handlers, log.propagate = [], True
    log.setLevel(logging.INFO)


@pytest.fixture(autouse=True)
def _isolate_registry(monkeypatch):
    monkeypatch.delenv("AES_PLUGINS", raising=False)
    yield
    if create_registry().plugin_files or create_registry().list_registered_classes():
        create_registry.cache_clear()


@pytest.fixture
def loopback_namespace():
    """Moves the test, and all that it starts, into a network namespace that has only loopback."""
    libc, clone_newnet = ctypes.CDLL(None), 0x40000000
    if sys.platform != "linux":
        pytest.skip("needs Linux")
    with Path("/proc/thread-self/ns/net").open() as original_namespace:
        if libc.unshare(clone_newnet):
            pytest.skip("needs the right to make a network namespace: try `unshare -r make test`")
        try:
            subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
            assert [name for _, name in socket.if_nameindex() if _is_interface_up(name)] == ["lo"]
            yield
        finally:
            libc.setns(original_namespace.fileno(), clone_newnet)


def _is_interface_up(interface):
    return bool(subprocess.check_output(["ip", "link", "show", "dev", interface, "up"]).strip())


@pytest.fixture
def stop_tracking_server(monkeypatch, tmp_path_factory):
    """Starts a tracking server at MLFLOW_TRACKING_URI, and yields a function that kills it."""
    port, directory = find_free_port(), tmp_path_factory.mktemp("server")
    command = f"-m mlflow server --host 127.0.0.1 --port {port} --workers 1".split()
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with run_process([sys.executable, *command], env=environment, cwd=directory) as server:
        wait_until(lambda: is_url_reachable(f"http://127.0.0.1:{port}/health"), server)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        yield lambda: kill_process_group(server)


@pytest.fixture
def aes():
    """Runs the command in this process. An unhandled exception fails the test."""

    def invoke(*arguments, stdin=None):
        if "--plugin" in arguments:
            create_registry.cache_clear()  # as in a new process
        return CliRunner().invoke(main, list(map(str, arguments)), stdin, catch_exceptions=False)

    return invoke


@pytest.fixture
def project():
    factories.write_project(Path())


@pytest.fixture(scope="session")
def trained_run(tmp_path_factory):
    """A finished run."""
    directory = tmp_path_factory.mktemp("trained")
    factories.write_project(directory)
    with chdir(directory):
        return run("tiny.yaml", ["training.max_steps=200"], output=directory / "run")


@pytest.fixture(scope="session")
def summarizer(trained_run):
    return Summarizer.load(trained_run.folder, device="cpu")


@pytest.fixture
def install_plugin(tmp_path, monkeypatch):
    """Installs a plugin from its source as pip would: a module and its entry point."""
    site = tmp_path / "site"
    site.mkdir()

    def install(name, source):
        module = f"{name}_{abs(hash(source))}"
        (site / f"{module}.py").write_text(source)
        (info := site / f"aes_{name}-1.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: aes-{name}\nVersion: 1\n")
        (info / "entry_points.txt").write_text(f"[aes.plugins]\n{name} = {module}\n")
        monkeypatch.syspath_prepend(site)
        create_registry.cache_clear()

    yield install
    create_registry.cache_clear()
