"""Files in every released format must remain readable. Add fixtures here; never change one."""

import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from aes_core import Summarizer, run
from aes_core.model.directory import load_model, save_model
from aes_core.model.migrations import migrate_weight_names
from aes_core.model.recipe_loading import read_recipe_config
from factories import ARTICLE, FIXTURES, start_cli_process

FORMAT_1 = FIXTURES / "format_1"
SCORES = {
    name: scores
    for path in FORMAT_1.glob("*scores.json")
    for name, scores in json.loads(path.read_text()).items()
}


@pytest.mark.parametrize(
    "name", ["blstm", "transformer", "cnn", "salience", "pretrained", "mlflow"]
)
def test_format_1_model_gives_its_recorded_scores(name):
    summary = Summarizer.load(FORMAT_1 / name, device="cpu").summarize(ARTICLE)
    scores = [sentence.score for sentence in sorted(summary.ranking, key=lambda s: s.index)]
    expected = SCORES[name]
    assert scores == pytest.approx(expected, abs=1e-4)


def test_format_1_run_resumes(monkeypatch, caplog):
    monkeypatch.chdir(shutil.copytree(FORMAT_1 / "interrupted", "copy"))
    result = run("run/recipe.yaml", output="run", resume=True)
    assert "Resuming after step 13." in caplog.text
    expected = json.loads((FORMAT_1 / "scores.json").read_text())["interrupted"]
    assert result.metrics["validation"]["loss"] == pytest.approx(expected, abs=1e-3)


def test_format_1_sweep_resumes(loopback_namespace, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FORMAT_1 / "interrupted_sweep", "copy"))
    # A new process, so that no Ray state of an earlier test applies.
    with start_cli_process("sweep", "search.yaml", "--output", "sweep", "--resume") as process:
        stderr = process.communicate()[1]
    assert process.returncode == 0, stderr
    trials = json.loads(Path("sweep/trials.json").read_bytes())["trials"]
    outcomes = {trial["number"]: trial["outcome"] for trial in trials}
    assert (outcomes[1], outcomes[2]) == ("finished", "stopped")
    assert outcomes[3] in ("finished", "stopped")


def test_resumed_run_gets_the_released_version_of_an_installed_recipe():
    assert read_recipe_config("salience", stored_format=1)["embedder"]["type"] == "skipgram"


@pytest.mark.parametrize(
    ("name", "old_module", "new_module"),
    [
        ("blstm", "sentence_encoder.forwards", "sentence_encoder.forward_lstm"),
        ("blstm", "document_encoder.backwards", "document_encoder.backward_lstm"),
        ("transformer", "attention.inward", "attention.qkv_projection"),
        ("transformer", "attention.outward", "attention.output_projection"),
        ("transformer", "network", "feed_forward"),
        ("transformer", "network_norm", "feed_forward_norm"),
        ("salience", "judge", "classifier"),
        ("salience", "terms.uses", "term_head.stem_output"),
        ("pretrained", "from_pieces", "subword_projection"),
    ],
)
def test_renamed_weights_keep_their_values(name, old_module, new_module):
    stored = load_file(FORMAT_1 / name / "weights.safetensors")
    expected = {
        key.replace(f"{old_module}.", f"{new_module}."): tensor
        for key, tensor in stored.items()
        if f".{old_module}." in f".{key}"
    }
    assert expected
    loaded = load_model(FORMAT_1 / name).state_dict()
    torch.testing.assert_close({key: loaded[key] for key in expected}, expected, atol=0, rtol=0)


@pytest.mark.parametrize("name", ["blstm", "transformer", "salience", "pretrained"])
def test_migrated_model_saves_and_reloads(name):
    model = load_model(FORMAT_1 / name)
    save_model(model, Path("model"), "")
    assert load_file("model/weights.safetensors").keys() == model.state_dict().keys()
    torch.testing.assert_close(load_model("model").state_dict(), model.state_dict())


def test_migration_renames_optimizer_state_only_within_its_component():
    keys = ["sentence_encoder.forwards.weight_ih_l0/exp_avg", "classifier.forwards.weight"]
    migrated = migrate_weight_names(dict.fromkeys(keys), load_model(FORMAT_1 / "blstm"))
    assert set(migrated) == {"sentence_encoder.forward_lstm.weight_ih_l0/exp_avg", keys[1]}
