"""YAML 1.2, in which `1e-3` is a number, `yes` is a string and a repeated key is an error."""

from io import StringIO
from itertools import chain
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from aes_core.data.formats.files import MAX_NESTING_DEPTH, make_depth_error, read_text
from aes_core.errors import InputError

MAX_EXPANDED_LENGTH = 200_000
"""In characters, with each alias replaced by its value."""


def parse_yaml(text: str, source: str) -> Any:
    """Return the value of the YAML `text`.

    Raises:
        InputError: `text` is malformed, too long or too deeply nested. The message cites `source`.
    """
    if len(text) > MAX_EXPANDED_LENGTH:
        raise _make_length_error(source)
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = MAX_NESTING_DEPTH
    try:
        # Nodes are validated before construction, which expands merge keys.
        if (root := yaml.compose(text)) is None:
            return None
        _validate_expansion(root, source)
        return yaml.constructor.construct_document(root)
    except InputError:
        raise
    except MaxDepthExceededError:
        raise make_depth_error(source) from None
    except MarkedYAMLError as error:
        raise InputError(f"{source} line {error.problem_mark.line + 1}: {error.problem}") from None
    except (YAMLError, ValueError, TypeError) as error:
        raise InputError(f"{source}: {error}") from None


def _validate_expansion(root: Node, source: str) -> None:
    """Reject aliases that are cyclic or that expand past the length or depth limit."""
    stack, length = [(root, 1)], 0
    while stack:
        node, depth = stack.pop()
        length += len(node.value)
        if length > MAX_EXPANDED_LENGTH:
            raise _make_length_error(source)
        if depth > MAX_NESTING_DEPTH:
            raise make_depth_error(source)
        if not isinstance(node, ScalarNode):
            children = chain(*node.value) if isinstance(node, MappingNode) else node.value
            stack += [(child, depth + 1) for child in children]


def _make_length_error(source: str) -> InputError:
    return InputError(
        f"{source} exceeds the limit of {MAX_EXPANDED_LENGTH:,} characters with its aliases "
        "expanded. Shorten it, or remove nested aliases."
    )


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the mapping in the YAML file `path`. Any other content raises `InputError`."""
    config = parse_yaml(read_text(path), str(path))
    if not isinstance(config, dict):
        raise InputError(f"{path} must hold `key: value` lines. `aes recipes NAME` prints some.")
    return config


def dump_yaml(config: dict[str, Any]) -> str:
    """Return `config` as block-style YAML, without line wrapping."""
    yaml, stream = YAML(), StringIO()
    yaml.width = 10_000
    yaml.dump(config, stream)
    return stream.getvalue()
