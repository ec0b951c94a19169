"""End-to-end test of run, sweep, summarize, serving and the UI, with network calls traced."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from mlflow import MlflowClient
from playwright.sync_api import sync_playwright

from aes_core import Summarizer
from factories import ARTICLE
from servers import is_url_reachable, run_process, wait_until

PLUGIN = """
from aes_core.plugin import Encoding, SentenceEncoder

class MeanEncoder(SentenceEncoder):
    name = "mean"

    def __init__(self, config, input_dim):
        super().__init__(config, input_dim)
        self.output_dim = input_dim

    def forward(self, sequences, branch):
        return Encoding(sequences.mean())

class FailingEncoder(MeanEncoder):
    name = "failing"

    def forward(self, sequences, branch):
        assert not self.training, "training failure"
        return super().forward(sequences, branch)
"""
SWEEP = """
recipe: tiny.yaml
set: {tracking.enabled: true, training: {max_steps: 60, validate_every: 20}}
trials: 6
concurrent: 1
space:
  training.learning_rate: [1.0e-6, 0.03]
  sentence_encoder: [{type: cnn, dim: 8}, mean, failing]
"""
STRACE_COMMAND = (
    "strace -f --seccomp-bpf -qq -e signal=none -e trace=bind,connect,sendto,sendmsg,sendmmsg"
)


def build_traced_command(*arguments):
    """Return the strace command for `aes ARGUMENTS`, with the MLFLOW_* variables unset."""
    unset_options = [f"--unset={name}" for name in os.environ if name.startswith("MLFLOW")]
    strace_command = [*STRACE_COMMAND.split(), "-o", f"{arguments[0]}.trace"]
    return ["env", *unset_options, *strace_command, sys.executable, "-m", "aes_core", *arguments]


def run_traced_command(*arguments):
    result = subprocess.run(build_traced_command(*arguments), capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.skipif(
    not all(map(shutil.which, ["strace", "chromium"])), reason="needs strace and chromium"
)
def test_workflow_uses_only_loopback_addresses(loopback_namespace, project, aes):
    Path("encoders.py").write_text(PLUGIN)
    Path("sweep.yaml").write_text(SWEEP)
    Path("a.txt").write_text(ARTICLE)
    run_traced_command("run", "tiny.yaml", "tracking.enabled=true", "--output", "single")
    sweep_output = run_traced_command(
        "sweep", "sweep.yaml", "--plugin", "encoders.py", "--output", "ferries"
    )
    single_run_id = json.loads(Path("single/metrics.json").read_bytes())["mlflow_run"]
    model_uri = f"runs:/{single_run_id}/model"
    serve_command = f"-m mlflow models serve -m {model_uri} --env-manager local --port 5001"
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    with (
        run_process(build_traced_command("ui"), stderr=subprocess.PIPE, text=True) as ui,
        run_process([sys.executable, *serve_command.split()], env=environment) as server,
    ):
        best_run_id = check_sweep(sweep_output, single_run_id)
        summary = run_traced_command(
            "summarize", "a.txt", "--model", f"runs:/{best_run_id}", "--plugin", "encoders.py"
        )
        assert (
            summary
            == aes("summarize", "a.txt", "--model", "ferries", "--plugin", "encoders.py").stdout
        )
        assert [line.split()[0] for line in aes("runs").stdout.splitlines()[2:]] == [
            "single",
            "ferries",
            *"└" * 6,
        ]
        wait_until(lambda: is_url_reachable("http://127.0.0.1:5001/ping"), server)
        check_serving()
        wait_until(lambda: is_url_reachable("http://127.0.0.1:5000/health"), ui)
        with pytest.raises(HTTPError, match="403"):
            urlopen(Request("http://127.0.0.1:5000/", headers={"Host": "other.invalid"}))
        records = json.loads(aes("runs", "--format", "json").stdout)
        check_leaderboard(re.search(r"http\S+", ui.stderr.readline())[0], records)
    check_traces()


def check_sweep(sweep_output, single_run_id):
    trials = json.loads(Path("ferries/trials.json").read_bytes())["trials"]
    assert len({str(trial["values"]) for trial in trials}) == 6
    for trial in trials:
        is_failing = trial["values"]["sentence_encoder"] == "failing"
        assert (trial["outcome"] == "failed") == is_failing
        assert ("training failure" in trial["error"]) == is_failing
    assert any(trial["outcome"] == "stopped" and trial["steps"] == 20 for trial in trials)
    best_trial = max(trials, key=lambda trial: trial["best"].get("rouge1", 0))
    assert sweep_output.splitlines()[2].split()[0] == str(best_trial["number"])

    client = MlflowClient(f"sqlite:///{Path.cwd()}/mlflow.db")
    runs = client.search_runs([client.get_experiment_by_name("aes").experiment_id])
    (parent,) = (run for run in runs if run.info.run_name == "ferries")
    children = [
        run for run in runs if run.data.tags.get("mlflow.parentRunId") == parent.info.run_id
    ]
    assert sorted(run.info.status for run in children) == ["FAILED"] * 2 + ["FINISHED"] * 4
    (best_run,) = (run for run in children if "test/rouge1" in run.data.metrics)
    assert best_run.info.run_name.startswith(f"trial-{best_trial['number']} learning_rate=0.03")
    assert best_run.data.params["training.learning_rate"] == "0.03"
    assert best_run.data.metrics.keys() == client.get_run(single_run_id).data.metrics.keys()
    return best_run.info.run_id


def check_serving():
    expected = Summarizer.load("single").summarize(ARTICLE, 1).text
    for body in (
        {"inputs": [ARTICLE]},
        {"inputs": {"text": [ARTICLE], "sentences": 1}},
        {"dataframe_records": [{"text": ARTICLE, "sentences": 1}, {"text": "Hi."}]},
    ):
        headers = {"Content-Type": "application/json"}
        request = Request("http://127.0.0.1:5001/invocations", json.dumps(body).encode(), headers)
        with urlopen(request) as response:
            prediction = json.load(response)["predictions"][0]
        assert expected in prediction["summary"]
        assert len(prediction["sentences"]) == (1 if "sentences" in str(body) else 2)


def check_leaderboard(url, records):
    """Also write compare.png, the source of docs/compare.png, to the working directory."""
    scores = {record["name"]: record["metrics"].get("best/rouge1", 0) for record in records}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1700, "height": 640})
        page.set_default_timeout(120_000)
        page.goto(url)

        def get_cell(row_index, column):
            return page.locator(f'[row-index="{row_index}"] [col-id="{column}"]')

        expected_scores = sorted(filter(None, scores.values()), reverse=True)
        for index, expected in enumerate(expected_scores):
            score_text = get_cell(index, "metrics.`best/rouge1`").inner_text()
            assert float(score_text) == pytest.approx(expected)
            name_text = get_cell(index, "attributes.`Run Name`").inner_text()
            assert scores[name_text.splitlines()[-1]] == expected  # The first line is its colour.
        assert float(get_cell(0, "params.`training.learning_rate`").inner_text()) >= 0.01
        page.get_by_role("button", name="Close", exact=True).last.click()  # MLflow's assistant
        page.wait_for_timeout(500)
        page.screenshot(path="compare.png")
        page.locator("label:has(input[value=CHART])").click()
        first_chart = page.get_by_test_id("experiment-view-compare-runs-card").first
        assert "validation/rouge1" in first_chart.inner_text()
        browser.close()


def check_traces():
    for command in ("run", "sweep", "summarize", "ui"):
        trace = Path(f"{command}.trace").read_text()
        addresses = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"([^"]*)"', trace))
        assert addresses <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}, command
        assert addresses or command in ("run", "summarize")
        assert "htons(53)" not in trace, command
