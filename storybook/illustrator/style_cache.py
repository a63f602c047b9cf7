"""Caches image embeddings, and the style tokens of each sequence of images."""

from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from pathlib import Path

import torch
from cachetools import LRUCache
from torch import Tensor

from storybook.events import Progress
from storybook.illustrator.components import ImageEncoder, read_image
from storybook.illustrator.sq_adapter import SQAdapter
from storybook.jobs.context import emit_event, raise_if_cancelled

_EMBEDDING_CACHE_SIZE = 2000
_TOKEN_CACHE_SIZE = 16


class ImageEmbeddingCache:
    """Loads the image encoder only on a cache miss, since it is nearly as large as the UNet."""

    def __init__(self, load_encoder: Callable[[], ImageEncoder]) -> None:
        self._load_encoder = load_encoder
        self._embeddings: LRUCache[Path, Tensor] = LRUCache(_EMBEDDING_CACHE_SIZE)

    @torch.inference_mode()
    def get_embeddings(self, paths: Sequence[Path]) -> list[Tensor]:
        """Return an embedding for each of `paths`. A stopped job keeps the completed ones."""
        embeddings = {path: self._embeddings[path] for path in paths if path in self._embeddings}
        missing_paths = [path for path in dict.fromkeys(paths) if path not in embeddings]
        encoder, count = None, len(missing_paths)
        for index, path in enumerate(missing_paths):
            raise_if_cancelled()
            emit_event(Progress("Analyzing the style", index, count, phase="illustration"))
            encoder = encoder or self._load_encoder()
            embeddings[path] = self._embeddings[path] = encoder(read_image(path)).cpu()
        return [embeddings[path] for path in paths]


@cache
def get_embedding_cache(
    ip_adapter: Path, device: torch.device, dtype: torch.dtype
) -> ImageEmbeddingCache:
    """Return the process's cache for this encoder, which can be filled before the UNet loads."""
    return ImageEmbeddingCache(partial(_load_encoder, ip_adapter, device, dtype))


def _load_encoder(ip_adapter: Path, device: torch.device, dtype: torch.dtype) -> ImageEncoder:
    """Return an encoder that checks for cancellation at each layer: an image takes seconds."""
    encoder = ImageEncoder(ip_adapter, device, dtype)
    for layer in encoder.model.modules():
        layer.register_forward_pre_hook(lambda *_: raise_if_cancelled())
    return encoder


class StyleTokenCache:
    def __init__(self, adapter: SQAdapter, embeddings: ImageEmbeddingCache) -> None:
        self._adapter = adapter
        self._embeddings = embeddings
        self.get_tokens = lru_cache(_TOKEN_CACHE_SIZE)(self._compute_tokens)

    def _compute_tokens(self, paths: tuple[Path, ...]) -> Tensor:
        """Return [1, 4, hidden_size]. Empty `paths` count as one zero embedding, as in training."""
        weight = self._adapter.projection.weight
        embeddings = self._embeddings.get_embeddings(paths) or [torch.zeros_like(weight[0])]
        tokens: Tensor = self._adapter(torch.stack(embeddings).to(weight)[None])
        return tokens
