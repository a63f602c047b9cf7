from functools import partial

import pytest
import torch

from storybook.runtime import int4
from storybook.runtime.calibrated_matmul import InputStatistics, add_int4_matmul, add_int8_matmul
from storybook.runtime.onnx_graph import GraphBuilder, OnnxLayer


def measure_error(add_matmul, weight, inputs):
    graph = GraphBuilder()
    graph.add_output(add_matmul(graph, graph.add_input("rows", ["count", weight.shape[1]]), weight))
    expected = inputs @ weight.T
    return (OnnxLayer.from_graph(graph)(inputs) - expected).norm() / expected.norm()


@pytest.mark.parametrize("in_features", [80, 192, 256])
@pytest.mark.parametrize("add_matmul", [add_int4_matmul, add_int8_matmul])
def test_calibration_lowers_error_for_uneven_channels(add_matmul, in_features):
    torch.manual_seed(0)
    weight, deviations = torch.randn(64, in_features), torch.randn(in_features).exp()
    means = torch.randn(in_features)
    inputs = torch.randn(50, in_features) * deviations + means
    calibrated = partial(add_matmul, statistics=InputStatistics(deviations, means))
    assert measure_error(calibrated, weight, inputs) < measure_error(
        int4.add_matmul, weight, inputs
    )


@pytest.mark.parametrize("add_matmul", [add_int4_matmul, add_int8_matmul])
def test_channels_that_calibration_never_activated_still_work(add_matmul):
    torch.manual_seed(0)
    weight, deviations = torch.randn(64, 128), (torch.arange(128) % 4 > 0).float()
    weight[0] = 0
    calibrated = partial(add_matmul, statistics=InputStatistics(deviations, torch.zeros(128)))
    assert measure_error(calibrated, weight, torch.randn(50, 128)) < 0.2
