"""Disk cache of frozen image encoders' outputs, keyed by image content."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import load, save

from storybook.files import compute_cache_key, write_atomically
from storybook.runtime.hub import download_model
from storybook.writer.loader import MODEL_FILES
from storybook.writer.local_engine import LocalEngine
from storybook.writer.prompt_encoder import EncodedImage, PromptEncoder

type Tensors = dict[str, torch.Tensor]


class FeatureCache:
    """Outputs of the model in `model_directory`. A `cache_directory` of None disables caching."""

    def __init__(self, cache_directory: Path | None, model_directory: Path, *key: object) -> None:
        paths = [*model_directory.glob("*.safetensors"), *model_directory.glob("*config.json")]
        digest = compute_cache_key(paths, *key)
        self._directory = cache_directory and cache_directory / "features" / digest

    def get_or_compute(self, image_path: Path, compute: Callable[[Path], Tensors]) -> Tensors:
        if not self._directory:
            return compute(image_path)
        digest = hashlib.sha256(image_path.read_bytes()).hexdigest()
        path = self._directory / f"{digest}.safetensors"
        if not path.is_file():
            tensors = compute(image_path)
            write_atomically(path, save({name: t.contiguous() for name, t in tensors.items()}))
        return load(path.read_bytes())


class CachingEncoder(PromptEncoder):
    def __init__(
        self,
        model: Any,
        processor: Any,
        model_directory: Path,
        cache_directory: Path | None,
        *key: object,
    ) -> None:
        super().__init__(model, processor)
        self._feature_cache = FeatureCache(cache_directory, model_directory, model.dtype, *key)

    def _encode_image(self, path: Path) -> EncodedImage:
        tensors = self._feature_cache.get_or_compute(path, self._compute_tensors)
        token_ids = tuple(tensors["ids"].tolist())
        return EncodedImage(token_ids, tensors["features"], tensors.get("grid"))

    def _compute_tensors(self, path: Path) -> Tensors:
        image = super()._encode_image(path)
        tensors = {"ids": torch.tensor(image.ids), "features": image.features}
        return tensors if image.grid is None else {**tensors, "grid": image.grid}


def enable_feature_cache(engine: LocalEngine, cache_directory: Path) -> None:
    """Replace the encoder of `engine`, or of its caption engine, with a CachingEncoder."""
    engine = engine.caption_engine or engine
    model, processor = engine.encoder.model, engine.encoder.processor
    model_directory = download_model(engine.info.model, MODEL_FILES)
    # `detail` names the quantization, which changes the features.
    key = engine.info.detail
    engine.encoder = CachingEncoder(model, processor, model_directory, cache_directory, key)
