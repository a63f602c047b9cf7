"""Caches super-resolution output for print. PyTorch is imported only on a cache miss."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from PIL import Image

from storybook.export.layout.images import compute_output_width
from storybook.export.layout.placement import ImagePlacement
from storybook.files import write_atomically
from storybook.library.picture_store import PictureStore
from storybook.photos import encode_jpeg
from storybook.settings import Settings

MIN_SOURCE_DPI = 240
"""A picture with at least this resolution in print is not given to the model."""


def upscale_pictures(
    placements: Iterable[ImagePlacement], pictures: PictureStore, dpi: int, settings: Settings
) -> dict[str, Path]:
    """Return a JPEG of model output at `dpi` by picture id, for those under `MIN_SOURCE_DPI`."""
    widths: dict[str, int] = {}
    for placement in placements:
        picture, width = placement.picture, compute_output_width(placement, dpi)
        if placement.dpi < MIN_SOURCE_DPI and picture.width < width:
            widths[picture.id] = max(widths.get(picture.id, 0), width)
    model_key = hashlib.sha256(settings.upscaler.encode()).hexdigest()[:12]
    paths = {id_: pictures.get_upscaled_path(id_, f"{model_key}-{w}") for id_, w in widths.items()}
    if missing_ids := [picture_id for picture_id, path in paths.items() if not path.exists()]:
        from storybook.illustrator.super_resolution import SuperResolutionModel
        from storybook.runtime.hardware import select_device

        model = SuperResolutionModel(settings.upscaler, select_device(settings.device))
        for number, picture_id in enumerate(missing_ids, start=1):
            label = f"Upscaling picture {number} of {len(missing_ids)}"
            with Image.open(pictures.get_path(picture_id)) as image:
                output = model.upscale_image(image, widths[picture_id], label)
            write_atomically(paths[picture_id], encode_jpeg(output))
    return paths
