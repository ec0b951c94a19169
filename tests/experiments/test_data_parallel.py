"""`training.workers` on a real Ray Train, in a network namespace that has only loopback."""

import json
import subprocess
from pathlib import Path

from aes_core.tracking.store import create_client, get_store_uri
from factories import start_cli_process

LAN_ADDRESS = "10.9.8.7"
FAULT_INJECTION_PLUGIN = """
import os, pathlib, subprocess
from aes_core.plugin import Callback

class FaultInjectionCallback(Callback):
    name = "fault_injection"

    def on_step_end(self, context):
        path = pathlib.Path("listeners.txt")
        if context.rank == 1 and context.step == 15 and not path.exists():
            path.write_bytes(subprocess.check_output(["ss", "-ltnH"]))
            os.kill(os.getpid(), 9)
"""


def test_run_on_two_workers_resumes_after_one_is_killed(loopback_namespace, project):
    # Inside the namespace, this gives Ray and Gloo a non-loopback address to choose.
    subprocess.run(f"ip address add {LAN_ADDRESS}/32 dev lo".split(), check=True)
    subprocess.run(f"ip route add default dev lo src {LAN_ADDRESS}".split(), check=True)
    Path("fault_injection.py").write_text(FAULT_INJECTION_PLUGIN)
    overrides = [
        "training={workers: 2, checkpoint_every: 10}",
        "callbacks=[fault_injection]",
        "tracking.enabled=true",
    ]
    options = ["--plugin", "fault_injection.py", "--output", "out"]
    with start_cli_process("run", "tiny.yaml", *overrides, *options) as process:
        stderr = process.communicate()[1]
    assert process.returncode == 0, stderr
    assert "on 2 cpu workers" in stderr
    assert stderr.count("A worker died") == 1
    assert stderr.count("Resuming after step 10.") == 1
    assert json.loads(Path("out/metrics.json").read_bytes())["training"]["steps"] == 20
    assert not Path("out/.workers").exists()

    listeners = Path("listeners.txt").read_text().splitlines()
    hosts = {line.split()[3].rpartition(":")[0] for line in listeners}
    assert hosts
    assert hosts <= {"127.0.0.1", "[::1]", "[::ffff:127.0.0.1]"}

    client = create_client(get_store_uri())
    experiment_ids = [experiment.experiment_id for experiment in client.search_experiments()]
    (mlflow_run,) = client.search_runs(experiment_ids)
    assert mlflow_run.info.status == "FINISHED"
    for name in ("train/loss", "validation/rouge1"):
        history = client.get_metric_history(mlflow_run.info.run_id, name)
        assert sorted(point.step for point in history) == [10, 20]


def test_exception_in_a_worker_fails_the_run_without_a_restart(loopback_namespace, project):
    source = FAULT_INJECTION_PLUGIN.replace("os.kill(os.getpid(), 9)", "raise KeyError('injected')")
    Path("fault_injection.py").write_text(source)
    arguments = [
        "training.workers=2",
        "callbacks=[fault_injection]",
        "--plugin",
        "fault_injection.py",
    ]
    with start_cli_process("run", "tiny.yaml", *arguments) as process:
        stderr = process.communicate()[1]
    assert process.returncode == 1
    assert "KeyError: 'injected'" in stderr
    assert "A worker died" not in stderr
