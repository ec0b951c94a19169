"""`hf://` sources through the Hub's real client, against a mock server on loopback."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pyarrow
import pytest
from huggingface_hub import constants
from pyarrow import parquet

from aes_core import InputError, run
from aes_core.data.corpus import find_corpus
from aes_core.data.settings import DataSettings
from aes_core.errors import AesError
from aes_core.model.recipe_loading import load_recipe
from factories import build_encoder_overrides, generate_rows

NAME, COMMIT = "abisee/cnn_dailymail", "a" * 40
URI = f"hf://datasets/{NAME}"
SPLIT_NAMES = ("train", "validation", "test")
DEFAULT_PATTERNS = {name: f"{name}.*" for name in SPLIT_NAMES}


def build_shard(seed):
    renamed = [
        {"article": row["text"], "highlights": row["summary"]} for row in generate_rows(12, seed)
    ]
    parquet.write_table(pyarrow.Table.from_pylist(renamed), stream := pyarrow.BufferOutputStream())
    return stream.getvalue().to_pybytes()


FILES = {
    f"{name}.parquet": build_shard(seed)
    for seed, name in enumerate(
        ["3.0.0/train-0", "3.0.0/train-1", "3.0.0/validation-0", "3.0.0/test-0", "1.0.0/train-0"]
    )
}


class MockHubHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def do_HEAD(self):
        path, status = unquote(urlsplit(self.path).path), 200
        files = self.server.files
        self.server.requested_paths.append(path)
        if path.startswith(f"/api/datasets/{NAME}/tree/"):
            entries = [
                {"type": "file", "path": name, "size": len(body), "oid": compute_etag(body)}
                for name, body in files.items()
            ]
            body = json.dumps(entries).encode()
        elif path.startswith(f"/api/datasets/{NAME}"):
            siblings = [{"rfilename": name} for name in files]
            body = json.dumps({"id": NAME, "sha": COMMIT, "siblings": siblings}).encode()
        elif (name := path.removeprefix(f"/datasets/{NAME}/resolve/{COMMIT}/")) in files:
            body = files[name]
        else:
            body, status = b"{}", 404
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("ETag", compute_etag(body))
        self.send_header("X-Repo-Commit", COMMIT)
        if status == 404:
            self.send_header("X-Error-Code", "RepoNotFound")
        self.end_headers()
        return body

    def log_message(self, *_):
        pass


def compute_etag(body):
    return hashlib.sha1(body).hexdigest()


@pytest.fixture
def hub(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), MockHubHandler) as server:
        server.files, server.requested_paths = FILES, []
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        # What HF_ENDPOINT sets, if it is there before the library is imported.
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(Path("hub").resolve()))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        # A timeout from the environment may be too large for the client's connect call.
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", constants.DEFAULT_ETAG_TIMEOUT)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        yield server
        server.shutdown()


def find_cnndm_corpus(*overrides):
    return find_corpus(load_recipe("shte_cnndm", overrides).data)


def stop_hub(server):
    server.shutdown()
    server.server_close()


def test_cnndm_recipe_needs_no_manual_download(hub, caplog):
    overrides = [*build_encoder_overrides("cnn"), "training.max_steps=2", "tracking.enabled=false"]
    assert run("shte_cnndm", overrides).metrics["documents"] == 12
    assert "Training on 24 pairs" in caplog.text
    assert not list(Path("hub").rglob("1.0.0/*"))


def test_downloaded_corpus_works_without_the_hub(hub):
    online_corpus = find_cnndm_corpus()
    stop_hub(hub)
    assert find_cnndm_corpus() == online_corpus


def test_unknown_data_set(hub):
    with pytest.raises(InputError, match="The Hub has no hf://datasets/no/such"):
        find_cnndm_corpus("data.root=hf://datasets/no/such")


def test_unreachable_hub(hub):
    stop_hub(hub)
    with pytest.raises(AesError, match=r"(?s)Cannot download .* data\.root=DIRECTORY"):
        find_cnndm_corpus()


def serve_splits(server, template):
    """Serve one file per split, and return the paths."""
    paths = [template.format(name) for name in SPLIT_NAMES]
    server.files = {path: build_shard(seed) for seed, path in enumerate(paths)}
    server.files |= {"README.md": b"# Data", "dataset_infos.json": b"{}"}
    return paths


def find_repository_paths(**settings):
    corpus = find_corpus(DataSettings(**DEFAULT_PATTERNS | settings))
    return [
        path.as_posix().partition(f"{COMMIT}/")[2]
        for split in corpus.splits
        for path in split.files
    ]


@pytest.mark.parametrize("key", ["root", "train"])
@pytest.mark.parametrize(
    "template",
    ["data/{}-00000-of-00001.parquet", "en/{}-0.parquet", "default/{}/0000.parquet", "{}.parquet"],
)
def test_bare_uri_uses_official_splits_online_and_offline(hub, key, template):
    expected = serve_splits(hub, template)
    assert find_repository_paths(**{key: URI}) == expected
    stop_hub(hub)
    assert find_repository_paths(**{key: URI}) == expected


@pytest.mark.parametrize(
    "settings",
    [
        {"root": f"{URI}/3.0.0"},
        {"root": URI, "train": "3.0.0/train-*"},
        {"train": f"{URI}/3.0.0"},
        {"train": f"{URI}/3.0.0/*.parquet"},
        {"train": f"{URI}/3.0.0/train-*.parquet", "validation": None, "test": None},
    ],
)
def test_named_config_uses_official_splits(hub, settings):
    assert find_repository_paths(**settings) == [path for path in FILES if "3.0.0" in path]


@pytest.mark.parametrize("key", ["root", "train"])
def test_several_configs_are_listed(hub, key):
    with pytest.raises(InputError, match=r"several configs: 1\.0\.0, 3\.0\.0\."):
        find_repository_paths(**{key: URI})


def test_config_without_evaluation_files_is_split_automatically(hub):
    assert find_repository_paths(root=f"{URI}/1.0.0") == ["1.0.0/train-0.parquet"] * 3


@pytest.mark.parametrize("revision", ["refs/convert/parquet", "refs/pr/3", "team%2Ffix"])
def test_revision_with_slashes(hub, revision):
    expected = serve_splits(hub, "default/{}/0000.parquet")
    assert find_repository_paths(root=f"{URI}@{revision}/default") == expected
    assert f"/api/datasets/{NAME}/revision/{unquote(revision)}" in hub.requested_paths
