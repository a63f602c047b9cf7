import copy

import pytest
import torch
from torch import nn

from storybook.runtime import hardware, int8
from storybook.runtime.quantization import quantize_layers


@pytest.fixture(params=[int8.create_onednn_kernel, int8.create_onnx_kernel], ids=["onednn", "onnx"])
def backend(request, monkeypatch):
    if request.param is int8.create_onednn_kernel and not hardware.has_cpu_feature("avx2"):
        pytest.skip("oneDNN's int8 operators need an x86 CPU")
    monkeypatch.setattr(int8, "select_backend", lambda: request.param)
    return request.param


def compute_relative_error(actual, expected):
    return float((actual - expected).norm() / expected.norm())


@pytest.mark.parametrize(
    ("create_layer", "shape"),
    [
        (lambda: nn.Linear(96, 64), (2, 7, 96)),
        (lambda: nn.Linear(64, 80, bias=False), (3, 64)),
        (lambda: nn.Conv2d(64, 72, 1), (2, 64, 5, 9)),
        (lambda: nn.Conv2d(64, 72, 3, padding=1), (2, 64, 5, 9)),
    ],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@torch.no_grad()
def test_quantized_layer_approximates_original(backend, create_layer, shape, dtype):
    torch.manual_seed(0)
    model, inputs = nn.Sequential(create_layer()), torch.randn(shape)
    inputs[0] *= 100
    expected = model(inputs)
    quantize_layers(model.to(dtype), int8.quantize_layer)
    assert not isinstance(model[0], nn.Linear | nn.Conv2d)
    outputs = model(inputs.to(dtype))
    assert outputs.dtype == dtype
    assert max(map(compute_relative_error, outputs, expected)) < 0.02


def test_quantize_layers_skips_excluded_and_narrow_layers():
    sizes = {"wide": 64, "time_embedding": 64, "narrow": 4}
    model = nn.ModuleDict({name: nn.Linear(64, size) for name, size in sizes.items()})
    quantize_layers(model, int8.quantize_layer, excluded_names=["time_emb"])
    assert [name for name in sizes if not isinstance(model[name], nn.Linear)] == ["wide"]


def test_bf16_activations_do_not_overflow_to_negative():
    values = torch.linspace(1, 2, 129, dtype=torch.bfloat16)[:, None]
    assert (int8.quantize_activations(values, -1)[0] > int8.ZERO_POINT).all()


def test_matmul_is_exact_for_extreme_and_zero_values(backend):
    weight = torch.tensor([[1.0] * 64, [-1.0] * 64, [0.0] * 64])
    torch.testing.assert_close(int8.Int8Matmul(weight)(weight), weight @ weight.T)


@pytest.mark.model
@torch.no_grad()
def test_quantized_pretrained_unet_approximates_original(backend):
    from diffusers import UNet2DModel

    from storybook.illustrator.unet_optimization import UNQUANTIZED_LAYERS

    unet = UNet2DModel.from_pretrained("google/ddpm-cifar10-32")
    quantized_unet = copy.deepcopy(unet)
    quantize_layers(quantized_unet, int8.quantize_layer, UNQUANTIZED_LAYERS)
    noise = torch.randn(1, 3, 32, 32, generator=torch.Generator().manual_seed(0))
    outputs, expected = quantized_unet(noise, 999).sample, unet(noise, 999).sample
    assert 0 < compute_relative_error(outputs, expected) < 0.01
