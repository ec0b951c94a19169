"""The only module that starts Ray or connects to it."""

import atexit
import logging
import os
import secrets
import socket
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from ipaddress import ip_address
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

from aes_core.console import log
from aes_core.environment import override_environment
from aes_core.errors import InputError

_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Disable Tune's logs, directories and checks, since a sweep has its own.
    "RAY_AIR_NEW_OUTPUT": "0",
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    # Ray Train notices the end of a worker only when it polls, by default every 2 seconds.
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "RAY_TRAIN_METRICS_ENABLED": "0",
    "RAY_TRAIN_V2_ENABLED": "1",
    # After the default of 60 seconds, it cancels its request for nodes and starts again.
    "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "1200",
}
_CONNECT_TIMEOUT_SECONDS = 5


def resolve_address(address: str | None) -> str | None:
    """Return `address` or, if it is None or `auto`, RAY_ADDRESS, which `ray job submit` sets.

    A URL in RAY_ADDRESS is ignored: it configures the commands that submit jobs.
    """
    inherited_address = os.environ.get("RAY_ADDRESS", "")
    if address not in (None, "auto") or not inherited_address or "://" in inherited_address:
        return address
    if inherited_address == "local":  # Ray's name for a new, private instance
        return address
    log.info(f"Using the Ray cluster at {inherited_address}, from RAY_ADDRESS.")
    return inherited_address


def require_supported_platform(address: str | None) -> None:
    """Raise `InputError` if `address` is None, which means a private Ray, on Windows.

    Ray's requests to cloud metadata addresses are suppressed through HOME, which Windows ignores.
    """
    if not address and sys.platform == "win32":
        raise InputError(
            "aes cannot start a private Ray on Windows. Use WSL, Linux or macOS, or connect to "
            "a running cluster with --address."
        )


@contextmanager
def ray_session(address: str | None, device: str = "auto") -> Iterator[Any]:
    """Connect to Ray and yield the `ray` module. On exit, disconnect and restore all settings.

    Import Ray's submodules only inside this block, since they read settings on import.

    Args:
        address: `HOST:PORT` or `auto` for a running cluster. None starts a private one that
            listens on loopback only.
        device: If it is `cuda:N`, a private Ray has only that GPU.

    Raises:
        InputError: The cluster is unreachable, the process is already connected to Ray, or the
            platform is unsupported.
    """
    require_supported_platform(address)
    is_loopback = not address or _is_loopback_address(address)
    with ExitStack() as stack:
        # Ray sets this variable itself, so it is listed in order to be restored.
        breakpoint_hook = {"PYTHONBREAKPOINT": os.environ.get("PYTHONBREAKPOINT", "")}
        stack.enter_context(override_environment(_ENVIRONMENT | breakpoint_hook))
        import ray

        if ray.is_initialized():
            raise InputError("This process is already connected to Ray. Call ray.shutdown() first.")
        uv_flag = "RAY_ENABLE_UV_RUN_RUNTIME_ENV"
        stack.enter_context(_disable_ray_flag(uv_flag, uv_flag))
        if is_loopback:
            # With this flag, on any platform, Ray listens on the machine's network address.
            stack.enter_context(
                _disable_ray_flag("ENABLE_RAY_CLUSTER", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER")
            )
        stack.callback(ray.shutdown)
        log_options: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
        gpu_variables = get_gpu_variables(device)
        if address:
            if gpu_variables:
                log.warning(f"A cluster assigns its own GPUs, so {device} means any of them.")
            try:
                ray.init(address, **log_options)
            except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
                raise InputError(f"Cannot join Ray at {address}: {error!s:.600}") from None
        else:
            home = _get_private_home()
            with override_environment({"HOME": home} | gpu_variables):
                ray.init("local", include_dashboard=False, _temp_dir=home, **log_options)
        yield ray


def get_gpu_variables(device: str) -> dict[str, str]:
    """Return the environment variables that hide all GPUs but `device`, if it is `cuda:N`."""
    device_type, _, index = device.partition(":")
    if device_type != "cuda" or not index.isdecimal():
        return {}
    visible_ids = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    gpu_id = dict(enumerate(visible_ids)).get(int(index)) or index
    return {"CUDA_VISIBLE_DEVICES": gpu_id.strip()}


@contextmanager
def _disable_ray_flag(constant: str, variable: str) -> Iterator[None]:
    """Ray reads `variable` into `constant` once, on import. Its subprocesses read it again."""
    from ray._private import ray_constants

    previous_value = getattr(ray_constants, constant)
    setattr(ray_constants, constant, False)
    try:
        with override_environment({variable: "0"}):
            yield
    finally:
        setattr(ray_constants, constant, previous_value)


def _is_loopback_address(address: str) -> bool:
    """Also reject an unreachable `address`, which Ray would retry for minutes."""
    if address == "auto":
        return False
    try:
        url = urlsplit(f"//{address}")
        if not (url.hostname and url.port) or "/" in address:
            raise ValueError("it should be HOST:PORT or auto")
        endpoint = url.hostname, url.port
        with socket.create_connection(endpoint, _CONNECT_TIMEOUT_SECONDS) as connection:
            return ip_address(connection.getpeername()[0]).is_loopback
    except (OSError, ValueError) as error:
        raise InputError(f"--address {address}: {error}.") from None


@cache
def _get_private_home() -> str:
    """Return one directory per process, since Ray caches the token that it reads from it."""
    # It contains Ray's Unix sockets, whose paths must be short.
    directory = TemporaryDirectory(prefix="aes-", dir="/tmp", ignore_cleanup_errors=True)
    atexit.register(directory.cleanup)
    # Without this file, Ray sends requests to cloud metadata addresses.
    Path(directory.name, "ray_bootstrap_config.yaml").write_text("{}")
    token_path = Path(directory.name, ".ray", "auth_token")
    token_path.parent.mkdir(0o700)
    token_path.touch(0o600)
    token_path.write_text(secrets.token_hex(32))
    return directory.name
