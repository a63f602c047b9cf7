"""Page and image frame dimensions in inches. Images bleed only if the crop keeps the subject."""

from dataclasses import dataclass
from typing import Literal

from storybook.book import Crop, Picture
from storybook.design import CLASSIC_PICTURE_FRACTION
from storybook.export.layout.document import DocumentPage
from storybook.export.layout.saliency import Saliency

MARGIN = 0.6
BORDER_WIDTH = 0.11
MAX_CROP_FRACTION = 0.15
_MAX_COVER_CROP_FRACTION = 0.3
_MIN_KEPT_SALIENCY = 0.96
_MAX_BANNER_ASPECT_RATIO = 2.2
_MAX_SHORT_TEXT_WORDS, _MAX_SHORT_TEXT_LINES = 60, 4
_MAX_COLUMN_WORDS, _MAX_COLUMN_WORD_LENGTH, _MAX_COLUMN_LINES = 48, 16, 6

FrameKind = Literal["fill", "across", "banner", "bordered", "sidebar"]
"""The full page; two; the page's width; uncropped with a white border; the same, beside text."""


@dataclass(frozen=True)
class PageGeometry:
    """A page including its bleed. Margins are measured from the edges of the bleed."""

    width: float
    height: float
    inner_margin: float = MARGIN
    outer_margin: float = MARGIN
    vertical_margin: float = MARGIN
    bleed: float = 0
    """The width that is trimmed off or folded away at the top, bottom and outer edges."""
    inner_bleed: float = 0

    @property
    def text_width(self) -> float:
        return self.width - self.inner_margin - self.outer_margin

    @property
    def text_height(self) -> float:
        return self.height - 2 * self.vertical_margin


@dataclass(frozen=True)
class Frame:
    """A clipping rectangle of `width` by `height` over a scaled image."""

    kind: FrameKind
    width: float
    height: float
    image_width: float
    image_height: float
    crop_left: float = 0
    crop_top: float = 0

    @property
    def crop_fraction(self) -> float:
        return 1 - self.width * self.height / (self.image_width * self.image_height)

    def measure_saliency(
        self,
        saliency: Saliency,
        left: float = 0,
        top: float = 0,
        width: float = 1,
        height: float = 1,
    ) -> float:
        """Return the weight in a part of the frame, whose lengths are fractions of the frame's."""
        return saliency.measure(
            (self.crop_left + left * self.width) / self.image_width,
            (self.crop_top + top * self.height) / self.image_height,
            width * self.width / self.image_width,
            height * self.height / self.image_height,
        )


@dataclass(frozen=True)
class FrameSource:
    """A picture, with the user's crop if it has one."""

    picture: Picture
    saliency: Saliency
    crop: Crop | None = None

    def crop_to_fill(self, kind: FrameKind, width: float, height: float) -> Frame:
        picture, crop = self.picture, self.crop
        scale = max(width / picture.width, height / picture.height) * (crop.zoom if crop else 1)
        image_width, image_height = picture.width * scale, picture.height * scale
        if crop:
            left = max(0, min(crop.x * image_width - width / 2, image_width - width))
            top = max(0, min(crop.y * image_height - height / 2, image_height - height))
        else:
            left, top = self.saliency.select_window(width / image_width, height / image_height)
            left, top = left * image_width, top * image_height
        return Frame(kind, width, height, image_width, image_height, left, top)

    def is_acceptable(self, frame: Frame, max_crop: float) -> bool:
        """Return whether the user chose the crop, or it is small and keeps the subject."""
        keeps_subject = frame.measure_saliency(self.saliency) >= _MIN_KEPT_SALIENCY
        return bool(self.crop) or (frame.crop_fraction <= max_crop and keeps_subject)

    def fit_banner(self, geometry: PageGeometry, fraction: float, max_crop: float) -> Frame | None:
        """Return a frame of the page's width and at most `fraction` of its height, if one suits."""
        height = fraction * geometry.height
        if self.crop:
            return self.crop_to_fill("banner", geometry.width, height)
        height = min(height, geometry.width * self.picture.height / self.picture.width)
        banner = self.crop_to_fill("banner", geometry.width, height)
        is_too_wide = geometry.width / height > _MAX_BANNER_ASPECT_RATIO
        return banner if self.is_acceptable(banner, max_crop) and not is_too_wide else None


def select_page_frame(page: DocumentPage, source: FrameSource, geometry: PageGeometry) -> Frame:
    picture = source.picture
    if page.layout == "across":
        width = 2 * (geometry.width - geometry.inner_bleed)
        return source.crop_to_fill("across", width, geometry.height)
    if page.layout != "classic" or not page.text:
        fill = source.crop_to_fill("fill", geometry.width, geometry.height)
        if page.layout == "full" or source.is_acceptable(fill, MAX_CROP_FRACTION):
            return fill
        bordered = fit_with_border(picture, geometry.text_width, geometry.text_height)
        return source.fit_banner(geometry, 0.78, MAX_CROP_FRACTION) or bordered
    is_portrait = picture.width < 0.9 * picture.height and not source.crop
    if is_portrait and geometry.width >= 0.95 * geometry.height and _fits_column(page):
        return fit_with_border(picture, 0.6 * geometry.text_width, geometry.text_height, "sidebar")
    fraction = CLASSIC_PICTURE_FRACTION if _is_short(page) else 0.52
    return source.fit_banner(geometry, fraction, MAX_CROP_FRACTION) or fit_with_border(
        picture, geometry.text_width, fraction * geometry.height - geometry.vertical_margin
    )


def select_cover_frame(source: FrameSource, geometry: PageGeometry) -> Frame:
    # A hardcover's wrap would hide the edges of a banner, so it has one only if the user crops it.
    can_bleed = source.crop or geometry.bleed < MARGIN
    banner = source.fit_banner(geometry, 0.72, _MAX_COVER_CROP_FRACTION) if can_bleed else None
    return banner or fit_with_border(
        source.picture, 0.94 * geometry.text_width, 0.7 * geometry.text_height
    )


def fit_with_border(
    picture: Picture, width: float, height: float, kind: FrameKind = "bordered"
) -> Frame:
    """Return the largest uncropped frame that fits `width` by `height` with its border."""
    borders = 2 * BORDER_WIDTH
    scale = min((width - borders) / picture.width, (height - borders) / picture.height)
    size = picture.width * scale, picture.height * scale
    return Frame(kind, *size, *size)


def _is_short(page: DocumentPage) -> bool:
    return (
        page.word_count <= _MAX_SHORT_TEXT_WORDS
        and page.text.count("\n") < _MAX_SHORT_TEXT_LINES
        and page.text_scale <= 1
    )


def _fits_column(page: DocumentPage) -> bool:
    return (
        page.word_count <= _MAX_COLUMN_WORDS
        and max(map(len, page.text.split())) <= _MAX_COLUMN_WORD_LENGTH
        and page.text.count("\n") < _MAX_COLUMN_LINES
        and page.text_scale <= 1
        and not page.is_verse
    )
