"""Linear and convolution layers with 8-bit weights and dynamically quantized activations."""

from collections.abc import Callable

import numpy as np
import torch
from onnx import TensorProto
from torch import Tensor, nn

from storybook.runtime import hardware
from storybook.runtime.onnx_graph import GraphBuilder, OnnxLayer
from storybook.runtime.quantization import QuantizedLinear

ZERO_POINT = 128
MAX_PORTABLE_WEIGHT_LEVEL = 64
"""Without VNNI, pairs of products are summed in 16 bits, which a higher level can overflow."""
_MAX_ACTIVATION_LEVEL = 126
"""Not 127, because a scale in bf16 may be rounded down."""
_MIN_CHANNEL_COUNT = 64
"""Narrower layers read or write latents or pixels, and take little time."""

Kernel = Callable[[Tensor], Tensor]
"""Multiplies uint8 activations by a quantized weight. The caller applies the activation scales."""


def quantize_layer(layer: nn.Module) -> nn.Module | None:
    """Return the int8 version of a linear or convolution `layer`, or None to leave it unchanged."""
    if not isinstance(layer, nn.Linear | nn.Conv2d):
        return None
    if min(layer.weight.shape[:2]) < _MIN_CHANNEL_COUNT:
        return None
    if isinstance(layer, nn.Conv2d):
        return Int8Conv2d(layer)
    return QuantizedLinear(Int8Matmul(layer.weight), layer.bias)


class Int8Matmul:
    """Computes `inputs @ weight.T`, with one scale per row of `weight` and of `inputs`."""

    def __init__(self, weight: Tensor) -> None:
        max_level = 127 if hardware.has_cpu_feature("avx512_vnni") else MAX_PORTABLE_WEIGHT_LEVEL
        levels, scales = quantize_symmetric(weight.detach().float(), -1, max_level)
        self.multiply_quantized = select_backend()(levels, scales[:, 0], weight.dtype)

    def __call__(self, inputs: Tensor) -> Tensor:
        levels, scales = quantize_activations(inputs, -1)
        return self.multiply_quantized(levels).mul_(scales)


class Int8Conv2d(nn.Module):
    """A convolution with stride 1 and "same" padding, as an int8 matmul over unfolded patches."""

    def __init__(self, layer: nn.Conv2d) -> None:
        super().__init__()
        self._matmul = Int8Matmul(layer.weight.permute(0, 2, 3, 1).flatten(1))
        self._kernel_size, self.bias = layer.kernel_size[0], layer.bias

    def forward(self, inputs: Tensor) -> Tensor:  # [batch, channels, height, width]
        size, padding = self._kernel_size, self._kernel_size // 2
        # Pixels that are summed together must share a scale.
        scale_dims = (1, 2, 3) if padding else 3
        levels, scales = quantize_activations(inputs.permute(0, 2, 3, 1), scale_dims)
        padded = nn.functional.pad(levels, (0, 0, *[padding] * 4), value=ZERO_POINT)
        patches = padded.unfold(1, size, 1).unfold(2, size, 1).movedim(3, -1).flatten(3)
        outputs = self._matmul.multiply_quantized(patches).mul_(scales)
        return (outputs if self.bias is None else outputs.add_(self.bias)).permute(0, 3, 1, 2)


def quantize_activations(values: Tensor, dim: int | tuple[int, ...]) -> tuple[Tensor, Tensor]:
    """Return uint8 levels and their scales. `values` along `dim` share a scale."""
    levels, scales = quantize_symmetric(values, dim, _MAX_ACTIVATION_LEVEL)
    return levels.view(torch.uint8).add_(ZERO_POINT), scales


def quantize_symmetric(
    values: Tensor, dim: int | tuple[int, ...], max_level: int
) -> tuple[Tensor, Tensor]:
    maximums, minimums = values.amax(dim, keepdim=True), values.amin(dim, keepdim=True)
    scales = torch.maximum(maximums, -minimums).clamp_(min=1e-30) / max_level
    return (values / scales).round_().to(torch.int8), scales


def select_backend() -> Callable[[Tensor, Tensor, torch.dtype], Kernel]:
    """Return a function from weight levels, row scales and an output dtype to a kernel.

    oneDNN needs x86. It runs on torch's threads, which spin between operators and would compete
    with ONNX Runtime's.
    """
    return create_onednn_kernel if hardware.has_cpu_feature("avx2") else create_onnx_kernel


def create_onednn_kernel(levels: Tensor, scales: Tensor, dtype: torch.dtype) -> Kernel:
    weight = torch.ops.onednn.qlinear_prepack(levels.contiguous(), None)
    zero_points = torch.zeros_like(scales, dtype=torch.long)
    return lambda rows: torch.ops.onednn.qlinear_pointwise(
        rows, 1.0, ZERO_POINT, weight, scales, zero_points, None, 1.0, 0, dtype, "none", [], ""
    )


def create_onnx_kernel(levels: Tensor, scales: Tensor, dtype: torch.dtype) -> Kernel:
    graph = GraphBuilder()
    output_name = graph.add_node(
        "com.microsoft.MatMulIntegerToFloat",
        graph.add_input("rows", ["row_count", levels.shape[1]], TensorProto.UINT8),
        graph.add_constant(levels.T.contiguous()),
        graph.add_constant(np.ones(1, np.float32)),
        graph.add_constant(scales),
        graph.add_constant(np.full(1, ZERO_POINT, np.uint8)),
    )
    graph.add_output(output_name)
    onnx_layer = OnnxLayer.from_graph(graph)
    return lambda rows: onnx_layer(rows).to(dtype)
