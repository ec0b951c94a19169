"""The entry point of the `aes` process."""

import atexit
import gc
import sys


def run_cli() -> None:
    """Run the command line, with garbage collection tuned for a short-lived process."""
    # Imports create a million long-lived objects. Scanning them repeatedly, and again at exit,
    # takes a quarter of a short command's time.
    gc.set_threshold(200_000)
    atexit.register(_skip_final_collection)
    from aes_core.cli import main

    main(prog_name="aes")


def _skip_final_collection() -> None:
    # Triton would report each of its frozen objects as a leak.
    if "triton" not in sys.modules:
        gc.freeze()


if __name__ == "__main__":
    run_cli()
