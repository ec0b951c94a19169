"""Two real Ray nodes, in a network namespace that has only loopback."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from factories import generate_rows, start_cli_process, write_jsonl
from servers import kill_process_group, run_process, wait_until

ADDRESS = "127.0.0.2:6390"
RAY_START_COMMAND = [Path(sys.executable).with_name("ray"), "start", "--block"]
# On the second node, this selector blocks while the file `block` exists. Otherwise it kills its
# worker once, after a trial's first validation.
FAULT_INJECTION_PLUGIN = """
import itertools, os, pathlib, time
from aes_core.plugin import Selector

CALL_COUNTER = itertools.count()

class FaultInjectionSelector(Selector):
    name = "fault_injection"

    def select(self, candidates, budget):
        is_second_node = os.environ.get("NODE") == "second"
        if is_second_node and pathlib.Path("block").exists():
            pathlib.Path("blocked").touch()
            time.sleep(600)
        if is_second_node and next(CALL_COUNTER) == 30 and not os.path.exists("died"):
            pathlib.Path("died").touch()
            os.kill(os.getpid(), 9)
        return budget.fill(candidates.ranking, candidates.total)
"""


@pytest.fixture
def start_node(loopback_namespace, project, monkeypatch):
    """Yield a function that starts a node. The one named "head" must be the first."""
    with ExitStack() as stack:
        home = stack.enter_context(TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True))
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        monkeypatch.setenv("RAY_AUTH_TOKEN", os.urandom(32).hex())
        environment = os.environ | {
            "HOME": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1",  # `ray start` joins no cluster without it
            "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
            "RAY_health_check_period_ms": "500",
            "RAY_health_check_initial_delay_ms": "0",
            "PYTHONUNBUFFERED": "1",
        }

        def start_process(name, host, cpu_count, wrapper=()):
            role = [f"--address={ADDRESS}"]
            if name == "head":
                role = ["--head", "--port=6390", "--include-dashboard=false", f"--temp-dir={home}"]
            command = [*wrapper, *RAY_START_COMMAND, *role, f"--num-cpus={cpu_count}"]
            log = stack.enter_context(Path(f"{name}.log").open("w"))
            command = [*command, f"--node-ip-address={host}", "--object-store-memory=200000000"]
            process = stack.enter_context(
                run_process(command, env=environment | {"NODE": name}, stdout=log)
            )
            wait_until(lambda: "runtime started" in Path(f"{name}.log").read_text(), process)
            return process

        yield start_process


@pytest.fixture
def second_node(start_node):
    """Start a head node, and return a second node that does not share the directory `private`."""
    Path("private").mkdir()
    start_node("head", "127.0.0.2", cpu_count=1)
    wrapper = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none private && exec "$@"', "sh"]
    return start_node("second", "127.0.0.3", cpu_count=1, wrapper=wrapper)


def test_sweep_in_a_job_waits_for_a_node_if_the_head_has_no_cpu(start_node):
    start_node("head", "127.0.0.2", cpu_count=0)
    Path("sweep.yaml").write_text("recipe: tiny.yaml\ntrials: 2\nasha: null\nspace: {seed: [1, 2]}")
    job_environment = os.environ | {"RAY_ADDRESS": ADDRESS}
    with start_cli_process("sweep", "sweep.yaml", "--output", "out", env=job_environment) as sweep:
        assert any("no node with a CPU. Waiting" in line for line in sweep.stderr)
        start_node("second", "127.0.0.3", cpu_count=1)  # as an autoscaler would
        stderr = sweep.stderr.read()
    assert sweep.returncode == 0, stderr
    assert "2 trials, 2 at once" in stderr  # The queued trial is demand for another node.
    trials = json.loads(Path("out/trials.json").read_bytes())["trials"]
    assert [trial["outcome"] for trial in trials] == ["finished"] * 2


def test_sweep_and_summarize_recover_from_worker_and_node_failures(second_node, aes):
    Path("fault_injection.py").write_text(FAULT_INJECTION_PLUGIN)
    Path("sweep.yaml").write_text("recipe: tiny.yaml\ntrials: 2\nasha: null\nspace: {seed: [1, 2]}")
    cluster_options = ["--address", ADDRESS, "--plugin", "fault_injection.py"]
    with start_cli_process(
        "sweep", "sweep.yaml", *cluster_options, "--output", "private/out"
    ) as process:
        assert "does not share" in process.communicate()[1]
        assert process.returncode == 2
    with start_cli_process(
        "sweep", "sweep.yaml", "selector=fault_injection", *cluster_options, "--output", "out"
    ) as sweep:
        stderr = sweep.communicate()[1]
        assert sweep.returncode == 0, stderr
    assert "2 trials, 2 at once" in stderr
    trials = json.loads(Path("out/trials.json").read_bytes())["trials"]
    assert Path("died").exists()
    assert [[step for step, _ in trial["curve"]] for trial in trials] == [[10, 20]] * 2

    write_jsonl(
        "corpus.jsonl", [{"id": index} | row for index, row in enumerate(generate_rows(6000))]
    )
    command = ["summarize", "corpus.jsonl", "--model", "out", "--format", "json"]
    Path("block").touch()
    with start_cli_process(*command, *cluster_options, "--output", "distributed.jsonl") as process:
        wait_until(Path("blocked").exists, process)
        kill_node(second_node)
        local_output = aes(*command, "--plugin", "fault_injection.py").stdout
        stderr = process.communicate()[1]
        assert process.returncode == 0, stderr
    assert [json.loads(line)["id"] for line in local_output.splitlines()] == list(range(6000))
    assert Path("distributed.jsonl").read_text() == local_output


def test_summarize_sends_a_model_that_is_one_recipe_file(start_node, aes):
    start_node("head", "127.0.0.2", cpu_count=1)
    command = ["summarize", "test.jsonl", "--model", "lexrank"]
    with start_cli_process(*command, "--address", ADDRESS, "--output", "out.txt") as process:
        stderr = process.communicate()[1]
    assert process.returncode == 0, stderr
    assert Path("out.txt").read_text() == aes(*command).stdout


def test_run_trains_on_both_nodes(second_node):
    command = ["run", "tiny.yaml", "training.workers=2", "--address", ADDRESS, "--output", "out"]
    with start_cli_process(*command) as process:
        stderr = process.communicate()[1]
    assert process.returncode == 0, stderr
    assert "on 2 cpu workers" in stderr
    assert json.loads(Path("out/metrics.json").read_bytes())["training"]["steps"] == 20


def kill_node(process):
    subprocess.run(["pkill", "-9", "--session", str(process.pid)], check=True)
    kill_process_group(process)


def test_unreachable_address_is_rejected(aes, loopback_namespace):
    Path("a.txt").write_text("A b.")
    for address in ("127.0.0.1:6390", "nowhere"):
        result = aes("summarize", "a.txt", "--address", address)
        assert result.exit_code == 2
        assert f"--address {address}" in result.stderr
