import json
import shutil
import signal
import socket
import sys
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import pytest
from mlflow import MlflowException, pyfunc
from mlflow.pyfunc.scoring_server import invocations

from aes_core.tracking.models import write_mlflow_metadata
from factories import ARTICLE, FIXTURES
from servers import find_free_port, is_url_reachable, run_process, wait_until


@pytest.fixture
def model_directory(trained_run):
    directory = shutil.copytree(trained_run.folder / "model", Path("model").absolute())
    write_mlflow_metadata(directory)
    return directory


def get_sentence_counts(model_directory, body):
    model = pyfunc.load_model(str(model_directory))
    schema = model.metadata.get_input_schema()
    response = invocations(json.dumps(body), "application/json", model, schema)
    return [len(result["sentences"]) for result in json.loads(response.response)["predictions"]]


@pytest.mark.parametrize("has_signature", [True, False])
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"inputs": ARTICLE}, [2]),
        ({"inputs": [ARTICLE, ARTICLE]}, [2, 2]),
        ({"inputs": {"text": [ARTICLE], "sentences": 1}}, [1]),
        ({"inputs": [{"text": ARTICLE, "sentences": 3, "query": "ferry"}]}, [3]),
        ({"instances": [{"text": ARTICLE, "ratio": 0.5}]}, [3]),
        ({"dataframe_records": [{"text": ARTICLE, "sentences": 1}, {"text": ARTICLE}]}, [1, 2]),
        ({"dataframe_split": {"columns": ["text"], "data": [[ARTICLE]]}}, [2]),
    ],
)
def test_request_forms(model_directory, has_signature, body, expected):
    if not has_signature:
        model_directory = FIXTURES / "format_1" / "mlflow"
    assert get_sentence_counts(model_directory, body) == expected


def test_params_are_defaults_that_a_record_overrides(model_directory):
    records = [{"text": ARTICLE}, {"text": ARTICLE, "ratio": 0.5}]
    body = {"inputs": records, "params": {"sentences": 4}}
    assert get_sentence_counts(model_directory, body) == [4, 3]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"inputs": {"text": ["A.", "B."], "sentences": [1]}}, "an entry for each text"),
        ({"inputs": {"text": "A.", "sentence": 1}}, 'Did you mean "sentences"'),
        ({"inputs": {"text": "A.", "max_length": 1}}, 'unknown key "max_length"'),
        ({"inputs": ["A."], "params": {"sentences": 0}}, "sentences"),
    ],
)
def test_invalid_request_gives_status_400(model_directory, body, message):
    with pytest.raises(MlflowException, match=message) as raised:
        get_sentence_counts(model_directory, body)
    assert raised.value.get_http_status_code() == 400


@pytest.mark.parametrize("file_format", ["pip", "conda"])
def test_model_lists_its_requirements(model_directory, file_format):
    path = pyfunc.get_model_dependencies(str(model_directory), file_format)
    assert "aes-core==" in Path(path).read_text()


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"inputs": {"documents": [ARTICLE, "A pier."], "sentences": 3}}, [3]),
        ({"inputs": {"documents": [[ARTICLE], ["A pier."]], "sentences": [2, 1]}}, [2, 1]),
        ({"inputs": [{"documents": [ARTICLE, "A pier."], "sentences": 4}, {"text": "A."}]}, [4, 1]),
        ({"dataframe_records": [{"documents": ["A pier.", "Rain."]}, {"text": "A."}]}, [2, 1]),
    ],
)
def test_multi_document_request_forms(model_directory, body, expected):
    assert get_sentence_counts(model_directory, body) == expected


def test_serve_command_answers_a_batch_with_the_default_model():
    port = find_free_port()
    records = [{"text": ARTICLE, "query": query} for query in ("repairs", "café")]
    body = json.dumps({"inputs": records, "params": {"sentences": 1}}).encode()
    url, headers = f"http://127.0.0.1:{port}/invocations", {"Content-Type": "application/json"}
    with run_process([sys.executable, "-m", "aes_core", "serve", "--port", port]) as server:
        wait_until(lambda: is_url_reachable(f"http://127.0.0.1:{port}/ping"), server)
        with urlopen(Request(url, body, headers)) as response:
            predictions = json.load(response)["predictions"]
        with pytest.raises(HTTPError, match="400"):
            urlopen(Request(url, body, headers | {"Host": "other.invalid"}))
        server.send_signal(signal.SIGINT)
        assert server.wait() == 0
    assert [prediction["summary"][:6] for prediction in predictions] == ["Repair", "A café"]


def test_port_in_use_exits_2(aes):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert aes("serve", "--port", listener.getsockname()[1]).exit_code == 2
