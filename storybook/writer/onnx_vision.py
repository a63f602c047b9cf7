"""SmolVLM's vision layers as one ONNX graph with 8-bit matrix products, for CPUs without bf16."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from transformers.modeling_outputs import BaseModelOutput

from storybook.jobs.context import raise_if_cancelled
from storybook.runtime.calibrated_matmul import InputStatistics, add_int8_matmul
from storybook.runtime.onnx_graph import GraphBuilder, open_session


def find_vision_tower(model: Any) -> Any | None:
    """Return the vision tower of `model`, if `export_vision_layers` implements it."""
    return model.base_model.vision_model if model.config.model_type == "smolvlm" else None


@torch.no_grad()
def export_vision_layers(
    tower: Any, statistics: Mapping[torch.nn.Module, InputStatistics], path: Path
) -> None:
    graph, config = GraphBuilder(), tower.config
    hidden_states = graph.add_input("patches", [1, "patch_count", config.hidden_size])

    def add_layer_norm(input_name: str, norm: Any) -> str:
        constants = (graph.add_constant(tensor.float()) for tensor in (norm.weight, norm.bias))
        return graph.add_node("LayerNormalization", input_name, *constants, epsilon=norm.eps)

    def add_linear(input_name: str, *layers: Any) -> str:
        weight = torch.cat([layer.weight for layer in layers])
        bias = torch.cat([layer.bias for layer in layers])
        return add_int8_matmul(graph, input_name, weight, statistics[layers[0]], bias)

    for layer in tower.encoder.layers:
        attention, mlp = layer.self_attn, layer.mlp
        attention_input = add_layer_norm(hidden_states, layer.layer_norm1)
        qkv = add_linear(attention_input, attention.q_proj, attention.k_proj, attention.v_proj)
        attended = graph.add_node(
            "com.microsoft.MultiHeadAttention",
            *graph.add_split(qkv, 3),
            num_heads=config.num_attention_heads,
        )
        attention_output = add_linear(attended, attention.out_proj)
        hidden_states = graph.add_node("Add", hidden_states, attention_output)
        expanded = add_linear(add_layer_norm(hidden_states, layer.layer_norm2), mlp.fc1)
        activated = graph.add_node("com.microsoft.FastGelu", expanded)
        # The inputs of fc2 have outliers that 8 bits cannot hold, so it stays in fp32.
        weight = graph.add_constant(mlp.fc2.weight.T.float().contiguous())
        product = graph.add_node("MatMul", activated, weight)
        mlp_output = graph.add_node("Add", product, graph.add_constant(mlp.fc2.bias.float()))
        hidden_states = graph.add_node("Add", hidden_states, mlp_output)
    graph.add_output(hidden_states)
    graph.save_model(path)


class OnnxVisionLayers(torch.nn.Module):
    """Replaces a tower's `encoder`. A picture is one full tile, so no patch is masked."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._session = open_session(path)

    def forward(self, inputs_embeds: torch.Tensor, **_options: object) -> BaseModelOutput:
        raise_if_cancelled()
        [hidden_states] = self._session.run(None, {"patches": inputs_embeds.contiguous().numpy()})
        output: Any = torch.from_numpy(hidden_states)
        return BaseModelOutput(output)
