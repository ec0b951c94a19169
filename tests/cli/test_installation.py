"""The distribution works outside the checkout. Its dependencies come from this environment."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from factories import ROOT


def run_command(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture
def source():
    for name in ("aes_core", "plugins", "recipes"):
        shutil.copytree(ROOT / name, Path("source", name))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, "source")
    return Path("source").resolve()


def build_wheel(source):
    run_command(sys.executable, "-m", "build", "--no-isolation", "--outdir", "dist", source)
    return next(Path("dist").glob("*.whl"))


def create_git_url(source):
    identity = ["-c", "user.name=aes", "-c", "user.email=aes@example.org"]
    for command in (["init"], ["add", "."], [*identity, "commit", "--no-gpg-sign", "-m", "Test"]):
        run_command("git", *command, cwd=source)
    return f"git+{source.as_uri()}"


def list_file_names(directory):
    return sorted(p.name for p in directory.rglob("*") if p.is_file() and p.suffix != ".pyc")


@pytest.mark.parametrize("create_requirement", [build_wheel, create_git_url])
def test_sample_run(source, create_requirement):
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-build-isolation"]
    run_command(*pip, "--no-index", "--target", "site", create_requirement(source))
    for package in (ROOT / "aes_core", *ROOT.glob("plugins/*/aes_*")):
        assert list_file_names(Path("site", package.name)) == list_file_names(package)
    assert list_file_names(Path("site/aes_recipes")) == list_file_names(ROOT / "recipes")
    environment = os.environ | {"PYTHONPATH": str(Path("site").resolve())}
    output = run_command(
        *["site/bin/aes", "run", "shte_newsroom", "--sample"],
        *["training.max_steps=1", "training.batch_size=2"],
        env=environment,
    )
    assert "Lead-2" in output
    assert "its scores mean little" in output
