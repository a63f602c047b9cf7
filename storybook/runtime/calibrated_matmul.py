"""Quantized matrix products for ONNX graphs, guided by statistics of their inputs.

The input's mean is multiplied exactly, and becomes a bias. Weights that meet a widely varying
channel are scaled up, and so rounded more finely, as in AWQ (Lin et al. 2024). This offsets the
error of large blocks, on which ONNX Runtime's 4-bit kernel takes a third less time.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from storybook.runtime import int4, int8
from storybook.runtime.onnx_graph import GraphBuilder

_MIN_BLOCK_SIZE = 32
_MAX_BLOCK_SIZE = 128
_MIN_CHANNEL_SCALE = 0.5
"""Protects a channel that the calibration input does not activate."""


class InputStatistics(NamedTuple):
    deviations: Tensor  # [in_features]
    means: Tensor  # [in_features]


def add_int4_matmul(
    graph: GraphBuilder, input_name: str, weight: Tensor, statistics: InputStatistics
) -> str:
    """Add `input @ weight.T` to `graph`, with 4-bit weights in blocks. Return its name."""
    normalized, scaled_weight, mean_output, scales = _normalize_input(
        graph, input_name, weight, statistics
    )
    block_size = max(_MIN_BLOCK_SIZE, math.gcd(weight.shape[1], _MAX_BLOCK_SIZE))
    importance = (statistics.deviations / scales).square()
    importance += importance.median() / 10 + 1e-12
    product = int4.add_matmul(graph, normalized, scaled_weight, 4, block_size, importance)
    return graph.add_node("Add", product, graph.add_constant(mean_output))


def add_int8_matmul(
    graph: GraphBuilder,
    input_name: str,
    weight: Tensor,
    statistics: InputStatistics,
    bias: Tensor | float = 0,
) -> str:
    """Add `input @ weight.T + bias` to `graph`, with one scale per weight row. Return its name."""
    normalized, scaled_weight, mean_output, _ = _normalize_input(
        graph, input_name, weight, statistics
    )
    levels, row_scales = int8.quantize_symmetric(scaled_weight, 1, int8.MAX_PORTABLE_WEIGHT_LEVEL)
    constants = map(graph.add_constant, (levels.T.contiguous(), row_scales[:, 0]))
    bias_name = graph.add_constant(mean_output + bias)
    return graph.add_node(
        "com.microsoft.DynamicQuantizeMatMul", normalized, *constants, "", bias_name
    )


def _normalize_input(
    graph: GraphBuilder, input_name: str, weight: Tensor, statistics: InputStatistics
) -> tuple[str, Tensor, Tensor, Tensor]:
    """Center and scale the input. Return it, the weight and bias that undo this, and the scales."""
    weight = weight.detach().to(torch.float32, copy=True)
    mean_output = weight @ statistics.means
    # These scales minimize the output error if the rounding errors of a block are uniform.
    ratios = statistics.deviations / weight.norm(dim=0).clamp(min=1e-12)
    scales = (ratios / ratios.median().clamp(min=1e-12)).sqrt().clamp(min=_MIN_CHANNEL_SCALE)
    centered = graph.add_node("Sub", input_name, graph.add_constant(statistics.means))
    normalized = graph.add_node("Mul", centered, graph.add_constant(1 / scales))
    return normalized, weight.mul_(scales), mean_output, scales
