"""Models that are shared on the Hugging Face Hub: hf://OWNER/NAME[@REVISION]."""

import re
from pathlib import Path
from urllib.parse import unquote

from aes_core.errors import AesError, InputError

_URI_PATTERN = re.compile(r"hf://([\w.-]+/[\w.-]+)(?:@(.+?))?/?")
_MANIFEST_PATTERNS = ["manifest.json", "model/manifest.json"]


def download_model(uri: str) -> Path:
    """Return the directory of the model `uri` in the Hub's cache, which also works offline.

    Raises:
        InputError: `uri` is malformed, or names no model that aes saved.
        AesError: The Hub cannot be reached, and the model is not cached.
    """
    from huggingface_hub import errors, snapshot_download

    if not (match := _URI_PATTERN.fullmatch(uri)):
        raise InputError(f"{uri} should have the form hf://OWNER/NAME[@REVISION].")
    repository_id, revision = match[1], match[2] and unquote(match[2])
    try:
        # The manifest comes first, so that another library's large model is not downloaded.
        directory = Path(
            snapshot_download(repository_id, revision=revision, allow_patterns=_MANIFEST_PATTERNS)
        )
        if any((directory / name).exists() for name in _MANIFEST_PATTERNS):
            return Path(snapshot_download(repository_id, revision=revision))
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError):
        raise InputError(f"The Hub has no {uri}, or it needs a login (hf auth login).") from None
    except Exception as error:
        raise AesError(f"Cannot download {uri}: {error!s:.300}") from None
    raise InputError(f"{uri} has no manifest.json, so it is not a model that aes saved.")
