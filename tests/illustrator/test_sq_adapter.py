from dataclasses import replace

import pytest
import torch
from diffusers import UNet2DConditionModel

from storybook.illustrator import components
from storybook.illustrator.sq_adapter import SQAdapter
from tests.illustrator.reference_pipeline import assert_equals_ip_adapter
from tests.support.tiny_models.diffusion import FEATURE_SIZE, HIDDEN_SIZE


@pytest.fixture
def adapter(sq_illustrator):
    """An adapter with a nonzero output layer, as after training."""
    torch.manual_seed(0)
    adapter = SQAdapter(UNet2DConditionModel.from_config(sq_illustrator.unet.config), FEATURE_SIZE)
    torch.nn.init.normal_(adapter.network.out.weight)
    return adapter


def test_untrained_adapter_equals_ip_adapter(tiny_settings, album):
    assert_equals_ip_adapter(tiny_settings, album[0])


@pytest.mark.parametrize("image_count", [1, 2, 100])
def test_adapter_returns_four_tokens_for_any_image_count(adapter, image_count):
    assert adapter(torch.randn(3, image_count, FEATURE_SIZE)).shape == (3, 4, HIDDEN_SIZE)


def test_adapter_ignores_padding(adapter):
    features = torch.randn(1, 5, FEATURE_SIZE)
    padded = adapter(features, torch.tensor([[True, True, False, False, False]]))
    torch.testing.assert_close(padded, adapter(features[:, :2]), atol=1e-4, rtol=0)


def test_adapter_output_depends_on_image_order(adapter):
    features = torch.randn(1, 3, FEATURE_SIZE)
    assert not torch.allclose(adapter(features), adapter(features.flip(1)), atol=1e-2)


def test_mean_embedding_preserves_norm(adapter):
    projection_inputs = []
    adapter.projection.register_forward_pre_hook(lambda _, inputs: projection_inputs.extend(inputs))
    adapter(5 * torch.eye(FEATURE_SIZE)[None, :4])
    assert projection_inputs[0].norm().item() == pytest.approx(5)


def test_style_cache_encodes_each_image_once(
    sq_illustrator, draw_request, make_photos, monkeypatch
):
    encoder_calls, encode = [], components.ImageEncoder.__call__
    monkeypatch.setattr(
        components.ImageEncoder, "__call__", lambda *args: encoder_calls.append(1) or encode(*args)
    )
    first, second, third = make_photos(3)
    for references in [(first, second, first), (first, second, first), (third, second)]:
        sq_illustrator.draw(replace(draw_request, references=references))
    assert len(encoder_calls) == 3


def test_redraw_uses_four_timesteps_from_partial_noise(sq_illustrator, draw_request, album):
    timesteps = []
    with sq_illustrator.unet.register_forward_pre_hook(
        lambda _, inputs: timesteps.append(int(inputs[1]))
    ):
        sq_illustrator.draw(replace(draw_request, original=album[0]))
    assert timesteps == [599, 459, 299, 159]
