"""The production loader on random weights of the published names and shapes."""

import json
from dataclasses import replace

import pytest
import torch
from diffusers import Flux2Transformer2DModel
from safetensors.torch import load_file

from storybook.illustrator.interface import CharacterReference
from storybook.illustrator.loader import load_illustrator
from tests.illustrator.reference_pipeline import assert_equals_ip_adapter
from tests.support.full_size_models.diffusion import use_full_size_models
from tests.support.tiny_models.diffusion import build_klein
from tests.support.tiny_models.repositories import create_settings, get_tensor_shapes

pytestmark = pytest.mark.slow

KLEIN_TRANSFORMER_CONFIG = {
    "num_layers": 5,
    "num_single_layers": 20,
    "num_attention_heads": 24,
    "joint_attention_dim": 7680,
    "guidance_embeds": False,
}


@pytest.fixture(scope="module")
def variables(shared_data, tmp_path_factory):
    return use_full_size_models(shared_data, tmp_path_factory)


def test_full_size_stable_diffusion_loads_all_weights_and_draws_512_pixels(
    variables, draw_request, shared_data
):
    settings = create_settings(variables)
    illustrator = load_illustrator(settings)
    assert illustrator.draw(draw_request).size == (512, 512)
    assert illustrator.adapter.network.queries.shape == (4, 768)

    index_path = shared_data / "model-shapes/ip-adapter/index_to_processor.json"
    ip_adapter = load_file(f"{settings.ip_adapter}/models/ip-adapter_sd15.safetensors")
    for index, name in json.loads(index_path.read_text()).items():
        weight = illustrator.unet.get_submodule(name).to_v_ip[0].weight
        assert torch.equal(weight, ip_adapter[f"ip_adapter.{index}.to_v_ip.weight"].to(weight))

    base_weights = load_file(
        f"{settings.diffusion_model}/unet/diffusion_pytorch_model.fp16.safetensors"
    )
    fused_weights = load_illustrator(
        settings.model_copy(update={"quantization": "none"})
    ).unet.state_dict()
    changed_names = [
        name
        for name in base_weights
        if not fused_weights[name].equal(base_weights[name].to(fused_weights[name]))
    ]
    assert len(changed_names) == 278  # Every layer that LCM-LoRA has.


def test_full_size_untrained_adapter_equals_ip_adapter(variables, album):
    assert_equals_ip_adapter(create_settings(variables), album[0])


def test_klein_draws_with_full_width_layers(variables, draw_request, album, tmp_path):
    """Full depth needs 16 GB, so this has one block of each type and narrow text layers."""
    shapes = get_tensor_shapes(Flux2Transformer2DModel, KLEIN_TRANSFORMER_CONFIG)
    assert len(shapes) == 169  # As published.
    configs = {
        "transformer": {**KLEIN_TRANSFORMER_CONFIG, "num_layers": 1, "num_single_layers": 1},
        "text_encoder": {"hidden_size": 2560},
        "vae": {"sample_size": 512},
    }
    illustrator = load_illustrator(create_settings({**variables, **build_klein(tmp_path, configs)}))
    cast = (CharacterReference("Mia", "a girl", album[4]),)
    assert illustrator.draw(replace(draw_request, cast=cast)).size == (512, 512)
