import json
import pickle
import shutil
from pathlib import Path

import pytest

from aes_core import InputError, Summarizer, register, run
from aes_core.plugin import Selector, Settings
from aes_core.storage import hash_files
from factories import ARTICLE, FIXTURES


@pytest.fixture
def model_directory(trained_run):
    return shutil.copytree(trained_run.folder / "model", Path("moved"))


def replace_in_file(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))
    update_digest(path.parent)


def update_digest(directory):
    names = ["weights.safetensors", "vocabulary.json", "recipe.yaml"]
    manifest = json.loads((directory / "manifest.json").read_text())
    manifest["digest"] = hash_files(*(directory / name for name in names))
    (directory / "manifest.json").write_text(json.dumps(manifest))


def test_moved_model_from_another_device_loads(model_directory, summarizer):
    replace_in_file(model_directory / "recipe.yaml", "device: cpu", "device: cuda:3")
    assert Summarizer.load(model_directory, device="cpu").summarize(
        ARTICLE
    ) == summarizer.summarize(ARTICLE)


def test_directory_contains_no_local_path(model_directory, trained_run):
    assert not any(
        bytes(trained_run.folder.parent) in f.read_bytes() for f in model_directory.iterdir()
    )


def test_card_has_model_and_baseline_scores(model_directory, trained_run):
    assert (
        trained_run.scores.format_main_table("markdown")
        in (model_directory / "README.md").read_text()
    )


@pytest.mark.parametrize(
    "name", ["weights.safetensors", "vocabulary.json", "recipe.yaml", "manifest.json"]
)
def test_truncated_file(model_directory, name):
    (model_directory / name).write_bytes((model_directory / name).read_bytes()[:-20])
    with pytest.raises(InputError, match=rf"moved is corrupt: .*{name}"):
        Summarizer.load(model_directory)


@pytest.mark.parametrize("name", ["weights.safetensors", "recipe.yaml", "manifest.json"])
def test_missing_file(model_directory, name):
    (model_directory / name).unlink()
    with pytest.raises(InputError, match=name):
        Summarizer.load(model_directory)


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("manifest.json", '"format": 2', '"format": 99', "has format 99.*Upgrade aes"),
        ("manifest.json", '"cnn"', '"gru"', 'sentence_encoder "gru". Install the plugin hcnn'),
        ("recipe.yaml", "dim: 16", "dim: 18", "weights do not match its recipe"),
        ("recipe.yaml", "dim: 16", "dim: 2000000000", "a far larger model"),
        ("recipe.yaml", "layers: 1", "layers: 10000000", "a far larger model"),
    ],
)
def test_invalid_model_error_names_its_cause(model_directory, name, old, new, message):
    replace_in_file(model_directory / name, old, new)
    with pytest.raises(InputError, match=message):
        Summarizer.load(model_directory)


class FileCreatingPickle:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def test_pickled_weights_are_not_run(model_directory):
    (model_directory / "weights.safetensors").write_bytes(pickle.dumps(FileCreatingPickle()))
    update_digest(model_directory)
    with pytest.raises(InputError, match="corrupt"):
        Summarizer.load(model_directory)
    assert not Path("ran").exists()


def test_yaml_tags_are_not_run(model_directory):
    replace_in_file(
        model_directory / "recipe.yaml", "seed: 0", "seed: !!python/object/apply:os.mkdir [ran]"
    )
    with pytest.raises(InputError, match=r"recipe\.yaml line"):
        Summarizer.load(model_directory)
    assert not Path("ran").exists()


def test_truncated_format_1_recipe_is_rejected():
    recipe = shutil.copytree(FIXTURES / "format_1/salience", Path("copy")) / "recipe.yaml"
    recipe.write_text(recipe.read_text().partition("  pool:")[0])
    with pytest.raises(InputError, match=r"recipe\.yaml is truncated"):
        Summarizer.load("copy")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("path: ../vectors.txt, dim: 16", "outside the model's"),
        ("path: vectors.txt", "is required"),
    ],
)
def test_recipe_cannot_read_a_file_outside_the_model(model_directory, options, message):
    Path("vectors.txt").write_text("1 16\n")
    text = (model_directory / "recipe.yaml").read_text()
    section = text[text.index("embedder:") : text.index("features:")]
    replace_in_file(
        model_directory / "recipe.yaml", section, f"embedder: {{type: word2vec, {options}}}\n"
    )
    with pytest.raises(InputError, match=message):
        Summarizer.load(model_directory)


def test_saving_preserves_plugin_options(project):
    @register
    class ConfigurableSelector(Selector):
        name = "configurable"

        class Config(Settings):
            root: int = 2
            pattern: str = ""

        def select(self, candidates, budget):
            return candidates.ranking[:1]

    result = run("tiny.yaml", ["selector={type: configurable, root: 5, pattern: /a/b}"])
    config = Summarizer.load(result.folder).model.selector.config
    assert config.dump() == {"root": 5, "pattern": "/a/b"}


def test_relative_corpus_path_is_not_saved(project):
    Path("client").mkdir()
    Path("train.jsonl").rename("client/train.jsonl")
    result = run("tiny.yaml", ["data.train=client/train.jsonl"])
    assert "client" not in (result.folder / "model/recipe.yaml").read_text()
