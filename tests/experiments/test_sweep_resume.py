"""Resuming a killed sweep that uses a registered component and a tracking server."""

import json
import subprocess
import sys
from pathlib import Path

from mlflow import MlflowClient

from aes_core import run
from servers import kill_process_group, run_process, wait_until

SCRIPT = """
import os
import aes_core
from pydantic import Field
from aes_core.plugin import Selector, Settings
# These libraries set variables for their own use on import.
import nltk, torch._dynamo

@aes_core.register
class SteppedSelector(Selector):
    name = "stepped"

    class Config(Settings):
        step: int = Field(-1)

    def select(self, candidates, budget):
        return budget.fill(candidates.ranking[:: -self.config.step], candidates.total)

expected = dict(os.environ)
aes_core.sweep("sweep.yaml", output="out", resume=True)
changes = dict(os.environ.items() ^ expected.items())
# Libraries set these for their own use on import.
changes = [name for name in changes if not name.startswith(("KMP_", "_MLFLOW", "RAY_CLIENT_MODE"))]
assert not changes, changes
"""
SWEEP = """
recipe: tiny.yaml
set: {selector: stepped, tracking.enabled: true, training: {max_steps: 60, validate_every: 20}}
trials: 3
concurrent: 1
asha: null
space: {training.learning_rate: {low: 0.001, high: 0.1, log: true}}
"""


def read_trials():
    path = Path("out/trials.json")
    return json.loads(path.read_bytes())["trials"] if path.exists() else []


def test_resume_skips_finished_trials_and_restores_the_environment(
    loopback_namespace, project, stop_tracking_server
):
    Path("sweep.yaml").write_text(SWEEP)
    command = [sys.executable, "-c", SCRIPT]
    with run_process(command) as process:
        wait_until(lambda: any(trial["steps"] for trial in read_trials()[1:]), process)
        kill_process_group(process)
    trials_before = read_trials()
    assert [trial["outcome"] for trial in trials_before] == ["finished", "running"]

    subprocess.run(command, check=True)
    trials_after = read_trials()
    assert (trials_after[0], trials_after[1]["values"]) == (
        trials_before[0],
        trials_before[1]["values"],
    )
    assert [[step for step, _ in trial["curve"]] for trial in trials_after] == [[20, 40, 60]] * 3
    assert not Path("mlflow.db").exists()
    client = MlflowClient()
    runs = client.search_runs([client.get_experiment_by_name("aes").experiment_id])
    assert [tracked_run.info.status for tracked_run in runs] == ["FINISHED"] * 4

    # `aes run best.yaml` reproduces the weights of the best trial exactly.
    rerun = run("out/best.yaml", ["selector=top_k", "tracking.enabled=false"])
    weights_path = Path("model/weights.safetensors")
    assert (rerun.folder / weights_path).read_bytes() == ("out" / weights_path).read_bytes()
