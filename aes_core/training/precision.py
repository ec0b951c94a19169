"""bfloat16 mixed precision, on hardware where it is faster than float32."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode

from aes_core.arrays import round_up

# cuDNN's attention is excluded: it recompiles for each shape, which takes as long as ten steps.
_ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_RNN_FUNCTIONS = (torch.lstm, torch.gru, torch.rnn_tanh, torch.rnn_relu)


def has_fast_bfloat16(device: torch.device) -> bool:
    """Return whether `device` has bfloat16 in hardware. Emulation is slower than float32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@contextmanager
def use_mixed_precision(device: torch.device) -> Iterator[None]:
    """Autocast to bfloat16 on `device` inside the block."""
    is_cpu = device.type == "cpu"
    with (
        # A CUDA graph cannot capture casts that autocast has cached.
        torch.autocast(device.type, torch.bfloat16, cache_enabled=is_cpu),
        sdpa_kernel(_ATTENTION_KERNELS),
        _RowPaddingMode() if is_cpu and has_fast_bfloat16(device) else _Float32RnnMode(),
    ):
        yield


class _Float32RnnMode(TorchFunctionMode):
    """Runs RNNs in float32.

    cuDNN would use float16, in which a word's gradient underflows, and a CPU without bfloat16 has
    no kernel for them.
    """

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func not in _RNN_FUNCTIONS:
            return func(*args, **kwargs or {})
        with torch.autocast(args[0].device.type, enabled=False):
            return func(*map(_cast_to_float32, args), **kwargs or {})


def _cast_to_float32(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_cast_to_float32, value))
    return value.float() if torch.is_tensor(value) and value.is_floating_point() else value


class _RowPaddingMode(TorchFunctionMode):
    """Pads the input of each linear layer to a rounded number of rows.

    oneDNN compiles and caches a bfloat16 kernel per shape, and no two ragged batches share one.
    """

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func is not functional.linear or not args or args[0].dim() != 2:
            return func(*args, **kwargs or {})
        row_count = len(args[0])
        padding = round_up(row_count, significant_bits=4) - row_count
        padded = functional.pad(args[0].bfloat16(), (0, 0, 0, padding))
        return func(padded, *args[1:], **kwargs or {})[:row_count]
