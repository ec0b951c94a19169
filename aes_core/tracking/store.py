"""The MLflow store: the one in MLFLOW_TRACKING_URI, or SQLite in the working directory."""

import logging
import os
import re
import sqlite3
import traceback
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any
from urllib.parse import quote, unquote

from filelock import FileLock

from aes_core.console import log
from aes_core.environment import override_environment
from aes_core.errors import AesError, InputError
from aes_core.storage import get_cache_lock

if TYPE_CHECKING:
    from mlflow import MlflowClient

# MLflow's own default, so that `mlflow` commands in the same directory need no option.
DATABASE_NAME = "mlflow.db"
ARTIFACT_DIRECTORY_NAME = "mlartifacts"

_ENVIRONMENT_DEFAULTS = {
    # Without these two, MLflow sends requests to the internet.
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    # By default, an unreachable server blocks each call for minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    # Standard output is reserved for results.
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
}
_PASSWORD_PATTERNS = (r"://[^:/]*:(.+)@", r"(?i)[?&;](?:password|passwd|pwd)=([^&;]+)")
_ARTIFACT_URI_PATTERN = re.compile(rf"(file:.*/{ARTIFACT_DIRECTORY_NAME})(/.*)?")
_ARTIFACT_URI_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)


def get_mlflow_environment() -> dict[str, str]:
    """Return the environment variables that MLflow runs with. The user's values take priority."""
    return {name: os.environ.get(name, value) for name, value in _ENVIRONMENT_DEFAULTS.items()}


def redact_password(text: str) -> str:
    """Return `text` without the password of MLFLOW_TRACKING_URI, URL-encoded or not."""
    uri = os.environ.get("MLFLOW_TRACKING_URI", "")
    secrets = set()
    for pattern in _PASSWORD_PATTERNS:
        for password in re.findall(pattern, uri):
            secrets |= {password, unquote(password), quote(password, safe="")}
            # URL parsers split a password at unescaped delimiters, and report the fragments.
            secrets |= {fragment for fragment in re.split("[/?#@]", password) if len(fragment) > 2}
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "***")
    return text


@contextmanager
def mlflow_context(
    message: str = "MLflow failed", advice: str = "", error_type: type[AesError] = AesError
) -> Iterator[None]:
    """Configure MLflow for the block, and redact the password from its logs and errors.

    Every import and call of MLflow belongs inside this block.

    Args:
        message: Start of the error message, before the cause.
        advice: Last line of the error message.
        error_type: The class raised for any exception that is not already an `AesError`.
    """
    logger, record_factory = logging.getLogger("mlflow"), logging.getLogRecordFactory()
    try:
        with override_environment(get_mlflow_environment()):
            import mlflow  # noqa: F401 (the first import resets the logger's level)

            previous_level = logger.level
            logger.setLevel(logging.WARNING)
            logging.setLogRecordFactory(partial(_create_redacted_record, record_factory))
            try:
                yield
            finally:
                logging.setLogRecordFactory(record_factory)
                logger.setLevel(previous_level)
    except AesError:
        raise
    except Exception as error:
        cause = redact_password(str(error))
        raise error_type(f"{message}: {cause:.400}\n{advice}".strip()) from None


def _create_redacted_record(
    record_factory: Callable[..., logging.LogRecord], *args: Any, **kwargs: Any
) -> logging.LogRecord:
    record = record_factory(*args, **kwargs)
    text = record.getMessage()
    if record.exc_info:
        text += "\n" + "".join(traceback.format_exception(*record.exc_info))
    if (redacted_text := redact_password(text)) != text:
        record.msg, record.args, record.exc_info = redacted_text, (), None
    return record


def get_store_uri(must_exist: bool = True) -> str:
    """Return the URI of the store, which can contain a password.

    Raises:
        InputError: `must_exist` is true, and there is no MLFLOW_TRACKING_URI or local database.
    """
    if uri := os.environ.get("MLFLOW_TRACKING_URI"):
        return uri
    if must_exist and not Path(DATABASE_NAME).exists():
        raise InputError(
            f"No run is tracked here: this directory has no {DATABASE_NAME}. Change to the "
            "directory where `aes run` was started, or set MLFLOW_TRACKING_URI."
        )
    return _format_sqlite_uri(Path(DATABASE_NAME))


