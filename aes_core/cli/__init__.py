"""The `aes` command. Each subcommand imports its work when it runs, so that help is fast."""

import logging
import sys
from typing import Any

import click

from aes_core.cli import compare, evaluate, plugins, serve, summarize, tracking, training
from aes_core.console import ConsoleHandler, log
from aes_core.errors import AesError, InputError


class _ErrorReportingGroup(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        """Log to standard error, and report an expected error as a message and an exit code."""
        log.handlers = [ConsoleHandler(sys.stderr)]
        log.propagate = False
        log.setLevel(logging.INFO)
        try:
            return super().invoke(ctx)
        except AesError as error:
            log.error(f"Error: {error}")
            ctx.exit(error.exit_code)
        except BrokenPipeError:
            raise  # click exits silently on this one.
        except OSError as error:
            log.error(f"Error: {error}")
            ctx.exit(InputError.exit_code if error.filename else AesError.exit_code)


@click.group(
    cls=_ErrorReportingGroup,
    commands=[
        summarize.summarize_inputs,
        serve.serve_model,
        evaluate.evaluate_model,
        training.run_recipe,
        training.run_sweep,
        compare.compare_recipes,
        training.check_recipe,
        training.install_gensim,
        plugins.show_recipes,
        plugins.list_plugins,
        tracking.list_runs,
        tracking.sync_runs,
        tracking.open_ui,
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="aes-core")
def main() -> None:
    """Train extractive summarizers from (document, summary) pairs, and apply them.

    To try it: aes summarize FILE
    """
