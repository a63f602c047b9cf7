"""Causal attention as matrix multiplications over chunks of queries, for training on a CPU.

`python -m benchmarks.attention` compares it with SDPA.
"""

from typing import Any

import torch
from transformers import AttentionInterface

_QUERY_CHUNK_SIZE = 128


def enable_chunked_attention(decoder: Any) -> None:
    """Install the kernel. `decoder` then requires an additive mask that is at least causal."""
    AttentionInterface.register("chunked_causal", compute_chunked_attention)
    decoder.set_attn_implementation("chunked_causal")


def compute_chunked_attention(
    module: torch.nn.Module,
    query: torch.Tensor,  # [batch, heads, tokens, head_dim]
    key: torch.Tensor,  # [batch, kv_heads, tokens, head_dim]
    value: torch.Tensor,
    attention_mask: torch.Tensor,  # [batch, 1, tokens, tokens]
    scaling: float,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    grouped_query = (query * scaling).unflatten(1, (key.shape[1], -1))
    group_size = grouped_query.shape[2]
    chunks = []
    for start in range(0, query.shape[2], _QUERY_CHUNK_SIZE):
        end = start + _QUERY_CHUNK_SIZE
        scores = grouped_query[:, :, :, start:end].flatten(2, 3) @ key[:, :, :end].mT
        scores = scores.unflatten(2, (group_size, -1)) + attention_mask[:, None, :, start:end, :end]
        output = scores.softmax(-1).flatten(2, 3) @ value[:, :, :end]
        chunks.append(output.unflatten(2, (group_size, -1)))
    return torch.cat(chunks, dim=3).flatten(1, 2).transpose(1, 2), None
