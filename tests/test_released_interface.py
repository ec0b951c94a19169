"""The programs that release 0.1.0 documented or generated run unchanged.

In `fixtures/format_1/programs`, `docs/` has the Python block of each page, `aes-gated/` is the
example plugin, and `scaffold/` has the output of `aes plugins new` for each kind.
"""

import csv
import runpy
import sys
import tomllib
from pathlib import Path

import pytest

from aes_core import Summarizer, check_component, register, run
from factories import ARTICLE, FIXTURES, generate_rows

PROGRAMS = FIXTURES / "format_1" / "programs"
PACKAGES = [PROGRAMS / "aes-gated", *sorted(PROGRAMS.glob("scaffold/aes-*"))]
SHORT_RUN = [
    "data={root: ., train: train.jsonl, validation: test.jsonl, test: test.jsonl}",
    "training.max_steps=1",
    "training.batch_size=4",
    "tracking.enabled=false",
]


@pytest.fixture(autouse=True)
def _disable_bytecode(monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)


def unload_package(module):
    """The tutorial's test imports another package that is also named `aes_gated`."""
    for name in (module, f"{module}.component"):
        sys.modules.pop(name, None)


def test_example_and_all_nine_kinds_are_stored():
    assert len(PACKAGES) == 10


def test_readme_program_prints_one_sentence(capsys):
    runpy.run_path(PROGRAMS / "docs/readme.py")
    assert capsys.readouterr().out in (
        "The council voted to close the ferry terminal.\n",
        "Staff will move to the new pier in May.\n",
    )


def test_summarizing_program_selects_two_sentences():
    Path("article.txt").write_text(ARTICLE, encoding="utf-8")
    variables = runpy.run_path(PROGRAMS / "docs/summarizing.py")
    assert len(variables["summary"].sentences) == 2


def test_training_program_saves_a_model():
    with Path("pairs.csv").open("w", newline="") as file:
        rows = (row.values() for row in generate_rows(40))
        csv.writer(file).writerows([["text", "summary"], *rows])
    variables = runpy.run_path(PROGRAMS / "docs/training.py")
    assert Summarizer.load(variables["result"].folder).summarize(ARTICLE).sentences


def test_plugins_program_passes_its_own_check():
    runpy.run_path(PROGRAMS / "docs/plugins.py")


def test_tutorial_encoder_passes_the_checks():
    register(runpy.run_path(PROGRAMS / "docs/tutorial.py")["GatedEncoder"])
    check_component("gated")


@pytest.mark.parametrize("package", PACKAGES, ids=lambda package: package.name)
def test_plugin_package_passes_its_test_and_trains(package, install_plugin, monkeypatch, project):
    metadata = tomllib.loads((package / "pyproject.toml").read_text(encoding="utf-8"))
    ((name, module),) = metadata["project"]["entry-points"]["aes.plugins"].items()
    monkeypatch.syspath_prepend(package)
    unload_package(module)
    install_plugin(name.replace("-", "_"), f"from {module} import aes_components, aes_recipes")
    try:
        (test_file,) = package.glob("tests/test_*.py")
        runpy.run_path(test_file)["test_it_keeps_the_contract"]()
        assert Path(sys.modules[module].__file__).is_relative_to(package)
        run_directory = run(name, SHORT_RUN).folder
        assert f"type: {name}" in (run_directory / "model/recipe.yaml").read_text()
        assert Summarizer.load(run_directory).summarize_together([ARTICLE]).sentences
    finally:
        unload_package(module)
