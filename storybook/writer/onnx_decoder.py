"""A Llama-style language model as one 4-bit ONNX graph.

In a small model, Python overhead between layers exceeds the arithmetic; a graph takes one call
per token. Input and output names are stored in the graphs of `quantized_cache`.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from onnx import TensorProto

from storybook.runtime.calibrated_matmul import InputStatistics, add_int4_matmul, add_int8_matmul
from storybook.runtime.onnx_graph import GraphBuilder, open_session

_CAPACITY_STEP_TOKENS = 512


def supports_config(config: Any) -> bool:
    """Return whether `export_decoder` implements the architecture of the text `config`."""
    return bool(
        config.model_type == "llama"
        and config.hidden_act == "silu"
        and config.rope_parameters["rope_type"] == "default"
        and not (config.attention_bias or config.mlp_bias)
        and config.head_dim % 16 == 0
    )


@torch.no_grad()
def export_decoder(
    model: Any, statistics: Mapping[torch.nn.Module, InputStatistics], path: Path
) -> None:
    """Save the decoder and output layers of `model` to `path`, quantized for `statistics`."""
    language_model = model.get_decoder()
    config = language_model.config
    graph = GraphBuilder()
    hidden_states = graph.add_input("vectors", [1, "tokens", config.hidden_size])
    lengths = [graph.add_input(name, [1], TensorProto.INT32) for name in ("last_index", "length")]
    exponents = torch.arange(0, config.head_dim, 2) / config.head_dim
    inverse_frequencies = config.rope_parameters["rope_theta"] ** -exponents
    angles = torch.arange(config.max_position_embeddings)[:, None] * inverse_frequencies
    rope_tables = [graph.add_constant(angles.cos()), graph.add_constant(angles.sin())]

    def add_linear(input_name: str, *layers: Any) -> str:
        """Add `layers`, which have the same input, with their outputs concatenated."""
        weight = torch.cat([layer.weight for layer in layers])
        return add_int4_matmul(graph, input_name, weight, statistics[layers[0]])

    def add_rms_norm(input_name: str, norm: Any) -> str:
        scale = graph.add_constant(norm.weight.float())
        return graph.add_node(
            "SimplifiedLayerNormalization", input_name, scale, epsilon=config.rms_norm_eps, axis=-1
        )

    cache_shape = [1, config.num_key_value_heads, "capacity", config.head_dim]
    for index, layer in enumerate(language_model.layers):
        attention, mlp = layer.self_attn, layer.mlp
        qkv_layers = attention.q_proj, attention.k_proj, attention.v_proj
        kv_cache = [graph.add_input(f"{name}{index}", cache_shape) for name in ("keys", "values")]
        attended = graph.add_node(
            "com.microsoft.GroupQueryAttention",
            add_linear(add_rms_norm(hidden_states, layer.input_layernorm), *qkv_layers),
            *("", "", *kv_cache, *lengths, *rope_tables),
            outputs=[f"attended{index}", *(f"new_{name}" for name in kv_cache)],
            num_heads=config.num_attention_heads,
            kv_num_heads=config.num_key_value_heads,
            do_rotary=1,
        )
        for name in kv_cache:
            graph.add_output(f"new_{name}")
        attention_output = add_linear(attended, attention.o_proj)
        hidden_states = graph.add_node("Add", hidden_states, attention_output)
        mlp_input = add_rms_norm(hidden_states, layer.post_attention_layernorm)
        gate, up = graph.add_split(add_linear(mlp_input, mlp.gate_proj, mlp.up_proj), 2)
        gate = graph.add_node("com.microsoft.QuickGelu", gate, alpha=1.0)  # SiLU
        gated = graph.add_node("Mul", gate, up)
        mlp_output = add_linear(gated, mlp.down_proj)
        hidden_states = graph.add_node("Add", hidden_states, mlp_output)

    logit_indices = graph.add_input("logit_indices", ["logit_count"], TensorProto.INT64)
    last_states = graph.add_node("Gather", hidden_states, logit_indices, axis=1)
    output_input = add_rms_norm(last_states, language_model.norm)
    output_layer = model.get_output_embeddings()
    logits = add_int8_matmul(graph, output_input, output_layer.weight, statistics[output_layer])
    graph.add_output(graph.add_node("Identity", logits, outputs=["logits"]))
    graph.save_model(path)


class OnnxDecoder:
    """Runs an exported graph. The KV cache is written in place, so truncation copies nothing."""

    can_truncate_cache = True
    prefill_chunk_size = 32

    def __init__(self, path: Path) -> None:
        self._session = open_session(path)
        self._binding = self._session.io_binding()
        self._binding.bind_output("logits")  # Outputs are listed in the order of first binding.
        self._length = self._capacity = 0
        self._kv_cache = {
            value.name: np.zeros([1, value.shape[1], 0, value.shape[3]], np.float32)
            for value in self._session.get_inputs()
            if "capacity" in value.shape
        }

    def forward(self, embeddings: torch.Tensor, position_ids: torch.Tensor) -> NDArray[np.float32]:
        return np.asarray(self.run_graph(embeddings, 1)[0])

    def run_graph(self, embeddings: torch.Tensor, logit_count: int) -> NDArray[np.float32]:
        """Like `forward`, but return the logits after each of the last `logit_count` tokens."""
        length = self._length + len(embeddings)
        self._reserve_cache(length)
        inputs = {
            "vectors": embeddings[None].float().contiguous().numpy(),
            "last_index": np.array([length - 1], np.int32),
            "length": np.array([length], np.int32),
            "logit_indices": np.arange(-logit_count, 0, dtype=np.int64),
        }
        for name, value in inputs.items():
            self._binding.bind_cpu_input(name, value)
        self._binding.bind_output("logits")  # Its shape may differ from the previous run's.
        self._session.run_with_iobinding(self._binding)
        self._length = length
        logits: NDArray[np.float32] = self._binding.get_outputs_as_ortvaluevector()[0].numpy()
        return logits.reshape(logit_count, -1).copy()

    def save_cache_snapshot(self, name: str) -> None:
        """Do nothing: every length is restorable."""

    def truncate_cache(self, length: int) -> int:
        self._length = length
        return length

    def copy_cache(self) -> list[NDArray[np.float32]]:
        return [buffer[:, :, : self._length].copy() for buffer in self._kv_cache.values()]

    def restore_cache(self, tensors: list[NDArray[np.float32]]) -> None:
        """Replace the cache with a result of `copy_cache`."""
        self._length, length = 0, tensors[0].shape[2]
        self._reserve_cache(length)
        for buffer, tensor in zip(self._kv_cache.values(), tensors, strict=True):
            buffer[:, :, :length] = tensor
        self._length = length

    def _reserve_cache(self, length: int) -> None:
        """Resize the buffers if they are too small for `length` tokens, or far too large."""
        if length <= self._capacity < length + 2 * _CAPACITY_STEP_TOKENS:
            return
        capacity = length + -length % _CAPACITY_STEP_TOKENS
        for name, old_buffer in self._kv_cache.items():
            buffer = np.zeros([1, old_buffer.shape[1], capacity, old_buffer.shape[3]], np.float32)
            buffer[:, :, : self._length] = old_buffer[:, :, : self._length]
            self._kv_cache[name] = buffer
            descriptor = ("cpu", 0, np.float32, buffer.shape, buffer.ctypes.data)
            self._binding.bind_input(name, *descriptor)
            self._binding.bind_output(f"new_{name}", *descriptor)
        self._capacity = capacity
