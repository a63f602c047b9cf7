"""Int8 forward and backward passes for a decoder's frozen linear layers."""

import ctypes
import platform
from functools import partial, reduce
from typing import Any

import torch
from torch import Tensor, nn

from storybook.runtime.int8 import Int8Matmul
from storybook.runtime.quantization import QuantizedLinear, quantize_layers

_HADAMARD = reduce(torch.kron, [torch.tensor([[1.0, 1.0], [1.0, -1.0]]) / 2**0.5] * 6)


def quantize_frozen_layers(decoder: nn.Module) -> None:
    quantize_layers(decoder, _quantize_linear, excluded_names=["lora_"])
    for layer in decoder.get_submodule("layers").children():
        layer.register_forward_hook(_trim_heap)


def _trim_heap(*_: object) -> None:
    """Return free pages to the OS. Heap fragmentation otherwise dominates resident memory."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _quantize_linear(layer: nn.Module) -> nn.Module | None:
    if not isinstance(layer, nn.Linear):
        return None
    if any(size % len(_HADAMARD) for size in layer.weight.shape):
        return None
    _trim_heap()
    matmuls = (Int8Matmul(_apply_hadamard(weight)) for weight in (layer.weight, layer.weight.T))
    return QuantizedLinear(partial(_Int8Linear.apply, *matmuls), layer.bias)


def _apply_hadamard(values: Tensor) -> Tensor:
    """Rotate blocks of the last dimension, which preserves dot products and spreads outliers."""
    blocks: Tensor = values.contiguous().unflatten(-1, (-1, len(_HADAMARD)))
    return (blocks @ _HADAMARD.to(values.dtype)).flatten(-2)


class _Int8Linear(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, matmul: Int8Matmul, backward_matmul: Int8Matmul, inputs: Tensor
    ) -> Tensor:
        ctx.backward_matmul = backward_matmul
        return matmul(_apply_hadamard(inputs))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[None, None, Tensor]:
        return None, None, ctx.backward_matmul(_apply_hadamard(gradients[0]))
