"""Image and text embeddings for page-match, GROOViST and text alignment."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from transformers import AutoModel, AutoProcessor

from storybook.photos import read_photo
from storybook.runtime.hardware import select_device
from storybook.runtime.hub import download_model
from storybook.runtime.pretrained import load_pretrained
from storybook.writer.loader import MODEL_FILES

_IMAGE_SIZE_PIXELS = 768
_BATCH_SIZE = 32
_CROP_ORIGINS = ((0, 0), (0.5, 0), (0, 0.5), (0.5, 0.5), (0.25, 0.25))


class ImageTextEncoder:
    """Each method returns L2-normalized embeddings, one per row, on the CPU."""

    def __init__(self, model_id: str, device_name: str) -> None:
        directory, device = download_model(model_id, MODEL_FILES), select_device(device_name)
        self._processor = AutoProcessor.from_pretrained(directory)
        self._model = load_pretrained(AutoModel, directory, device, torch.float32)

    def embed_images(self, paths: Sequence[Path]) -> torch.Tensor:
        return self._embed_pixels([read_photo(path, _IMAGE_SIZE_PIXELS).image for path in paths])

    def embed_regions(self, paths: Sequence[Path]) -> torch.Tensor:
        """Embed each image's four quadrants and center, in place of GROOViST's detected boxes."""
        return torch.cat([self._embed_pixels(_read_crops(path)) for path in paths])

    def embed_texts(self, texts: Sequence[str]) -> torch.Tensor:
        # SigLIP was trained on lowercase text padded to the maximum length.
        inputs = self._processor(
            text=[text.lower() for text in texts],
            padding="max_length",
            max_length=self._model.config.text_config.max_position_embeddings,
            truncation=True,
            return_tensors="pt",
        )
        return self._embed_in_batches(self._model.get_text_features, inputs)

    def _embed_pixels(self, images: Sequence[Image.Image]) -> torch.Tensor:
        inputs = self._processor(images=images, return_tensors="pt")
        return self._embed_in_batches(self._model.get_image_features, inputs)

    @torch.inference_mode()
    def _embed_in_batches(self, embed: Any, inputs: Any) -> torch.Tensor:
        inputs = inputs.to(self._model.device)
        batches = zip(*(tensor.split(_BATCH_SIZE) for tensor in inputs.values()), strict=True)
        outputs = (embed(**dict(zip(inputs, batch, strict=True))) for batch in batches)
        embeddings = torch.cat([output.pooler_output for output in outputs])
        return torch.nn.functional.normalize(embeddings, dim=-1).cpu()


def compute_page_match(text_embeddings: torch.Tensor, image_embeddings: torch.Tensor) -> float:
    """Return top-1 text-to-image retrieval accuracy. An n-way tie counts as 1/n."""
    similarities = text_embeddings @ image_embeddings.T
    is_top = torch.isclose(similarities, similarities.max(dim=1, keepdim=True).values).float()
    return float((is_top.diagonal() / is_top.sum(dim=1)).mean())


def _read_crops(path: Path) -> list[Image.Image]:
    image = read_photo(path, _IMAGE_SIZE_PIXELS).image
    width, height = max(1, image.width // 2), max(1, image.height // 2)
    origins = [(int(x * image.width), int(y * image.height)) for x, y in _CROP_ORIGINS]
    return [image.crop((x, y, x + width, y + height)) for x, y in origins]
