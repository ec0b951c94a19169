"""MLflow's UI server, in this process: `mlflow server` would import MLflow in two more."""

import os
import signal
import warnings
from socket import create_server, socket

from aes_core.environment import override_environment
from aes_core.errors import InputError
from aes_core.tracking.store import mlflow_context

LOOPBACK_ADDRESS = "127.0.0.1"


def open_listener(port: int) -> socket:
    """Return a socket that listens on the loopback `port`, or raise `InputError`."""
    try:
        return create_server((LOOPBACK_ADDRESS, port))
    except OSError as error:
        raise InputError(f"Port {port}: {os.strerror(error.errno or 0)}. Use --port.") from None


def serve_ui(store_uri: str, listener: socket) -> None:
    """Serve the UI of the store at `store_uri` on the bound socket `listener`, until a signal.

    Raises:
        KeyboardInterrupt: SIGINT or SIGTERM has stopped the server.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that exit handlers run.
    with mlflow_context("MLflow's UI failed"):
        # MLflow adds its Host and Origin checks only if uvicorn is imported first.
        import uvicorn
        from mlflow.server import constants

        # The defaults of `mlflow server`, except for its job runner.
        variables = {
            constants.BACKEND_STORE_URI_ENV_VAR: store_uri,
            constants.ARTIFACT_ROOT_ENV_VAR: "mlflow-artifacts:/",
            constants.ARTIFACTS_DESTINATION_ENV_VAR: "./mlartifacts",
            constants.SERVE_ARTIFACTS_ENV_VAR: "true",
            "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
        }
        with override_environment(variables), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "starlette.middleware.wsgi is deprecated")
            config = uvicorn.Config("mlflow.server.fastapi_app:app", log_level="warning")
            uvicorn.Server(config).run([listener])
