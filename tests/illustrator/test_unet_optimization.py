import copy

import pytest
import torch
from diffusers import UNet2DConditionModel

from storybook.illustrator.sq_adapter import SQAdapter, build_conditioning
from storybook.illustrator.unet_optimization import optimize_unet, rewrite_layers


@pytest.mark.parametrize(
    ("transform", "size", "max_error"),
    [
        (rewrite_layers, (28, 44), 1e-5),
        (rewrite_layers, (2, 4), 1e-5),
        (optimize_unet, (28, 44), 0.05),
    ],
)
@torch.inference_mode()
def test_transformed_unet_approximates_original(transform, size, max_error):
    torch.manual_seed(0)
    unet = UNet2DConditionModel(
        block_out_channels=[64, 80],
        down_block_types=["CrossAttnDownBlock2D", "DownBlock2D"],
        up_block_types=["UpBlock2D", "CrossAttnUpBlock2D"],
        layers_per_block=1,
        norm_num_groups=8,
        attention_head_dim=2,
        cross_attention_dim=32,
    )
    SQAdapter(unet, feature_size=16)
    conditioning = build_conditioning(torch.randn(1, 77, 32), torch.randn(1, 4, 32))
    inputs = torch.randn(1, 4, *size), 999, conditioning
    transform(transformed_unet := copy.deepcopy(unet))
    expected = unet(*inputs).sample
    assert 0 < (transformed_unet(*inputs).sample - expected).norm() / expected.norm() < max_error
