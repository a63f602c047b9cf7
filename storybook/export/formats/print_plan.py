"""The placements and template data of a printed format, which its export and preview share."""

from dataclasses import dataclass
from typing import Any

from storybook.book import Book
from storybook.design import get_page_size, resolve_book_layout, resolve_trim
from storybook.design_values import PrintFormat
from storybook.export.formats.page_sequence import PageSequence, select_page_sequence
from storybook.export.formats.print_specs import MIN_SPINE_TEXT_PAGES, PRINT_SPECS, PrintSpec
from storybook.export.layout import placement
from storybook.export.layout.document import Document, build_document
from storybook.export.layout.geometry import PageGeometry
from storybook.export.layout.palette import PALETTES, Palette
from storybook.export.layout.placement import ImagePlacement
from storybook.export.options import ExportOptions
from storybook.library.picture_store import PictureStore


@dataclass(frozen=True)
class PrintPlan:
    document: Document
    spec: PrintSpec
    sequence: PageSequence
    page_size: tuple[float, float]
    geometry: PageGeometry
    panel: PageGeometry
    theme: Palette
    palettes: list[Palette]
    page_images: dict[int, ImagePlacement]
    front_image: ImagePlacement | None
    back_image: ImagePlacement | None
    author_image: ImagePlacement | None

    @property
    def placements(self) -> dict[str, ImagePlacement]:
        """Every placement, by its label in the preflight."""
        placements = {
            "Front cover": self.front_image,
            "Back cover": self.back_image,
            **{f"Page {number}": image for number, image in self.page_images.items()},
            "Author page": self.author_image,
        }
        return {label: image for label, image in placements.items() if image}

    def build_book_data(self, extension: str = "pdf") -> dict[str, Any]:
        """Return the data for `book.typ`, whose image files have `extension`."""
        document = self.document
        images = {number: image.to_dict(extension) for number, image in self.page_images.items()}
        pages = [
            {
                "number": page.number,
                "text": page.text,
                "layout": page.layout,
                "text_scale": page.text_scale,
                "is_verse": page.is_verse,
                "has_facing_pages": page.has_facing_pages,
                "picture": images.get(page.number),
                "palette": palette._asdict(),
            }
            for page, palette in zip(document.pages, self.palettes, strict=True)
        ]
        endpaper_palettes = dict.fromkeys([self.theme, *self.palettes, *PALETTES.values()])
        return self._build_shared_data(self.geometry, extension) | {
            "pages": pages,
            "is_text_centered": document.is_text_centered,
            "sequence": self.sequence,
            "min_pages": self.spec.min_pages,
            "page_multiple": self.spec.page_multiple,
            "endpaper_palettes": [palette._asdict() for palette in endpaper_palettes],
            "dedication": document.design.dedication,
            "copyright": document.copyright_text,
            "about_author": document.design.about_author,
            "author_picture": self.author_image and self.author_image.to_dict(extension),
        }

    def build_cover_data(self, page_count: int, extension: str = "pdf") -> dict[str, Any]:
        """Return the data for `cover.typ`, around an interior of `page_count` pages."""
        return self._build_shared_data(self.panel, extension) | {
            "spine_width": self.spec.get_spine_width(page_count),
            "has_spine_text": page_count >= MIN_SPINE_TEXT_PAGES,
        }

    def _build_shared_data(self, geometry: PageGeometry, extension: str) -> dict[str, Any]:
        return placement.build_common_data(self.document, geometry, self.theme, None) | {
            "cover": self.front_image and self.front_image.to_dict(extension),
            "back_cover": self.back_image and self.back_image.to_dict(extension),
            "blurb": self.document.blurb,
        }


def create_print_plan(
    book: Book, pictures: PictureStore, format: PrintFormat, options: ExportOptions
) -> PrintPlan:
    spec = PRINT_SPECS[format]
    document = build_document(book, options.layout or resolve_book_layout(book, format))
    sequence = select_page_sequence(document, spec)
    page_size = get_page_size(format, resolve_trim(book, format, options.trim))
    geometry, panel = spec.create_geometry(*page_size), spec.create_panel_geometry(*page_size)
    has_back_cover = spec.printer or sequence.last
    return PrintPlan(
        document,
        spec,
        sequence,
        page_size,
        geometry,
        panel,
        *placement.list_palettes(document, pictures),
        page_images=placement.place_page_images(document, geometry, pictures),
        front_image=placement.place_cover_image(document, panel, pictures),
        back_image=placement.place_back_image(document, panel) if has_back_cover else None,
        author_image=placement.place_author_image(document, geometry),
    )
