"""A grid of thumbnails, with labelled groups of columns."""

from collections.abc import Mapping, Sequence

from PIL import Image, ImageDraw, ImageOps

GridRow = Mapping[str, Sequence[Image.Image]]
"""One row's images, keyed by column label."""

_GAP_PIXELS = 4
_HEADER_PIXELS = 24


def build_image_grid(rows: Sequence[GridRow], size_pixels: int) -> Image.Image:
    """Return the grid as one image, with square thumbnails of `size_pixels`."""
    stride = size_pixels + _GAP_PIXELS
    widths = {k: max(1, *(len(row[k]) for row in rows)) * stride + 4 * _GAP_PIXELS for k in rows[0]}
    grid_size = (sum(widths.values()), _HEADER_PIXELS + len(rows) * stride)
    grid = Image.new("RGB", grid_size, "gainsboro")
    left = 2 * _GAP_PIXELS
    for label, width in widths.items():
        ImageDraw.Draw(grid).text((left, _GAP_PIXELS), label, "black", font_size=14)
        for row_index, row in enumerate(rows):
            for column_index, image in enumerate(row[label]):
                origin = (left + column_index * stride, _HEADER_PIXELS + row_index * stride)
                grid.paste(ImageOps.fit(image, (size_pixels, size_pixels)), origin)
        left += width
    return grid
