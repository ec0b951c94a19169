"""Installation of gensim, which pip cannot install on Python 3.14.

Release 4.4.0 has no wheel for it, and its source archive holds C files from a Cython that is too
old to compile. Once there is a wheel, gensim can be an ordinary dependency.
"""

import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from shutil import unpack_archive
from tempfile import TemporaryDirectory

from aes_core.plugin import InputError, log

_VERSION = "4.4.0"
# The archive lacks the Cython source of the Levenshtein index, so lines that name it are removed.
_REMOVED_WORD_BY_FILE = {"setup.py": b"fastss", "gensim/similarities/__init__.py": b"levenshtein"}


def has_gensim() -> bool:
    """Return whether gensim is installed, without importing it."""
    return any(metadata.distributions(name="gensim"))


def require_gensim(embedder_name: str) -> None:
    """Raise an `InputError` that cites `embedder_name` unless gensim is installed."""
    if not has_gensim():
        raise InputError(
            f'The embedder "{embedder_name}" needs gensim. Install it once with: aes install-gensim'
        )


def install_gensim() -> None:
    """Compile gensim from its source archive into this environment."""
    log.info(f"Compiling gensim {_VERSION}. This takes a minute or two.")
    with TemporaryDirectory() as directory:
        source = Path(directory, f"gensim-{_VERSION}")
        requirement = f"gensim=={_VERSION}"
        _run_pip("download", "--no-deps", "--no-binary=gensim", "-d", directory, requirement)
        unpack_archive(f"{source}.tar.gz", directory, filter="data")
        # gensim's build runs Cython when the generated files are missing.
        for generated_file in [*source.rglob("*.c"), *source.rglob("*.cpp")]:
            generated_file.unlink()
        for name, word in _REMOVED_WORD_BY_FILE.items():
            lines = (source / name).read_bytes().splitlines(keepends=True)
            (source / name).write_bytes(b"".join(line for line in lines if word not in line))
        (source / "setup.cfg").write_text(f"[build_ext]\nparallel = {os.cpu_count() or 1}\n")
        _run_pip("install", str(source))


def _run_pip(*arguments: str) -> None:
    if subprocess.run([sys.executable, "-m", "pip", "--quiet", *arguments]).returncode:
        raise InputError(
            "gensim could not be installed; pip's message is above. "
            "It needs pip, the package index and a C++ compiler."
        )
