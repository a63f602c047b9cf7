"""Makes Stable Diffusion's UNet faster on a CPU: int8 layers, and two exact rewrites."""

from typing import Any

import torch
from diffusers.models.attention import FeedForward
from diffusers.models.upsampling import Upsample2D
from torch import Tensor, nn

from storybook.runtime import int8
from storybook.runtime.quantization import quantize_layers

UNQUANTIZED_LAYERS = (
    "time_emb",
    "conv_shortcut",
    "sampler",
    "attn2.to_k",
    "attn2.to_v",
    "processor",
)
"""Their inputs are not normalized, or are too small for int8 to save time."""
_FEED_FORWARD_CHUNK_TOKENS = 1024


def optimize_unet(unet: nn.Module) -> None:
    quantize_layers(unet, int8.quantize_layer, UNQUANTIZED_LAYERS)
    rewrite_layers(unet)


def rewrite_layers(unet: nn.Module) -> None:
    """Replace the upsamplers and feed-forward layers with faster ones that have equal outputs."""
    for name, layer in list(unet.named_modules()):
        if isinstance(layer, Upsample2D) and layer.use_conv:
            unet.set_submodule(name, _FusedUpsampler(layer.conv))
        elif isinstance(layer, FeedForward):
            unet.set_submodule(name, _ChunkedFeedForward(layer))


class _FusedUpsampler(nn.Module):
    """Nearest-neighbor upsampling by 2, followed by the 3 by 3 `convolution`.

    Each tap's weights are applied before upsampling, which takes a quarter of the multiplications.
    """

    def __init__(self, convolution: Any) -> None:
        super().__init__()
        self._weight = convolution.weight.permute(2, 3, 0, 1).flatten(0, 2)
        self._bias = convolution.bias

    def forward(self, inputs: Tensor, output_size: None = None) -> Tensor:
        """diffusers passes an `output_size` only for latent sizes that are not multiples of 8."""
        products = nn.functional.linear(inputs.permute(0, 2, 3, 1), self._weight)
        # [batch, height, width, vertical taps, horizontal taps, channels]
        taps = products.unflatten(3, (3, 3, -1))
        outputs = _sum_upsampled_taps(_sum_upsampled_taps(taps, 1), 2)
        return outputs.add_(self._bias).permute(0, 3, 1, 2)


def _sum_upsampled_taps(taps: Tensor, dim: int) -> Tensor:
    """Double the length of `dim`, and sum the three taps in dimension 3 at offsets -1, 0 and 1."""
    before, center, after = taps.unbind(3)
    even, odd, length = center + after, before + center, taps.shape[dim] - 1
    even.narrow(dim, 1, length).add_(before.narrow(dim, 0, length))
    odd.narrow(dim, 0, length).add_(after.narrow(dim, 1, length))
    return torch.stack([even, odd], dim + 1).flatten(dim, dim + 1)


class _ChunkedFeedForward(nn.Module):
    """Keeps activations under glibc's 32 MB mmap threshold, above which every page faults."""

    def __init__(self, feed_forward: nn.Module) -> None:
        super().__init__()
        self.feed_forward = feed_forward

    def forward(self, hidden_states: Tensor) -> Tensor:
        chunks = hidden_states.split(_FEED_FORWARD_CHUNK_TOKENS, dim=1)
        return torch.cat([self.feed_forward(chunk) for chunk in chunks], dim=1)
