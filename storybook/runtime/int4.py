"""Blockwise 4-bit weight quantization for CPUs, on ONNX Runtime's MatMulNBits.

bitsandbytes is fast only on CPUs with AVX512-BF16. MatMulNBits also covers AVX2 and ARM.
"""

from functools import partial
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from storybook.runtime.onnx_graph import GraphBuilder, OnnxLayer
from storybook.runtime.quantization import QuantizedLinear

_BLOCK_SIZE = 32
_INT8_ACCURACY_LEVEL = 4
_CLIP_RATIOS = (1.0, 0.94, 0.88, 0.82)
_CHUNK_WEIGHT_COUNT = 2**17
"""Small enough for the temporary tensors to stay in the CPU's cache."""
_MAX_8_BIT_OUT_FEATURES = 128


def save_layers(model: Any, output_directory: Path) -> None:
    """Save a graph for each linear layer of the decoder. Narrow and output layers get 8 bits."""
    output_layer = model.get_output_embeddings()
    layers = {output_layer, *model.get_decoder().modules()}
    for name, layer in model.named_modules():
        if layer in layers and isinstance(layer, nn.Linear):
            is_sensitive = layer is output_layer or layer.out_features <= _MAX_8_BIT_OUT_FEATURES
            graph = GraphBuilder()
            rows = graph.add_input("rows", ["row_count", layer.in_features])
            graph.add_output(add_matmul(graph, rows, layer.weight, 8 if is_sensitive else 4))
            onnx.save_model(graph.build_model(), output_directory / f"{name}.onnx")


def load_layers(model: Any, directory: Path) -> None:
    """Replace the layers of `model` with those that `save_layers` wrote to `directory`."""
    for path in directory.glob("*.onnx"):
        matmul = partial(_multiply_in_fp32, OnnxLayer(path))
        model.set_submodule(path.stem, QuantizedLinear(matmul, model.get_submodule(path.stem).bias))


def _multiply_in_fp32(layer: OnnxLayer, inputs: Tensor) -> Tensor:
    return layer(inputs.float()).to(inputs.dtype)


def add_matmul(
    graph: GraphBuilder,
    input_name: str,
    weight: Tensor,
    bits: int = 4,
    block_size: int = _BLOCK_SIZE,
    importance: Tensor | None = None,
) -> str:
    """Add `input @ weight.T` to `graph`, with `weight` quantized to `bits`. Return its name.

    `importance` weights the squared rounding error of each column.
    """
    importance = torch.ones(weight.shape[1]) if importance is None else importance
    chunks = [
        _quantize_rows(rows.float(), importance, bits, block_size)
        for rows in weight.detach().split(-(-_CHUNK_WEIGHT_COUNT // weight.shape[1]))
    ]
    levels, scales, zero_points = (torch.cat(column) for column in zip(*chunks, strict=True))
    return graph.add_node(
        "com.microsoft.MatMulNBits",
        input_name,
        *map(graph.add_constant, (_pack_bits(levels, bits), scales, _pack_bits(zero_points, bits))),
        K=weight.shape[1],
        N=weight.shape[0],
        bits=bits,
        block_size=block_size,
        accuracy_level=_INT8_ACCURACY_LEVEL,
    )


def _quantize_rows(
    rows: Tensor, importance: Tensor, bits: int, block_size: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the levels, and a scale and zero point for each block."""
    blocks, importance = (
        nn.functional.pad(tensor, (0, -rows.shape[1] % block_size)).unflatten(-1, (-1, block_size))
        for tensor in (rows, importance)
    )
    max_level = 2**bits - 1
    minimums = blocks.amin(-1, keepdim=True).clamp(max=0)
    ranges = (blocks.amax(-1, keepdim=True).clamp(min=0) - minimums).clamp(min=1e-12)
    zero_points = (-minimums * max_level / ranges).round()
    # Clipping a block's outlier often lowers its squared error, so each ratio is tried.
    clip_ratios = torch.tensor(_CLIP_RATIOS if bits == 4 else (1.0,)).view(-1, 1, 1, 1)
    steps = (blocks * (max_level / ranges / clip_ratios)).round_()
    steps.clamp_(-zero_points, max_level - zero_points)
    # The least-squares scale of each candidate. A larger projection leaves a smaller error.
    weighted_steps = steps * importance
    products = torch.linalg.vecdot(weighted_steps, blocks)
    scales = products / torch.linalg.vecdot(weighted_steps, steps).clamp(min=1e-30)
    best_indices = (scales * products).max(0, keepdim=True).indices
    levels = steps.take_along_dim(best_indices[..., None], 0)[0] + zero_points
    return levels.byte(), scales.take_along_dim(best_indices, 0)[0], zero_points[..., 0].byte()


def _pack_bits(levels: Tensor, bits: int) -> Tensor:
    if bits == 8:
        return levels
    padded = nn.functional.pad(levels, (0, levels.shape[-1] % 2))
    return padded[..., 0::2] | padded[..., 1::2] << 4
