"""Pagination for fixed-layout EPUB, following the PDF's layouts. Lengths are in inches."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from storybook.export.layout.document import Document, DocumentPage, list_sentences
from storybook.export.layout.fonts import measure_width_ems
from storybook.export.layout.geometry import BORDER_WIDTH, MARGIN, PageGeometry
from storybook.export.layout.line_breaking import USABLE_WIDTH_FRACTION, split_overflow
from storybook.export.layout.palette import Palette
from storybook.export.layout.placement import (
    ImagePlacement,
    list_palettes,
    place_author_image,
    place_page_images,
)
from storybook.library.picture_store import PictureStore

LINE_HEIGHT = 1.45
PANEL_INSET = 0.26
_FONT_SIZES = (22, 20, 18, 16)
_MIN_FONT_SIZE = 14
_IMAGE_TEXT_GAP = 0.25
_PANEL_HEIGHT_FRACTION = 0.4

Side = Literal["left", "right"]


class Box(NamedTuple):
    left: float
    top: float
    width: float
    height: float


@dataclass(frozen=True)
class EpubPage:
    name: str
    toc_label: str
    """Empty for a facing or continuation page, which the table of contents omits."""
    palette: Palette
    sentences: list[str]
    font_size: int
    text_box: Box
    image_box: Box | None = None
    placement: ImagePlacement | None = None
    style: Literal["heading", "centered", "verse", "prose"] = "centered"
    side: Side | None = None
    """The side of a spread that the page must be on."""


class Paginator:
    def __init__(self, document: Document, geometry: PageGeometry, pictures: PictureStore) -> None:
        self._document, self._geometry = document, geometry
        self._text_area = Box(MARGIN, MARGIN, geometry.text_width, geometry.text_height)
        self._theme, self._palettes = list_palettes(document, pictures)
        self._placements = place_page_images(document, geometry, pictures)

    def iterate_pages(self) -> Iterator[EpubPage]:
        """Yield the front matter, each page with any facing and continuation pages, and the end."""
        document, design = self._document, self._document.design
        fitting_sizes = (
            self._select_font_size(page, _FONT_SIZES[0], _FONT_SIZES[-1]) for page in document.pages
        )
        common_size = min(fitting_sizes)
        yield self._create_heading_page("title", [document.title, document.byline])
        if document.has_copyright_details:
            yield from self._iterate_matter("copyright", "Copyright", document.copyright_text, 12)
        if design.dedication:
            yield from self._iterate_matter("dedication", "Dedication", design.dedication, 20)
        for page, palette in zip(document.pages, self._palettes, strict=True):
            max_size = round(common_size * page.text_scale)
            min_size = _MIN_FONT_SIZE if page.is_verse else _FONT_SIZES[-1]
            font_size = self._select_font_size(page, max_size, min(min_size, max_size))
            yield from self._iterate_story_pages(page, palette, font_size)
        if the_end := document.translations.the_end:
            yield self._create_heading_page("end", [the_end])
        if document.has_author_page:
            label = document.translations.author_heading or document.byline or document.title
            placement = place_author_image(document, self._geometry)
            yield from self._iterate_matter("author", label, design.about_author, 16, placement)

    def _iterate_story_pages(
        self, page: DocumentPage, palette: Palette, font_size: int
    ) -> Iterator[EpubPage]:
        placement = self._placements.get(page.number)
        text_box, image_box = self._compute_page_boxes(page)
        text, overflow = self._split_text(page.text, text_box, font_size)
        is_sidebar = placement is not None and placement.frame.kind == "sidebar"
        is_centered = self._document.is_text_centered and not is_sidebar
        first_page = EpubPage(
            f"page-{page.number}",
            f"Page {page.number}",
            palette,
            list_sentences(text),
            font_size,
            text_box,
            image_box,
            placement,
            style="verse" if page.is_verse else "centered" if is_centered else "prose",
        )
        if page.has_facing_pages and placement:
            yield from self._split_into_facing_pages(first_page, placement)
        else:
            yield first_page
        yield from self._iterate_overflow(first_page, overflow)

    def _split_into_facing_pages(
        self, page: EpubPage, placement: ImagePlacement
    ) -> tuple[EpubPage, EpubPage]:
        sides: list[Side] = ["left", "right"]
        first_side, second_side = sides[::-1] if self._document.is_right_to_left else sides
        first = replace(page, side=first_side)
        second = replace(page, name=f"{page.name}-facing", toc_label="", side=second_side)
        if placement.frame.kind != "across":
            return replace(first, sentences=[]), replace(second, image_box=None, placement=None)

        def select_half(half: EpubPage) -> EpubPage:
            is_left, frame = half.side == "left", placement.frame
            return replace(
                half,
                sentences=half.sentences if is_left == placement.is_text_on_left else [],
                image_box=Box(0 if is_left else -frame.width / 2, 0, frame.width, frame.height),
            )

        return select_half(first), select_half(second)

    def _iterate_matter(
        self, name: str, label: str, text: str, size: int, placement: ImagePlacement | None = None
    ) -> Iterator[EpubPage]:
        text_box, image_box = self._compute_boxes(placement, shares_page=bool(text))
        text, overflow = self._split_text(text, text_box, size)
        sentences = list_sentences(text)
        page = EpubPage(name, label, self._theme, sentences, size, text_box, image_box, placement)
        yield page
        yield from self._iterate_overflow(page, overflow)

    def _iterate_overflow(self, page: EpubPage, overflow: str) -> Iterator[EpubPage]:
        suffixes = itertools.count(2)
        while overflow:
            text, overflow = self._split_text(overflow, self._text_area, page.font_size)
            name, sentences = f"{page.name}-{next(suffixes)}", list_sentences(text)
            yield EpubPage(
                name, "", page.palette, sentences, page.font_size, self._text_area, style=page.style
            )

    def _create_heading_page(self, name: str, texts: list[str]) -> EpubPage:
        lines = [" ".join(text.split()) for text in texts if text]
        max_length = max(map(len, lines))
        size = 48 if max_length <= 40 else 32 if max_length <= 90 else 22
        return EpubPage(name, texts[0], self._theme, lines, size, self._text_area, style="heading")

    def _select_font_size(self, page: DocumentPage, max_size: int, min_size: int) -> int:
        """Return the largest size at which the text fits and no verse line wraps, or `min_size`."""
        box, _ = self._compute_page_boxes(page)
        lines = page.text.splitlines() if page.is_verse else []
        typeface = self._document.design.typeface
        line_ems = max((measure_width_ems(line, typeface) for line in lines), default=0)

        def has_room(size: int) -> bool:
            keeps_lines = line_ems * size / 72 <= box.width * USABLE_WIDTH_FRACTION
            return keeps_lines and not self._split_text(page.text, box, size)[1]

        return next(filter(has_room, range(max_size, min_size, -1)), min_size)

    def _split_text(self, text: str, box: Box, font_size: int) -> tuple[str, str]:
        em = font_size / 72
        line_count = max(1, int(box.height / (em * LINE_HEIGHT)))
        return split_overflow(text, box.width / em, line_count, self._document.design.typeface)

    def _compute_page_boxes(self, page: DocumentPage) -> tuple[Box, Box | None]:
        shares_page = bool(page.text) and page.layout != "spread"
        return self._compute_boxes(self._placements.get(page.number), shares_page)

    def _compute_boxes(
        self, placement: ImagePlacement | None, shares_page: bool
    ) -> tuple[Box, Box | None]:
        """Return the text box and the image box. `shares_page` is whether both are on one page."""
        geometry, text_box = self._geometry, self._text_area
        if placement is None:
            return text_box, None
        frame = placement.frame
        left, top = (geometry.width - frame.width) / 2, (geometry.height - frame.height) / 2
        if frame.kind == "sidebar":
            left, offset = MARGIN + BORDER_WIDTH, frame.width + 2 * BORDER_WIDTH + _IMAGE_TEXT_GAP
            text_box = text_box._replace(left=MARGIN + offset, width=text_box.width - offset)
            if self._document.is_right_to_left:
                left, text_box = geometry.width - left - frame.width, text_box._replace(left=MARGIN)
        elif shares_page and frame.kind in ("fill", "across"):
            height, inset = _PANEL_HEIGHT_FRACTION * text_box.height, MARGIN + PANEL_INSET
            text_top = inset if placement.is_text_at_top else geometry.height - inset - height
            text_box = Box(inset, text_top, geometry.width - 2 * inset, height)
        elif shares_page:
            top = MARGIN + BORDER_WIDTH if frame.kind == "bordered" else 0
            text_top = top + frame.height + _IMAGE_TEXT_GAP
            text_box = text_box._replace(top=text_top, height=geometry.height - MARGIN - text_top)
        return text_box, Box(left, top, frame.width, frame.height)