def create_client(uri: str) -> "MlflowClient":
    """Return a client for the store at `uri`. A SQLite store is first created or repaired."""
    from mlflow import MlflowClient

    if uri.startswith("sqlite:"):
        from sqlalchemy import make_url

        url = make_url(uri)
        if url.database and url.database != ":memory:" and "uri" not in url.query:
            database = Path(url.database).resolve()
            _initialize_database(database)
            _relocate_artifacts(database)
    return MlflowClient(uri)


def open_experiment(name: str) -> tuple["MlflowClient", str]:
    """Return a client and the id of experiment `name`, creating or restoring it if necessary."""
    artifact_location = None
    if not os.environ.get("MLFLOW_TRACKING_URI"):
        artifact_directory = Path(ARTIFACT_DIRECTORY_NAME).absolute()
        artifact_directory.mkdir(exist_ok=True)
        artifact_location = artifact_directory.as_uri()
    # Concurrent creation of one experiment violates a unique constraint.
    with get_cache_lock("mlflow"):
        client = create_client(get_store_uri(must_exist=False))
        if experiment := client.get_experiment_by_name(name):
            if experiment.lifecycle_stage == "deleted":
                client.restore_experiment(experiment.experiment_id)
            return client, experiment.experiment_id
        return client, client.create_experiment(name, artifact_location)


def _format_sqlite_uri(database: Path) -> str:
    from sqlalchemy import URL

    return URL.create("sqlite", database=database.absolute().as_posix()).render_as_string()


def _initialize_database(database: Path) -> None:
    """Create the schema atomically: MLflow cannot open or complete a partially created one."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    if _has_records(database):
        return
    with FileLock(database.with_name(f".{database.name}.lock")):
        if _has_records(database):
            return
        with TemporaryDirectory(prefix=f".{database.name}.", dir=database.parent) as directory:
            temporary_path = Path(directory, database.name)
            uri = _format_sqlite_uri(temporary_path)
            store = SqlAlchemyStore(uri, "./mlruns")  # type: ignore[no-untyped-call]
            store.engine.dispose()
            if database.exists():
                backup = database.replace(database.with_name(f"{database.name}.incomplete"))
                log.warning(f"{database} was incomplete and had no runs. Moved it to {backup}.")
            temporary_path.replace(database)


def _has_records(database: Path) -> bool:
    """MLflow inserts the default experiment last, so a complete database always has a record."""
    if not database.exists():
        return False
    with closing(sqlite3.connect(database, timeout=30)) as connection:
        tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
        return any(
            connection.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchone()
            for table in tables & {"experiments", "runs", "registered_models"}
        )


def _relocate_artifacts(database: Path) -> None:
    """Update MLflow's absolute artifact URIs after the store's directory was moved or copied."""
    from mlflow.utils.file_utils import local_file_uri_to_path

    artifact_directory = database.with_name(ARTIFACT_DIRECTORY_NAME)
    if not artifact_directory.is_dir():
        return
    root_uri = artifact_directory.as_uri()

    def uri_exists(uri: str) -> bool:
        return Path(local_file_uri_to_path(uri)).exists()  # type: ignore[no-untyped-call]

    with closing(sqlite3.connect(database, timeout=30)) as connection:
        for table, column in _ARTIFACT_URI_COLUMNS:
            # The database can be read-only, or have an older schema without this column.
            with suppress(sqlite3.OperationalError), connection:
                query = f"SELECT rowid, {column} FROM {table} WHERE instr({column}, ?) != 1"
                for row_id, old_uri in connection.execute(query, [root_uri]).fetchall():
                    if not (match := _ARTIFACT_URI_PATTERN.fullmatch(old_uri)):
                        continue
                    new_uri = root_uri + (match[2] or "")
                    if uri_exists(new_uri) or not uri_exists(old_uri):
                        update = f"UPDATE {table} SET {column} = ? WHERE rowid = ?"
                        connection.execute(update, [new_uri, row_id])


def iter_search_results(search: Callable[..., Any], *args: Any) -> Iterator[Any]:
    """Yield the results of `search(*args)`, a search method of the client, from all pages."""
    page = search(*args)
    yield from page
    while page.token:
        page = search(*args, page_token=page.token)
        yield from page
