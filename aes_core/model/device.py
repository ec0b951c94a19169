"""Device selection."""

import warnings

import torch

from aes_core.console import log
from aes_core.errors import InputError


def select_device(name: str = "auto") -> torch.device:
    """Return the named device, or for "auto" the first usable one of CUDA, MPS and the CPU.

    Raises:
        InputError: The named device is absent, or this torch build cannot use it.
    """
    if name == "cpu":
        return torch.device(name)
    accelerators = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if torch.backends.mps.is_available():
        accelerators.append("mps:0")
    if name == "auto":
        for accelerator in accelerators:
            if not (error := _find_device_error(accelerator)):
                return torch.device(accelerator)
            log.warning(f"Skipping {accelerator}, which this torch build cannot use: {error}")
        return torch.device("cpu")
    if name not in accelerators and f"{name}:0" not in accelerators:
        available = ", ".join([*accelerators, "cpu"])
        raise InputError(f'This machine has no device "{name}". It has: {available}.')
    if error := _find_device_error(name):
        raise InputError(f"This torch build cannot use {name}: {error} Use --device cpu.")
    return torch.device(name)


def _find_device_error(name: str) -> str | None:
    """Run one kernel: NVML also counts GPUs whose driver or architecture is unsupported."""
    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device=name).add_(1).item()
    except (RuntimeError, AssertionError) as error:
        return str(error).strip().partition("\n")[0]
    return None
