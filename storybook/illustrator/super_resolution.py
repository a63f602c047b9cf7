"""Tiled super-resolution with a Swin2SR checkpoint."""

import itertools
import math
from typing import Any

import torch
from PIL import Image
from torch.nn.functional import pad
from torchvision.transforms.functional import pil_to_tensor, to_pil_image
from transformers import Swin2SRForImageSuperResolution

from storybook.errors import UnavailableError
from storybook.events import Progress
from storybook.jobs.context import emit_event, raise_if_cancelled
from storybook.runtime.hub import download_model
from storybook.runtime.pretrained import convert_checkpoint_errors, load_pretrained

TILE_PIXELS = 192
MARGIN_PIXELS = 16
"""The context on each side of a tile. Its output is discarded, which hides the seams."""


class SuperResolutionModel:
    def __init__(self, source: str, device: torch.device) -> None:
        """Load `source`, a directory or Hub id."""
        directory = download_model(source, ["*model.*", "config.json"])
        with convert_checkpoint_errors(source):
            model_class = Swin2SRForImageSuperResolution
            self._model: Any = load_pretrained(model_class, directory, device, torch.float32)
        self._scale: int = self._model.config.upscale
        if self._scale < 2:
            raise UnavailableError(f"{source} has upscale={self._scale}, and at least 2 is needed.")

    def upscale_image(self, image: Image.Image, min_width: int, label: str) -> Image.Image:
        """Apply the model until the width is at least `min_width`. `label` is for Progress."""
        original_width = image.width
        while image.width < min_width:
            # Cost grows with area, so the last pass gets no more generated pixels than it needs.
            width = max(original_width, math.ceil(min_width / self._scale))
            if width < image.width:
                height = math.ceil(image.height * width / image.width)
                image = image.resize((width, height), Image.Resampling.LANCZOS)
            message = f"{label} to {image.width * self._scale} pixels"
            image = self._upscale_tiles(image.convert("RGB"), message)
        return image

    def _upscale_tiles(self, image: Image.Image, message: str) -> Image.Image:
        scale, (width, height) = self._scale, image.size
        output = Image.new("RGB", (width * scale, height * scale))
        origins = list(
            itertools.product(range(0, width, TILE_PIXELS), range(0, height, TILE_PIXELS))
        )
        for index, (x, y) in enumerate(origins):
            raise_if_cancelled()
            emit_event(Progress(message, index, len(origins)))
            left, top = max(x - MARGIN_PIXELS, 0), max(y - MARGIN_PIXELS, 0)
            right = min(x + TILE_PIXELS + MARGIN_PIXELS, width)
            bottom = min(y + TILE_PIXELS + MARGIN_PIXELS, height)
            tile = self._run_model(image.crop((left, top, right, bottom)))
            # Later tiles overwrite the right and bottom margins.
            box = (x - left) * scale, (y - top) * scale, tile.width, tile.height
            output.paste(tile.crop(box), (x * scale, y * scale))
        return output

    @torch.inference_mode()
    def _run_model(self, tile: Image.Image) -> Image.Image:
        window_size = self._model.config.window_size
        pixels = pil_to_tensor(tile)[None].to(self._model.device) / 255
        padding = 0, -tile.width % window_size, 0, -tile.height % window_size
        output = self._model(pad(pixels, padding, mode="replicate")).reconstruction
        output = output[0, :, : tile.height * self._scale, : tile.width * self._scale]
        image: Image.Image = to_pil_image((output.clamp(0, 1) * 255).round().byte().cpu())
        return image
