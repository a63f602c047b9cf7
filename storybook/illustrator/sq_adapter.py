"""The SQ-Adapter of LLaMS (section 4.2), which maps any number of images to four style tokens.

The paper's network is a residual on IP-Adapter's projection of the mean image embedding, and its
last layer is zero-initialized. With IP-Adapter's weights and one image, it equals IP-Adapter.
Attribute names are the tensor keys of saved checkpoints.
"""

from typing import Any

import torch
from diffusers.models.attention_processor import IPAdapterAttnProcessor2_0
from torch import Tensor, nn

QUERY_COUNT = 4
LAYER_COUNT = 4
HEAD_SIZE = 64
FREQUENCY_COUNT = 16


class SQAdapter(nn.Module):
    """All trainable parameters. The constructor installs its cross-attention in `unet`."""

    def __init__(self, unet: Any, feature_size: int) -> None:
        super().__init__()
        hidden_size = unet.config.cross_attention_dim
        self.projection = nn.Linear(feature_size, QUERY_COUNT * hidden_size)
        self.norm = nn.LayerNorm(hidden_size)
        self.network = QueryNetwork(feature_size, hidden_size)
        self.attention = nn.ModuleList()
        for name in unet.attn_processors:
            if name.endswith("attn2.processor"):
                layer = unet.get_submodule(name.removesuffix(".processor"))
                processor = IPAdapterAttnProcessor2_0(layer.inner_dim, hidden_size, QUERY_COUNT)
                # Initialized from the text cross-attention, as in IP-Adapter's training.
                processor.to_k_ip[0].load_state_dict(layer.to_k.state_dict())
                processor.to_v_ip[0].load_state_dict(layer.to_v.state_dict())
                layer.set_processor(processor)
                self.attention.append(processor)

    def forward(self, features: Tensor, mask: Tensor | None = None) -> Tensor:
        """Map [batch, images, features] to [batch, 4, hidden]. `mask` is False on padding."""
        if mask is None:
            mask = features.new_ones(features.shape[:2], dtype=torch.bool)
        weights = (mask / mask.sum(1, keepdim=True)).unsqueeze(-1)
        # The mean of dissimilar embeddings has a smaller norm than IP-Adapter was trained on.
        mean_norm = (features.norm(dim=-1, keepdim=True) * weights).sum(1)
        mean = nn.functional.normalize((features * weights).sum(1), dim=-1) * mean_norm
        projected = self.projection(mean.to(features.dtype)).unflatten(-1, (QUERY_COUNT, -1))
        tokens: Tensor = self.norm(projected) + self.network(features, mask)
        return tokens

    def set_scale(self, scale: float) -> None:
        """Set the weight of the style tokens relative to the text. A `scale` of 0 skips them."""
        for processor in self.attention:
            processor.scale = [scale]  # type: ignore[assignment]


def build_conditioning(text_states: Tensor, style_tokens: Tensor) -> tuple[Tensor, list[Tensor]]:
    """Return the `encoder_hidden_states` for a UNet with an adapter."""
    return text_states, [style_tokens]


class QueryNetwork(nn.Module):
    """Learned queries with alternating cross-attention and self-attention (equation 6)."""

    def __init__(self, feature_size: int, hidden_size: int) -> None:
        super().__init__()
        self.queries = nn.Parameter(torch.randn(QUERY_COUNT, hidden_size))
        self.feature_norm = nn.LayerNorm(feature_size)
        context_size, layers = feature_size + 2 * FREQUENCY_COUNT, range(LAYER_COUNT)
        self.cross_blocks = nn.ModuleList(_Block(hidden_size, context_size) for _ in layers)
        self.self_blocks = nn.ModuleList(_Block(hidden_size, hidden_size) for _ in layers)
        self.norm = nn.LayerNorm(hidden_size)
        self.out = nn.Linear(hidden_size, hidden_size, bias=False)
        nn.init.zeros_(self.out.weight)

    def forward(self, features: Tensor, mask: Tensor) -> Tensor:
        batch_size, image_count, _ = features.shape
        positions = _encode_positions(image_count).to(features).expand(batch_size, -1, -1)
        context = torch.cat([self.feature_norm(features), positions], dim=-1)
        queries = self.queries.expand(batch_size, -1, -1)
        for cross_block, self_block in zip(self.cross_blocks, self.self_blocks, strict=True):
            queries = self_block(cross_block(queries, context, ~mask))
        residual: Tensor = self.out(self.norm(queries))
        return residual


def _encode_positions(image_count: int) -> Tensor:
    """Return Fourier features [image_count, 32]. Each row is independent of `image_count`."""
    angles = torch.outer(torch.arange(image_count), torch.logspace(0, -2, FREQUENCY_COUNT))
    return torch.cat([angles.sin(), angles.cos()], dim=-1)


class _Block(nn.Module):
    """Computes q + FFN(q + attention(q, context)). Without `context`, it is self-attention."""

    def __init__(self, size: int, context_size: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(size)
        head_count = max(1, size // HEAD_SIZE)
        self.attention = nn.MultiheadAttention(
            size, head_count, kdim=context_size, vdim=context_size, batch_first=True
        )
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(size), nn.Linear(size, 4 * size), nn.GELU(), nn.Linear(4 * size, size)
        )

    def forward(
        self, queries: Tensor, context: Tensor | None = None, padding_mask: Tensor | None = None
    ) -> Tensor:
        normalized = self.norm(queries)
        context = normalized if context is None else context
        attended, _ = self.attention(normalized, context, context, padding_mask, need_weights=False)
        outputs: Tensor = queries + self.feed_forward(queries + attended)
        return outputs
