"""Classifies an album's occasion, such as a wedding, from all its photos with zero-shot SigLIP.

A small captioner describes each photo alone, and seldom names the event that they share.
"""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers
from cachetools import LRUCache
from safetensors.torch import load_file, save

from storybook.files import ASSETS_DIRECTORY, write_atomically
from storybook.jobs.context import raise_if_cancelled
from storybook.photos import read_photo
from storybook.runtime.hub import download_model
from storybook.runtime.pretrained import convert_checkpoint_errors, load_pretrained
from storybook.writer.presets import OCCASION_MODEL

LABELS_PATH = ASSETS_DIRECTORY / "occasions" / "labels.txt"
EMBEDDINGS_PATH = LABELS_PATH.with_name("embeddings.safetensors")
"""Each label's text embedding times the logit scale, so that the text tower is not loaded."""

_MODEL_FILES = ("*.safetensors", "*.json", "*.model")
_MIN_PROBABILITY = 0.4
"""A wrong occasion misleads every page, so a less probable one is not reported."""
_MAX_PHOTO_COUNT = 12
_DECODE_SIZE_PIXELS = 512
_EMBEDDING_CACHE_SIZE = 2048
_CPU = torch.device("cpu")


class OccasionClassifier:
    def __init__(self) -> None:
        directory = download_model(OCCASION_MODEL, _MODEL_FILES)
        self._model = _load_model(transformers.SiglipVisionModel, directory)
        self._processor = transformers.AutoImageProcessor.from_pretrained(directory)
        embeddings = load_file(EMBEDDINGS_PATH)
        self._labels = list(embeddings)
        self._label_embeddings = torch.stack(list(embeddings.values())).float()
        self._embeddings: LRUCache[bytes, torch.Tensor] = LRUCache(_EMBEDDING_CACHE_SIZE)

    def classify_album(self, paths: Sequence[Path]) -> str:
        """Return the label that best matches the photos at `paths`, or "" if none clearly does."""
        stride = -(-len(paths) // _MAX_PHOTO_COUNT)
        mean_embedding = torch.stack(list(map(self._get_embedding, paths[::stride]))).mean(0)
        probability, index = (self._label_embeddings @ mean_embedding).softmax(0).max(0)
        return self._labels[index] if probability >= _MIN_PROBABILITY else ""

    def _get_embedding(self, path: Path) -> torch.Tensor:
        """Cache by content, since each visitor's library has its own copy of an example photo."""
        digest = hashlib.sha256(path.read_bytes()).digest()
        if digest not in self._embeddings:
            self._embeddings[digest] = self._embed_photo(path)
        return self._embeddings[digest]

    def _embed_photo(self, path: Path) -> torch.Tensor:
        raise_if_cancelled()
        inputs = self._processor(read_photo(path, _DECODE_SIZE_PIXELS).image, return_tensors="pt")
        return torch.nn.functional.normalize(self._model(**inputs).pooler_output[0], dim=0)


def save_label_embeddings() -> None:
    """Rewrite `EMBEDDINGS_PATH` from the lines of `LABELS_PATH`."""
    directory = download_model(OCCASION_MODEL, _MODEL_FILES)
    model = _load_model(transformers.SiglipModel, directory)
    labels = LABELS_PATH.read_text(encoding="utf-8").splitlines()
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory)
    texts = [f"a photo from a {label}." for label in labels]
    inputs = tokenizer(texts, padding="max_length", return_tensors="pt")
    embeddings = torch.nn.functional.normalize(model.get_text_features(**inputs).pooler_output)
    rows = (row.half() for row in embeddings * model.logit_scale.exp())
    write_atomically(EMBEDDINGS_PATH, save(dict(zip(labels, rows, strict=True))))


def _load_model(model_class: Any, directory: Path) -> Any:
    with convert_checkpoint_errors(OCCASION_MODEL):
        return load_pretrained(model_class, directory, _CPU, torch.float32)


if __name__ == "__main__":
    save_label_embeddings()
