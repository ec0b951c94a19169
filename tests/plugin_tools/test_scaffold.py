import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

from aes_core import InputError, Summarizer, check_component, register, run
from aes_core.data.formats.yaml import read_yaml
from aes_core.errors import PluginError
from aes_core.interfaces.metadata import BASE_CLASS_BY_KIND
from aes_core.interfaces.registry import create_registry, get_registry
from aes_core.model.recipe_loading import load_recipe
from aes_core.plugin import Selector
from aes_core.plugin_tools.reference import format_reference_page
from factories import ARTICLE, ROOT


@pytest.mark.parametrize("kind", [kind for kind in BASE_CLASS_BY_KIND if kind != "reader"])
def test_scaffold_of_each_kind_conforms_and_trains(aes, kind, project):
    assert aes("plugins", "new", "my-own", "--kind", kind).exit_code == 0
    create_registry.cache_clear()
    plugin_option = ["--plugin", "aes-my-own/aes_my_own/component.py"]
    result = aes("plugins", "check", "my-own", *plugin_option)
    assert result.exit_code == 0, result.stdout
    overrides = ["data={root: ., train: train.jsonl, validation: test.jsonl, test: test.jsonl}"]
    overrides += ["training.max_steps=1", "training.batch_size=4", "tracking.enabled=false"]
    recipe = "aes-my-own/aes_my_own/recipes/my-own.yaml"
    assert aes("run", recipe, *overrides, *plugin_option, "--output", "run").exit_code == 0
    assert "type: my-own" in Path("run/model/recipe.yaml").read_text()


@pytest.mark.parametrize("arguments", [["blstm"], ["shte"], ["../x"], ["My"], ["x", "--kind", "y"]])
def test_invalid_arguments_write_nothing(aes, arguments):
    assert aes("plugins", "new", *arguments).exit_code == 2
    assert not list(Path().iterdir())


def test_tutorial_reproduces_the_example_plugin(aes, install_plugin, monkeypatch):
    """Run its commands in order, with one training step. `aes ui` is tested separately."""
    tutorial = (ROOT / "docs/tutorial.md").read_text(encoding="utf-8")
    for language, block in re.findall(r"(?ms)^```(sh|python)\n(.*?)^```", tutorial):
        if language == "python":
            Path("aes-gated/aes_gated/component.py").write_text(block)
            continue
        for program, *arguments in (
            shlex.split(line, comments=True) for line in block.splitlines()
        ):
            if program == "pip":
                pip_options = [
                    "--no-deps",
                    "--no-build-isolation",
                    "--no-index",
                    "--target",
                    "site",
                ]
                subprocess.run(
                    [sys.executable, "-m", "pip", "install", *pip_options, arguments[-1]],
                    check=True,
                )
                monkeypatch.syspath_prepend("site")
                create_registry.cache_clear()
            elif arguments != ["ui"]:
                if arguments[0] == "run":
                    arguments += ["training.max_steps=1", "training.batch_size=4"]
                assert (result := aes(*arguments)).exit_code == 0, result.output
    assert re.findall(r"(?m)^(\w+)-sample", aes("runs").stdout) == ["gated", "shte_newsroom"]
    example = ROOT / "examples/aes-gated"
    patterns = ["*.toml", "*.md", "aes_gated/*.py", "aes_gated/recipes/*", "tests/*.py"]
    for path in (path for pattern in patterns for path in example.glob(pattern)):
        assert Path("aes-gated", path.relative_to(example)).read_text() == path.read_text()


def test_registered_class_can_be_redefined_and_trained(project):
    for count in (1, 2):  # as when a notebook cell runs twice

        @register
        class TopCountSelector(Selector):
            name, max_count = "top_count", count

            def select(self, candidates, budget):
                return candidates.ranking[: self.max_count]

    directory = run("tiny.yaml", ["selector=top_count"]).folder
    assert len(Summarizer.load(directory).summarize(ARTICLE).sentences) == 2
    with pytest.raises(PluginError, match="taken by the plugin core"):
        register(type("Duplicate", (TopCountSelector,), {"name": "mmr"}))
    create_registry.cache_clear()
    with pytest.raises(InputError, match="--plugin"):
        Summarizer.load(directory)


def test_notebook_cell_works_as_a_file(aes):
    (cell,) = re.findall(
        r"(?ms)^```python\n(.*?)^```", (ROOT / "docs/plugins.md").read_text("utf-8")
    )
    Path("cell.py").write_text(cell)
    create_registry.cache_clear()
    result = aes("plugins", "show", "gru", "--plugin", "cell.py")
    assert result.stdout.count("from the plugin") == 1
    assert result.stderr == ""


def test_broken_file_and_name_conflict_do_not_affect_other_components(aes):
    Path("broken.py").write_text("import missing_module")
    Path("duplicate.py").write_text(
        "from aes_core.components import selectors\n"
        "class Duplicate(selectors.TopKSelector): name = 'mmr'"
    )
    create_registry.cache_clear()
    result = aes("plugins", "--plugin", "broken.py", "--plugin", "duplicate.py")
    assert "broken.py is skipped. ModuleNotFoundError" in result.stderr
    assert '"mmr" is defined by core (aes-core) and duplicate.py' in result.stderr
    check_component("top_k")


def test_reference_is_current():
    """To regenerate it: aes plugins --reference > docs/components.md"""
    entries = [entry for entry in get_registry().list_components() if "(aes-core)" in entry.plugin]
    assert (ROOT / "docs/components.md").read_text(encoding="utf-8") == format_reference_page(
        entries
    )


def test_schema_accepts_every_recipe_and_rejects_typos(aes):
    schema = jsonschema.Draft202012Validator(json.loads(aes("recipes", "--schema").stdout))
    for path in [*ROOT.glob("recipes/*.yaml"), *ROOT.glob("recipes/parts/*.yaml")]:
        schema.validate(read_yaml(path))
    schema.validate(load_recipe("salience").dump())
    for config in (
        {"scorer": "atention"},
        {"selector": {"type": "mmr", "pool": 3}},
        {"trainng": {}},
    ):
        assert not schema.is_valid(config)
