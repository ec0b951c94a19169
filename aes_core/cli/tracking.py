"""`aes runs`, `aes sync` and `aes ui`."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

import click

from aes_core.cli import options
from aes_core.console import log
from aes_core.errors import AesError, InputError
from aes_core.tables import TableStyle


@click.command("runs")
@click.option("--last", type=click.IntRange(1), default=20, show_default=True, help="Runs to list.")
@options.table_format
def list_runs(last: int, output_format: TableStyle | Literal["json"]) -> None:
    """Compare the scores and settings of the runs and sweeps tracked in this directory."""
    from aes_core.tracking.listing import format_runs

    click.echo(format_runs(last, output_format))


@click.command("sync")
@click.argument(
    "run_directories",
    metavar="RUN_DIRECTORY...",
    nargs=-1,
    required=True,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
)
def sync_runs(run_directories: tuple[Path, ...]) -> None:
    """Send MLflow the results that runs or sweeps could not send."""
    errors = []
    for run_directory in run_directories:
        try:
            _sync_run_directory(run_directory)
        except AesError as error:
            errors.append(error)
    if errors:
        raise type(errors[0])("\n".join(map(str, errors)))


def _sync_run_directory(run_directory: Path) -> None:
    from aes_core.experiments.run_directory import RunDirectory
    from aes_core.tracking.tracker import send_unsent_results

    if not (directory := RunDirectory(run_directory)).has_run:
        raise InputError(f"{run_directory} is not a run directory: it has no run.json.")
    with directory.acquire_lock():
        run_count = send_unsent_results(run_directory)
    outcome = f"sent the results of {run_count} MLflow run(s)" if run_count else "nothing to send"
    log.info(f"{run_directory}: {outcome}.")


@click.command("ui")
@click.option("--port", type=click.IntRange(1, 65535), default=5000, show_default=True)
def open_ui(port: int) -> None:
    """Open MLflow's UI on a leaderboard of the runs that are tracked in this directory."""
    from aes_core.tracking import store
    from aes_core.tracking.leaderboard import publish_leaderboard
    from aes_core.tracking.server import LOOPBACK_ADDRESS, open_listener, serve_ui

    uri = store.get_store_uri()
    if uri.startswith(("http://", "https://")):
        url = f"{store.redact_password(uri).rstrip('/')}/{publish_leaderboard(uri)}"
        click.echo(f"MLFLOW_TRACKING_URI names a server, which has its own UI: {url}")
        return
    with open_listener(port) as listener, suppress(KeyboardInterrupt):
        with store.mlflow_context("Cannot open the MLflow store"):
            store.create_client(uri)  # Repairs an incomplete or moved store.
        # The socket is listening, so a browser's request waits until the server has started.
        url = f"http://{LOOPBACK_ADDRESS}:{port}/{publish_leaderboard(uri)}"
        log.info(f"Open {url} (Ctrl-C stops it).")
        serve_ui(uri, listener)
