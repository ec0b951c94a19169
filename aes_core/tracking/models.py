"""A saved model as an MLflow model: conversion, upload, and download by MLflow URI."""

import json
import platform
import re
from importlib.metadata import entry_points, version
from pathlib import Path
from typing import TYPE_CHECKING

from aes_core.errors import InputError
from aes_core.storage import cached, write_atomically
from aes_core.tracking.store import create_client, get_store_uri, mlflow_context

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run
    from mlflow.models import ModelSignature

REQUEST_OPTION_TYPES = {"sentences": "long", "words": "long", "ratio": "double", "query": "string"}
"""The options of a request to a served model, with their MLflow data types."""

_MODEL_URI_PATTERN = re.compile(r"(runs|models):/+(.+?)/*")
_RUN_URI_PATTERN = re.compile(r"runs:/+\w+")
_INVALID_NAME_CHARACTER = re.compile(r"""[/:.%"']""")
_MAX_NAME_LENGTH = 250


def write_mlflow_metadata(model_directory: Path) -> None:
    """Make the model saved in `model_directory` an MLflow model, with its requirements."""
    requirements = "".join(f"{line}\n" for line in _get_requirements(model_directory))
    # JSON is valid YAML.
    python_environment = {
        "python": platform.python_version(),
        "build_dependencies": ["pip"],
        "dependencies": ["-r requirements.txt"],
    }
    conda_environment = {
        "channels": ["conda-forge"],
        "dependencies": [
            f"python={platform.python_version()}",
            "pip",
            {"pip": requirements.split()},
        ],
    }
    write_atomically(model_directory / "requirements.txt", requirements.encode())
    write_atomically(model_directory / "python_env.yaml", json.dumps(python_environment).encode())
    write_atomically(model_directory / "conda.yaml", json.dumps(conda_environment).encode())
    with mlflow_context():
        from mlflow.models import Model
        from mlflow.pyfunc import add_to_model

        model = Model(signature=build_signature())
        add_to_model(  # type: ignore[no-untyped-call]
            model, "aes_core.serving", conda_env="conda.yaml", python_env="python_env.yaml"
        )
        model.save(str(model_directory / "MLmodel"))


def build_signature() -> "ModelSignature":
    """Declare params and outputs only.

    With an input schema, MLflow would drop unknown keys before the model can reject them, and
    would accept either texts or records but not both.
    """
    from mlflow.models import ModelSignature
    from mlflow.types.schema import AnyType, Array, ColSpec, ParamSchema, ParamSpec, Schema

    array = Array(AnyType())  # type: ignore[no-untyped-call]
    outputs = Schema(
        [ColSpec("string", "summary"), ColSpec(array, "sentences"), ColSpec(array, "keywords")]
    )
    params = [ParamSpec(name, dtype, None) for name, dtype in REQUEST_OPTION_TYPES.items()]
    return ModelSignature(outputs=outputs, params=ParamSchema(params))


def _get_requirements(model_directory: Path) -> list[str]:
    """Pin the distribution of each plugin in the model, with the extra of that name if any."""
    manifest = json.loads((model_directory / "manifest.json").read_bytes())
    plugin_names = {component["plugin"] for component in manifest["components"]}
    requirements = {f"{name}=={version(name)}" for name in ("aes-core", "mlflow")}
    for entry_point in entry_points(group="aes.plugins"):
        distribution = entry_point.dist
        if distribution and entry_point.name in plugin_names:
            extras = distribution.metadata.get_all("Provides-Extra", [])
            extra = f"[{entry_point.name}]" if entry_point.name in extras else ""
            requirements.add(f"{distribution.name}{extra}=={distribution.version}")
    return sorted(requirements)


def create_logged_model(
    client: "MlflowClient", run: "Run", name: str, directory: Path, metric_keys: list[str]
) -> None:
    """List a model under its experiment's Models. A repeated call completes the same entry.

    Args:
        client: A client of the store.
        run: The run that trained the model. The model gets its parameters.
        name: Display name. Characters that MLflow rejects become "_".
        directory: The MLflow model to upload.
        metric_keys: The metrics of `run` that measure this model.
    """
    from mlflow import MlflowException
    from mlflow.entities import LoggedModelOutput, Metric

    run_id, experiment_id = run.info.run_id, run.info.experiment_id
    try:
        models = client.search_logged_models([experiment_id], f"source_run_id = '{run_id}'")
    except MlflowException as error:
        if error.error_code == "ENDPOINT_NOT_FOUND":  # An MLflow 2 server has no logged models.
            return
        raise
    if models:
        model = models[0]
    else:
        name = _INVALID_NAME_CHARACTER.sub("_", name)[:_MAX_NAME_LENGTH]
        model = client.create_logged_model(experiment_id, name, run_id, params=run.data.params)
    client.log_model_artifacts(model.model_id, str(directory))
    # With its original timestamp and step, a point is not added to the run's history again.
    points = [client.get_metric_history(run_id, key)[-1] for key in metric_keys]
    metrics = [
        Metric(point.key, point.value, point.timestamp, point.step, model.model_id)
        for point in points
    ]
    client.log_batch(run_id, metrics, synchronous=True)
    if not (run.outputs and run.outputs.model_outputs):
        step = max((point.step for point in points), default=0)
        client.log_outputs(run_id, [LoggedModelOutput(model.model_id, step)])
    client.finalize_logged_model(model.model_id, "READY")


def is_tracked(source: str) -> bool:
    """Return whether `source` is a `runs:/` or `models:/` URI."""
    return bool(_MODEL_URI_PATTERN.fullmatch(source))


def fetch_model(uri: str) -> Path:
    """Download a model into the cache, and return the directory that contains it as `model/`.

    Args:
        uri: `runs:/ID`, `runs:/ID/PATH`, `models:/NAME/VERSION`, `models:/NAME/latest`,
            `models:/NAME@ALIAS` or `models:/m-ID`.

    Raises:
        InputError: The store or the model does not exist, or cannot be read.
    """
    advice = "`aes runs` lists the runs. Of a sweep's trials, only the best has a model."
    with mlflow_context(f"MLflow has no model at {uri}", advice, InputError):
        from mlflow.artifacts import download_artifacts

        store_uri = get_store_uri()
        artifact_uri = _resolve_model_uri(create_client(store_uri), uri.rstrip("/"))

        def download_model(directory: Path) -> None:
            destination = str(directory / "download")
            path = download_artifacts(artifact_uri, dst_path=destination, tracking_uri=store_uri)
            Path(path).rename(directory / "model")

        return cached("models", [store_uri, artifact_uri], download_model)


def _resolve_model_uri(client: "MlflowClient", uri: str) -> str:
    """Return an immutable URI, usable as a cache key: aliases and `latest` can be reassigned."""
    from mlflow.store.artifact.utils.models import get_model_name_and_version

    if uri.startswith("runs:"):
        return f"{uri}/model" if _RUN_URI_PATTERN.fullmatch(uri) else uri
    uri = "models:/" + uri.removeprefix("models:").lstrip("/")
    identifiers = get_model_name_and_version(client, uri)  # type: ignore[no-untyped-call]
    if len(identifiers) == 1:
        return str(client.get_logged_model(*identifiers).artifact_location)
    return client.get_model_version_download_uri(*identifiers)
