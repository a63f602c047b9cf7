"""Keeps the KV caches of other books, since a CPU takes seconds to prefill one again."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from storybook.writer.onnx_decoder import OnnxDecoder

MAX_TOTAL_BYTES = 384 * 2**20


@dataclass(eq=False)
class CacheContents:
    keys: list[int | Path]
    """The `Prompt.keys` of the cached tokens."""
    logits: NDArray[np.float32] | None = None
    """The logits that follow `keys`, or None after a truncation."""

    def count_shared_keys(self, keys: Sequence[int | Path]) -> int:
        """Return the length of the common prefix of `keys` and the cached keys."""
        key_pairs = enumerate(zip(self.keys, keys, strict=False))
        return next((i for i, (a, b) in key_pairs if a != b), min(len(self.keys), len(keys)))

    def matches_prompt(self, keys: Sequence[int | Path]) -> bool:
        """Return whether a reply to the prompt `keys` can start with no prefill."""
        return self.logits is not None and self.keys == keys

    def is_same_book(self, keys: Sequence[int | Path]) -> bool:
        """Return whether the common prefix is at least half of the shorter sequence."""
        return 2 * self.count_shared_keys(keys) >= min(len(self.keys), len(keys))


class SavedCaches:
    def __init__(self, decoder: OnnxDecoder) -> None:
        self._decoder = decoder
        self._tensors: dict[CacheContents, list[NDArray[np.float32]]] = {}
        """Ordered from the least recently used."""

    def switch_cache(self, current: CacheContents, keys: Sequence[int | Path]) -> CacheContents:
        """Give the decoder the cache that suits the prompt `keys` best, and return its contents.

        `current` is saved if the prompt is from another book.
        """
        best = max(
            [current, *(saved for saved in self._tensors if saved.is_same_book(keys))],
            key=lambda contents: (contents.matches_prompt(keys), contents.count_shared_keys(keys)),
        )
        best_tensors = self._tensors.pop(best, None)
        if not current.is_same_book(keys):
            self._save_cache(current)
        if best_tensors is None:
            return current
        self._decoder.restore_cache(best_tensors)
        if best.matches_prompt(keys):  # Its logits would be lost once a reply extends it.
            self._tensors[best] = best_tensors
        self._evict_caches()
        return CacheContents([*best.keys], best.logits)

    def _save_cache(self, contents: CacheContents) -> None:
        if all(saved.keys != contents.keys for saved in self._tensors):
            copy = CacheContents([*contents.keys], contents.logits)
            self._tensors[copy] = self._decoder.copy_cache()
            self._evict_caches()

    def _evict_caches(self) -> None:
        while (
            sum(t.nbytes for tensors in self._tensors.values() for t in tensors) > MAX_TOTAL_BYTES
        ):
            del self._tensors[next(iter(self._tensors))]
