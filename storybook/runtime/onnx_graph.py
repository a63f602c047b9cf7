"""Builds ONNX graphs and opens ONNX Runtime sessions."""

import os
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import onnx
import torch
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from storybook.runtime.hardware import get_cpu_thread_count


class GraphBuilder:
    """An ONNX graph under construction. Methods take and return the names of values."""

    def __init__(self) -> None:
        self._graph = helper.make_graph([], "storybook", [], [])

    def add_input(self, name: str, shape: list[int | str], dtype: int = TensorProto.FLOAT) -> str:
        self._graph.input.append(helper.make_tensor_value_info(name, dtype, shape))
        return name

    def add_output(self, name: str) -> None:
        self._graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))

    def add_constant(self, value: torch.Tensor | NDArray[Any]) -> str:
        name = f"constant{len(self._graph.initializer)}"
        array = value.detach().numpy() if isinstance(value, torch.Tensor) else value
        self._graph.initializer.append(numpy_helper.from_array(array, name))
        return name

    def add_node(
        self, operator: str, *inputs: str, outputs: list[str] | None = None, **attributes: Any
    ) -> str:
        """Append a node and return its first output. `operator` may have a domain prefix."""
        domain, _, name = operator.rpartition(".")
        outputs = outputs or [f"value{len(self._graph.node)}"]
        node = helper.make_node(name, inputs, outputs, domain=domain, **attributes)
        self._graph.node.append(node)
        return outputs[0]

    def add_split(self, input_name: str, part_count: int) -> list[str]:
        """Split the last dimension of `input_name` into equal parts."""
        parts = [f"{input_name}_part{index}" for index in range(part_count)]
        self.add_node("Split", input_name, outputs=parts, axis=-1, num_outputs=part_count)
        return parts

    def save_model(self, path: Path) -> None:
        """Save the graph to `path`, and its weights beside it, since protobuf's limit is 2 GB."""
        location = f"{path.stem}.bin"
        onnx.save_model(self.build_model(), path, save_as_external_data=True, location=location)

    def build_model(self) -> onnx.ModelProto:
        opsets = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(self._graph, opset_imports=opsets, ir_version=10)


@cache
def import_onnxruntime() -> Any:
    """Return the onnxruntime module, with telemetry disabled."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read once, at import.
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    return onnxruntime


def open_session(model_path: Path, *, use_memory_arena: bool = True) -> Any:
    onnxruntime = import_onnxruntime()
    options = onnxruntime.SessionOptions()
    options.enable_cpu_mem_arena = use_memory_arena
    options.intra_op_num_threads = get_cpu_thread_count()
    # Spin-waiting threads would take cores from torch between runs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model_path, options, providers=["CPUExecutionProvider"])


class OnnxLayer:
    """Applies a graph with one input, `rows`, and one output along a tensor's last dimension."""

    def __init__(self, model_path: Path) -> None:
        # A model has hundreds of layers, and an arena for each would waste memory.
        self._session = open_session(model_path, use_memory_arena=False)

    @classmethod
    def from_graph(cls, graph: GraphBuilder) -> "OnnxLayer":
        # A session opened from bytes retains them in addition to its own copy of the weights.
        with tempfile.TemporaryDirectory() as directory:
            onnx.save_model(graph.build_model(), path := Path(directory, "layer.onnx"))
            return cls(path)

    def __call__(self, inputs: torch.Tensor) -> torch.Tensor:
        rows = inputs.flatten(0, -2).contiguous().numpy()
        outputs = torch.from_numpy(self._session.run(None, {"rows": rows})[0])
        return outputs.view(*inputs.shape[:-1], -1)
