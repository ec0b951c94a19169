import shutil

import huggingface_hub
import pytest

from aes_core import InputError, Summarizer
from factories import ARTICLE


@pytest.fixture
def requests(monkeypatch, tmp_path):
    """Replaces the Hub by the directory `snapshot`, and records each download's arguments."""
    calls = []

    def download_snapshot(repository_id, revision, allow_patterns=None):
        calls.append((repository_id, revision, allow_patterns))
        return str(tmp_path / "snapshot")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download_snapshot)
    return calls


def test_shared_model_loads(requests, trained_run, summarizer):
    shutil.copytree(trained_run.folder / "model", "snapshot")
    shared = Summarizer.load("hf://owner/name@v1", device="cpu")
    assert shared.summarize(ARTICLE) == summarizer.summarize(ARTICLE)
    assert requests[-1] == ("owner/name", "v1", None)


def test_model_of_another_library_is_not_downloaded(requests):
    with pytest.raises(InputError, match="not a model that aes saved"):
        Summarizer.load("hf://owner/name")
    assert len(requests) == 1


def test_malformed_uri_is_rejected(requests):
    with pytest.raises(InputError, match="hf://OWNER/NAME"):
        Summarizer.load("hf://name")
