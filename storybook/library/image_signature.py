"""Sharpness and similarity measures for photos. No model is used."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from PIL import Image

SIGNATURE_SIZE_PIXELS = 512
_GRID_SIZE = 16
# Halving a photo and saving it at JPEG quality 60 changes no cell by more than this.
_MAX_COPY_DIFFERENCE = 12
_NOISE_FLOOR = 4


@dataclass(frozen=True)
class ImageSignature:
    sharpness: float
    """The 99th percentile of the Laplacian, so that a blurred background does not lower it."""
    colors: bytes
    """The photo as a 16 × 16 grid of RGB cells."""

    @property
    def is_valid(self) -> bool:
        has_grid = isinstance(self.colors, bytes) and len(self.colors) == 3 * _GRID_SIZE**2
        return has_grid and isinstance(self.sharpness, float)

    def compute_distance(self, other: "ImageSignature") -> float:
        """Return about 0.2 for two handheld frames of a scene, and over 1 for unrelated scenes.

        It is normalized by contrast, or all night scenes would be similar.
        """
        difference = np.abs(self._cells - other._cells).mean()
        return float(difference / (_NOISE_FLOOR + (self._contrast + other._contrast) / 2))

    def is_copy_of(self, other: "ImageSignature") -> bool:
        return bool(np.abs(self._cells - other._cells).max() <= _MAX_COPY_DIFFERENCE)

    @cached_property
    def _cells(self) -> NDArray[np.int16]:
        return np.frombuffer(self.colors, np.uint8).reshape(-1, 3).astype(np.int16)

    @cached_property
    def _contrast(self) -> float:
        return float(np.abs(self._cells - self._cells.mean(axis=0)).mean())


def compute_signature(image: Image.Image) -> ImageSignature:
    grayscale = image.convert("L")
    grayscale.thumbnail((SIGNATURE_SIZE_PIXELS, SIGNATURE_SIZE_PIXELS))
    pixels = np.pad(np.asarray(grayscale, np.int16), 1, mode="edge")
    neighbor_sum = pixels[:-2, 1:-1] + pixels[2:, 1:-1] + pixels[1:-1, :-2] + pixels[1:-1, 2:]
    laplacian = np.abs(4 * pixels[1:-1, 1:-1] - neighbor_sum)
    colors = image.resize((_GRID_SIZE, _GRID_SIZE), Image.Resampling.BOX).tobytes()
    return ImageSignature(float(np.percentile(laplacian, 99)), colors)
