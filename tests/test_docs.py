"""The commands, programs, recipes, links and source references in the docs are valid."""

import csv
import re
import shlex
from itertools import takewhile
from pathlib import Path

import pytest

from aes_core.experiments.comparison_plan import ComparisonPlan
from aes_core.experiments.sweep_plan import SweepPlan
from aes_core.model.recipe_loading import load_recipe
from aes_core.training.plan import RunOptions
from factories import ARTICLE, ROOT, generate_rows, write_jsonl

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
PAGES += sorted(ROOT.glob("plugins/**/README.md"))


def find_code_blocks(language):
    pattern = re.compile(rf"^```{language}\n(.*?)^```", re.MULTILINE | re.DOTALL)
    # tests/plugin_tools/test_scaffold.py and tests/experiments/test_compare.py run the tutorials.
    texts = [page.read_text("utf-8") for page in PAGES if not page.name.startswith("tutorial")]
    return [block for text in texts for block in pattern.findall(text)]


def get_first_line(source):
    return source.partition("\n")[0]


COMMANDS = [
    shlex.split(line, comments=True)[1:]
    for block in find_code_blocks("sh")
    for line in block.replace("\\\n", "").splitlines()
    if re.match(r"aes (?!runs|ui)", line)  # tests/experiments covers those two
]


@pytest.fixture(autouse=True)
def _write_input_files():
    Path("notes").mkdir()
    for name in ("article.txt", "notes/one.txt"):
        Path(name).write_text(ARTICLE, encoding="utf-8")
    with Path("pairs.csv").open("w", newline="") as file:
        rows = (row.values() for row in generate_rows(40))
        csv.writer(file).writerows([["text", "summary"], *rows])
    write_jsonl("clusters.jsonl", [{"documents": [ARTICLE, "A pier."], "references": [ARTICLE]}])
    for name in ("recipes", "examples"):
        Path(name).symlink_to(ROOT / name)


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_command_succeeds(aes, command):
    """A command that needs a corpus, a download or Ray is only validated. A run takes one step."""
    subcommand, *arguments = command
    overrides = [argument for argument in arguments if "=" in argument]
    if subcommand == "sweep":
        options = RunOptions(is_sample="--sample" in arguments)
        assert SweepPlan(arguments[0], overrides, options).base_plan
    elif subcommand == "compare":
        recipes = list(takewhile(re.compile(r"[\w.]+").fullmatch, arguments))
        assert ComparisonPlan(recipes, overrides, 1, RunOptions()).trial_values
    elif subcommand == "run" and re.search(r"data\.root|pretrained", " ".join(arguments)):
        assert load_recipe(arguments[0], overrides).list_specs()
    else:
        if subcommand == "evaluate" and not Path(arguments[0]).exists():
            has_clusters = re.search("duc|multinews", arguments[0])
            arguments[0] = "clusters.jsonl" if has_clusters else "pairs.csv"
            arguments = shlex.split(re.sub(r"--model runs/\S+", "", shlex.join(arguments)))
        if subcommand == "run":
            arguments += ["training.max_steps=1", "tracking.enabled=false"]
        result = aes(subcommand, *arguments)
        assert result.exit_code == 0, result.stderr


@pytest.mark.parametrize("source", find_code_blocks("python"), ids=get_first_line)
def test_python_block_runs(source):
    exec(source, {})


@pytest.mark.parametrize("source", find_code_blocks("yaml"), ids=get_first_line)
def test_yaml_block_is_a_valid_recipe_or_sweep(source):
    Path("example.yaml").write_text(source)
    if "space:" in source:
        assert SweepPlan("example.yaml", [], RunOptions()).base_plan
    else:
        assert load_recipe("example.yaml")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_link_targets_exist(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        content = (page.parent / (path or page.name)).read_bytes().lower().replace(b"'", b"")
        assert not anchor or f"# {anchor.replace('-', ' ')}\n".encode() in content


def test_architecture_walkthroughs_name_existing_definitions():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    steps = re.findall(r"(?m)^\| \d+ \| `([\w/]+\.py)` \| (.*?) \|", page)
    assert steps
    for path, names in steps:
        source = (ROOT / "aes_core" / path).read_text(encoding="utf-8")
        for name in re.findall(r"\w+", names):
            assert re.search(rf"\b(def|class) {name}\b", source), f"{path} does not define {name}"
