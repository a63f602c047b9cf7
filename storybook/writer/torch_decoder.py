"""The Decoder protocol, a language model with a KV cache, and its transformers implementation."""

import copy
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer


class Decoder(Protocol):
    can_truncate_cache: bool
    """False if the cache can only be reset or restored to a snapshot."""
    prefill_chunk_size: int
    """The tokens per `forward`. A changed first prompt is prefilled again from a multiple of it."""

    def forward(self, embeddings: torch.Tensor, position_ids: torch.Tensor) -> NDArray[np.float32]:
        """Append `embeddings` [tokens, hidden_size] to the cache. Return next-token logits."""
        ...

    def save_cache_snapshot(self, name: str) -> None:
        """Make the current cache length restorable, replacing any snapshot called `name`."""
        ...

    def truncate_cache(self, length: int) -> int:
        """Keep at most `length` cached tokens, and return the number kept."""
        ...


class TorchDecoder:
    """Runs any transformers architecture on any device."""

    prefill_chunk_size = 192

    def __init__(self, model: Any) -> None:
        self._model = model
        self._language_model = model.get_decoder()
        self._kv_cache = self._create_cache()
        self._length = 0
        self._snapshots: dict[str, tuple[int, DynamicCache]] = {}
        rope = getattr(self._language_model.config, "rope_parameters", None) or {}
        is_longrope = rope.get("rope_type") == "longrope"
        self._longrope_threshold = rope["original_max_position_embeddings"] if is_longrope else None
        self._has_long_cache = False
        self._cached_inputs = torch.empty(0), torch.empty(0)
        # Recurrent and sliding-window layers cannot be cropped, so their state is copied instead.
        self.can_truncate_cache = all(
            type(layer) is DynamicLayer for layer in self._kv_cache.layers
        )

    @torch.inference_mode()
    def forward(self, embeddings: torch.Tensor, position_ids: torch.Tensor) -> NDArray[np.float32]:
        if self._longrope_threshold:
            embeddings, position_ids = self._prepare_longrope_inputs(embeddings, position_ids)
        output = self._language_model(
            inputs_embeds=embeddings[None],
            position_ids=position_ids.to(embeddings.device),
            cache=self._kv_cache,
            use_cache=True,
        )
        self._length += len(embeddings)
        logits = self._model.get_output_embeddings()(output.last_hidden_state[:, -1])
        return np.asarray(logits[0].float().cpu())

    @torch.inference_mode()
    def save_cache_snapshot(self, name: str) -> None:
        if not self.can_truncate_cache:
            self._snapshots[name] = self._length, copy.deepcopy(self._kv_cache)

    @torch.inference_mode()
    def truncate_cache(self, length: int) -> int:
        self._snapshots = {
            name: snapshot for name, snapshot in self._snapshots.items() if snapshot[0] <= length
        }
        if length and (self.can_truncate_cache or length == self._length):
            if length < self._length:
                self._kv_cache.crop(length - self._length)
            self._length = length
        elif self._snapshots:
            self._length, kv_cache = max(self._snapshots.values(), key=lambda snapshot: snapshot[0])
            self._kv_cache = copy.deepcopy(kv_cache)
            self._has_long_cache = self._length > (self._longrope_threshold or 0)
        else:
            self._length, self._kv_cache = 0, self._create_cache()
        return self._length

    def _prepare_longrope_inputs(
        self, embeddings: torch.Tensor, position_ids: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the inputs to run: the whole sequence if it crosses the LongRoPE threshold.

        LongRoPE changes the rotary factors of every position there, which invalidates the cache.
        """
        cached_embeddings, cached_positions = self._cached_inputs
        self._cached_inputs = embeddings, position_ids
        if self._length:
            self._cached_inputs = (
                torch.cat([cached_embeddings[: self._length], embeddings]),
                torch.cat([cached_positions[..., : self._length], position_ids], dim=-1),
            )
        is_long = self._length + len(embeddings) > (self._longrope_threshold or 0)
        if is_long == self._has_long_cache:
            return embeddings, position_ids
        self._length, self._kv_cache, self._has_long_cache = 0, self._create_cache(), is_long
        return self._cached_inputs

    def _create_cache(self) -> DynamicCache:
        return DynamicCache(config=self._language_model.config)
