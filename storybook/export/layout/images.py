"""Parallel resampling of pictures for print and screen, with palette extraction."""

import io
import math
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from PIL import Image

from storybook.book import Picture
from storybook.errors import PhotoError, StorybookError, format_error
from storybook.events import Progress
from storybook.export.layout.palette import ImageWithPalette, load_palette
from storybook.export.layout.placement import ImagePlacement
from storybook.jobs.context import emit_event, raise_if_cancelled
from storybook.library.picture_store import PictureStore, PreviewSize
from storybook.photos import encode_jpeg

JPEG_QUALITY = 88
_MAX_UPSCALED_PIXELS = 50_000_000
_MAX_THREADS = 8
_PREVIEW_PIXELS: PreviewSize = 1280
_JPEG_END_MARKER = b"\xff\xd9"


def prepare_print_images(
    placements: Iterable[ImagePlacement | None],
    pictures: PictureStore,
    dpi: int,
    upscale: bool = False,
    emits_progress: bool = True,
    source_paths: Mapping[str, Path] | None = None,
) -> dict[str, ImageWithPalette]:
    """Return a one-page PDF by picture id, sized for `dpi` in the widest of its `placements`.

    `source_paths` has files to use instead of the stored ones, by picture id.
    """
    widths: dict[str, int] = {}
    for placement in filter(None, placements):
        width = compute_output_width(placement, dpi)
        widths[placement.picture.id] = max(widths.get(placement.picture.id, 1), width)

    def prepare_image(picture_id: str) -> ImageWithPalette:
        path = pictures.get_path(picture_id)
        pdf = _resample_image(
            (source_paths or {}).get(picture_id, path), widths[picture_id], upscale
        )
        return ImageWithPalette(pdf, load_palette(path))

    return _map_in_parallel(prepare_image, widths, emits_progress)


def prepare_screen_images(
    shown_pictures: Iterable[Picture | None], pictures: PictureStore
) -> dict[str, ImageWithPalette]:
    """Return a preview JPEG by picture id for `shown_pictures`."""

    def load_preview(picture_id: str) -> ImageWithPalette:
        path = pictures.get_preview_path(picture_id, _PREVIEW_PIXELS)
        if not (jpeg := path.read_bytes()).endswith(_JPEG_END_MARKER):
            path.unlink(missing_ok=True)  # The cached preview is truncated, so it is regenerated.
            jpeg = pictures.get_preview_path(picture_id, _PREVIEW_PIXELS).read_bytes()
        return ImageWithPalette(jpeg, load_palette(pictures.get_path(picture_id)))

    picture_ids = dict.fromkeys(picture.id for picture in shown_pictures if picture)
    return _map_in_parallel(load_preview, picture_ids)


def compute_output_width(placement: ImagePlacement, dpi: int) -> int:
    """Return the width in pixels that gives `dpi`, within the limit for a zoomed picture."""
    picture = placement.picture
    max_width = int(math.sqrt(_MAX_UPSCALED_PIXELS * picture.width / picture.height))
    return min(math.ceil(round(placement.frame.image_width * dpi, 6)), max_width)


def _map_in_parallel(
    prepare_image: Callable[[str], ImageWithPalette],
    picture_ids: Collection[str],
    emits_progress: bool = True,
) -> dict[str, ImageWithPalette]:
    images: dict[str, ImageWithPalette] = {}
    pool = ThreadPoolExecutor(min(_MAX_THREADS, os.cpu_count() or 1))  # Pillow releases the GIL.
    try:
        for picture_id, image in zip(
            picture_ids, pool.map(prepare_image, picture_ids), strict=True
        ):
            raise_if_cancelled()
            if emits_progress:
                emit_event(Progress("Preparing the pictures", len(images), len(picture_ids)))
            images[picture_id] = image
    except (OSError, PhotoError) as error:
        raise StorybookError(f"A picture cannot be prepared. {format_error(error)}") from error
    finally:
        pool.shutdown(cancel_futures=True)
    return images


def _resample_image(path: Path, width: int, upscale: bool) -> bytes:
    jpeg = path.read_bytes()
    image: Image.Image = Image.open(io.BytesIO(jpeg))
    size = width, math.ceil(width * image.height / image.width)
    if upscale and image.width < width:
        image = image.resize(size, Image.Resampling.BICUBIC)
        return wrap_jpeg_in_pdf(encode_jpeg(image, JPEG_QUALITY), image)
    # JPEG decodes quickly at 1/2, 1/4 or 1/8 scale. A smaller reduction is not worth re-encoding.
    if image.width >= 2 * width:
        image.draft(None, size)
        jpeg = encode_jpeg(image, JPEG_QUALITY)
    return wrap_jpeg_in_pdf(jpeg, image)


def wrap_jpeg_in_pdf(
    jpeg: bytes, image: Image.Image, page_size: tuple[float, float] | None = None
) -> bytes:
    """Return a one-page PDF that embeds `jpeg`, which has the size and mode of `image`.

    `page_size` is in points, and defaults to the size in pixels.
    Typst copies PDF pages verbatim, but decodes a JPEG and retains its pixels: ten times slower.
    """
    width, height = image.size
    color_space = "DeviceGray" if image.mode == "L" else "DeviceRGB"
    page_width, page_height = page_size or image.size
    operators = f"{page_width} 0 0 {page_height} 0 0 cm /Picture Do"
    objects = [
        b"<</Type/Catalog/Pages 2 0 R>>",
        b"<</Type/Pages/Kids[3 0 R]/Count 1>>",
        f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 {page_width} {page_height}]/Contents 4 0 R"
        "/Resources<</XObject<</Picture 5 0 R>>>>>>".encode(),
        f"<</Length {len(operators)}>>stream\n{operators}\nendstream".encode(),
        f"<</Type/XObject/Subtype/Image/Width {width}/Height {height}/ColorSpace/{color_space}"
        f"/BitsPerComponent 8/Filter/DCTDecode/Length {len(jpeg)}>>stream\n".encode()
        + jpeg
        + b"\nendstream",
    ]
    pdf = bytearray(b"%PDF-1.4\n")
    xref_table = "xref\n0 6\n0000000000 65535 f \n"
    for number, content in enumerate(objects, start=1):
        xref_table += f"{len(pdf):010} 00000 n \n"
        pdf += b"%d 0 obj\n%b\nendobj\n" % (number, content)
    pdf += f"{xref_table}trailer\n<</Size 6/Root 1 0 R>>\nstartxref\n{len(pdf)}\n%%EOF\n".encode()
    return bytes(pdf)
