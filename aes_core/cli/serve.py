"""`aes serve`."""

from pathlib import Path

import click

from aes_core.cli import options


@click.command("serve")
@options.model
@options.device
@options.language
@options.query_scorer
@click.option("--port", type=click.IntRange(1, 65535), default=5001, show_default=True)
@options.plugin
def serve_model(
    model: str | None,
    device: str | None,
    language: str | None,
    abbreviations: Path | None,
    query_scorer: str | None,
    port: int,
) -> None:
    """Serve a model on 127.0.0.1 with MLflow's scoring server."""
    from aes_core.inference.summarizer import Summarizer
    from aes_core.serving import run_server

    load_options = options.get_load_options(query_scorer, language, abbreviations)
    run_server(Summarizer.load(model, device=device or "auto", **load_options), port)
