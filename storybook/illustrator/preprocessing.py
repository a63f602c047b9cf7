"""Resizes images to dimensions that a diffusion model accepts."""

import math

from PIL import Image, ImageOps

_SIZE_MULTIPLE = 64
_MAX_ASPECT_RATIO = 2


def resize_to_area(image: Image.Image, size_pixels: int) -> Image.Image:
    """Resize `image` to about `size_pixels` squared in area, cropping it to at most 2:1 or 1:2."""
    size = compute_image_size(image.width / image.height, size_pixels)
    return ImageOps.fit(image, size, Image.Resampling.LANCZOS)


def compute_image_size(aspect_ratio: float, size_pixels: int) -> tuple[int, int]:
    """Return a width and height near `aspect_ratio`, of about `size_pixels` squared in area."""
    aspect_ratio = min(max(aspect_ratio, 1 / _MAX_ASPECT_RATIO), _MAX_ASPECT_RATIO)
    lengths = size_pixels * math.sqrt(aspect_ratio), size_pixels / math.sqrt(aspect_ratio)
    width, height = (max(1, round(length / _SIZE_MULTIPLE)) * _SIZE_MULTIPLE for length in lengths)
    return width, height
