"""Assigns a frame to each picture, and builds the data that all Typst templates share."""

import itertools
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from storybook.book import Picture
from storybook.design import get_active_crop
from storybook.export.layout.document import Document, DocumentPage, sanitize_text
from storybook.export.layout.fonts import FONTS
from storybook.export.layout.geometry import (
    BORDER_WIDTH,
    MAX_CROP_FRACTION,
    Frame,
    FrameSource,
    PageGeometry,
    fit_with_border,
    select_cover_frame,
    select_page_frame,
)
from storybook.export.layout.palette import DEFAULT_PALETTE, Palette, load_palette
from storybook.export.layout.saliency import Saliency, load_saliency
from storybook.library.picture_store import PictureStore
from storybook.photos import IMAGE_DECODE_THREADS

_PANEL_HEIGHT_FRACTION = 0.35


@dataclass(frozen=True)
class ImagePlacement:
    page: DocumentPage
    picture: Picture
    frame: Frame
    is_text_at_top: bool = False
    is_text_on_left: bool = False
    """The position of text that is over the picture. The side applies to an `across` frame."""

    @property
    def dpi(self) -> float:
        """The effective resolution before upscaling."""
        return self.picture.width / self.frame.image_width

    def to_dict(self, extension: str = "pdf") -> dict[str, Any]:
        return vars(self.frame) | {
            "file": f"{self.picture.id}.{extension}",
            "alt": self.page.alt_text,
            "is_text_at_top": self.is_text_at_top,
            "is_text_on_left": self.is_text_on_left,
        }


def place_page_images(
    document: Document, geometry: PageGeometry, pictures: PictureStore
) -> dict[int, ImagePlacement]:
    """Return the placement of each page's picture, by page number."""
    placements = {}
    paths = [pictures.get_path(picture) for _, picture in document.illustrated_pages]
    with ThreadPoolExecutor(IMAGE_DECODE_THREADS) as pool:
        saliencies = list(pool.map(load_saliency, paths))
    for (page, picture), saliency in zip(document.illustrated_pages, saliencies, strict=True):
        frame = select_page_frame(page, FrameSource(picture, saliency, page.crop), geometry)
        corner = _select_text_corner(frame, saliency)
        placements[page.number] = ImagePlacement(page, picture, frame, *corner)
    return placements


def place_cover_image(
    document: Document, geometry: PageGeometry, pictures: PictureStore
) -> ImagePlacement | None:
    if (picture := document.cover_picture) is None:
        return None
    crop = get_active_crop(document.design.cover_crop, picture)
    source = FrameSource(picture, load_saliency(pictures.get_path(picture)), crop)
    page = _create_matter_page(picture, "The cover picture")
    return ImagePlacement(page, picture, select_cover_frame(source, geometry))


def place_back_image(document: Document, panel: PageGeometry) -> ImagePlacement | None:
    """Return a placement of the middle picture, which does not reveal the ending."""
    if not (pages := document.illustrated_pages):
        return None
    page, picture = pages[len(pages) // 2]
    height_fraction = 0.45 if len(document.blurb) <= 200 else 0.3
    frame = fit_with_border(picture, 0.72 * panel.text_width, height_fraction * panel.text_height)
    return ImagePlacement(page, picture, frame)


def place_author_image(document: Document, geometry: PageGeometry) -> ImagePlacement | None:
    if (picture := document.design.author_picture) is None:
        return None
    frame = fit_with_border(picture, 0.6 * geometry.text_width, 0.38 * geometry.text_height)
    return ImagePlacement(_create_matter_page(picture, "The author"), picture, frame)


def list_palettes(document: Document, pictures: PictureStore) -> tuple[Palette, list[Palette]]:
    """Return the cover's palette, and each page's. A text-only page repeats the previous one."""
    cover = document.cover_picture
    theme = palette = load_palette(pictures.get_path(cover)) if cover else DEFAULT_PALETTE
    return theme, [
        (palette := load_palette(pictures.get_path(page.picture)) if page.picture else palette)
        for page in document.pages
    ]


def list_crop_warnings(placements: Iterable[ImagePlacement]) -> list[str]:
    numbers = [
        str(placement.page.number)
        for placement in placements
        if placement.frame.crop_fraction > MAX_CROP_FRACTION and not placement.page.crop
    ]
    warning = f"Much of the picture is cropped away on pages {', '.join(numbers)}."
    return [f"{warning} Check the crop, or choose another layout."] if numbers else []


def build_common_data(
    document: Document, geometry: PageGeometry, palette: Palette, cover: ImagePlacement | None
) -> dict[str, Any]:
    """Return the data for `common.typ`."""
    return {
        "title": document.title,
        "byline": document.byline,
        "translations": document.translations._asdict(),
        "is_right_to_left": document.is_right_to_left,
        "font_family": FONTS[document.design.typeface].family,
        "title_position": document.design.title_position,
        "geometry": geometry,
        "border_width": BORDER_WIDTH,
        "palette": palette._asdict(),
        "cover": cover and cover.to_dict(),
    }


def _create_matter_page(picture: Picture, default_alt_text: str) -> DocumentPage:
    return DocumentPage(0, "", picture, sanitize_text(picture.description) or default_alt_text)


def _select_text_corner(frame: Frame, saliency: Saliency) -> tuple[bool, bool]:
    """Return (is_at_top, is_on_left) of the text panel that covers the least of the subject."""
    width = 0.5 if frame.kind == "across" else 1

    def measure_covered_weight(corner: tuple[bool, bool]) -> float:
        is_at_top, is_on_left = corner
        left, top = 0 if is_on_left else 1 - width, 0 if is_at_top else 1 - _PANEL_HEIGHT_FRACTION
        weight = frame.measure_saliency(saliency, left, top, width, _PANEL_HEIGHT_FRACTION)
        return weight * (1.5 if is_at_top else 1)  # Heads are usually in the upper part.

    return min(itertools.product((False, True), (False, True)), key=measure_covered_weight)
