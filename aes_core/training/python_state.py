"""Snapshots of the Python values that a model's forward pass may read.

A CUDA graph replays the values that it saw at capture, and a loader worker keeps those that it was
forked with. Both are valid only while these values stay the same.
"""

import random
import sys
from collections import deque
from collections.abc import Mapping
from itertools import count, islice
from numbers import Number
from types import ModuleType

import numpy as np
from torch import Tensor, nn

from aes_core.console import log

_MAX_DEPTH = 3
_MAX_ITEMS = 100
# The builtin types come first, because the test for the abstract class is slow.
_SCALAR_TYPES = (int, float, str, count, Number)
_CONTAINER_TYPES = (dict, list, tuple, set, deque)
_MODULE_INTERNALS = frozenset(vars(nn.Module()))


class PythonStateMonitor:
    """Watches the Python values of `model` from one training step to the next."""

    def __init__(self, model: nn.Module) -> None:
        self._model = model
        self._call_count = 0
        self._snapshot: list[object] = []
        self._has_changed = False

    def is_constant(self) -> bool:
        """Return whether a whole step has changed no value, and none has changed since.

        Call it before each step. The first step is exempt, since it may initialize values.
        """
        self._call_count += 1
        if self._call_count == 2:
            self._snapshot = snapshot_python_state(self._model)
        elif self._call_count > 2 and not self._has_changed:
            self._has_changed = snapshot_python_state(self._model) != self._snapshot
            if self._has_changed:
                log.info(
                    "A component's Python state changes between steps, so training uses neither "
                    "a CUDA graph nor loader workers."
                )
        return self._call_count > 2 and not self._has_changed


def _list_namespaces(model: nn.Module) -> list[Mapping[str, object]]:
    """Return the attributes of the submodules of `model`, of their classes and of their files."""
    modules = list(model.modules())[1:]
    classes = [cls for cls in dict.fromkeys(map(type, modules)) if not _is_from_torch(cls)]
    module_names = dict.fromkeys(cls.__module__ for cls in classes)
    python_modules = [sys.modules[name] for name in module_names if name in sys.modules]
    return list(map(vars, [*modules, *classes, *python_modules]))


def _is_from_torch(cls: type) -> bool:
    return cls.__module__.startswith("torch.")


def snapshot_python_state(model: nn.Module) -> list[object]:
    """Return the plain values that the components of `model` hold."""
    return [
        (name, _snapshot_value(value, _MAX_DEPTH))
        for namespace in _list_namespaces(model)
        for name, value in namespace.items()
        if name not in _MODULE_INTERNALS and name[:2] != "__" and not _is_code(value)
    ]


def _is_code(value: object) -> bool:
    return callable(value) or isinstance(value, ModuleType)


def _snapshot_value(value: object, depth: int) -> object:
    if value is None or isinstance(value, _SCALAR_TYPES):
        return repr(value)
    if isinstance(value, Tensor):
        # A graph reads a GPU tensor's memory anew, but a CPU scalar is a kernel argument.
        return value.data_ptr(), value._version if value.is_cpu else None
    if isinstance(value, np.ndarray):
        return value.shape, value.flat[:_MAX_ITEMS].tobytes()
    # Each loader worker would repeat the sequence of a generator that it was forked with.
    if isinstance(value, random.Random) and not isinstance(value, random.SystemRandom):
        return value.getstate()
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state)
    if not depth or _is_code(value):
        return None
    items = value if isinstance(value, _CONTAINER_TYPES) else getattr(value, "__dict__", None)
    if items is None:
        return None
    elements = items.values() if isinstance(items, dict) else items
    return len(items), [_snapshot_value(item, depth - 1) for item in islice(elements, _MAX_ITEMS)]
