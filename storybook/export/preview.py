"""The typeset spreads of a book as SVG, from the same plan and templates as its export."""

import base64
import io
import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import lru_cache
from html import escape
from typing import Any

from PIL import Image

from storybook.book import Book
from storybook.export.damaged_pictures import remove_damaged_page_pictures
from storybook.export.formats.preflight import report_padding
from storybook.export.formats.print_plan import PrintPlan, create_print_plan
from storybook.export.layout.document import inline_entry_text
from storybook.export.layout.fonts import needs_system_fonts
from storybook.export.layout.typst import compile_svg_pages
from storybook.export.options import ExportOptions
from storybook.library.picture_store import PictureStore

_SAFE_MARGIN = 0.5

Insets = tuple[float, float, float, float]
"""Distances from the top, right, bottom and left edges, in inches."""


@dataclass(frozen=True)
class PreviewPage:
    svg: str
    width: float
    height: float
    trim: Insets
    safe_area: Insets


@dataclass(frozen=True)
class Preview:
    """One spread. Index 0 is the cover."""

    index: int
    spread_count: int
    label: str
    pages: list[PreviewPage]
    """The pages from left to right."""
    notes: list[str]


def render_preview(
    book: Book, pictures: PictureStore, target: int | str, get_url: Callable[[str], str]
) -> Preview:
    """Typeset `book` in its `print_format`, and return one spread.

    `target` is a spread index, a page id, or a part such as "dedication". An unknown target gives
    the cover. `get_url` returns the URL that the SVG uses for a picture id.
    """
    warnings: list[str] = []
    (book,) = remove_damaged_page_pictures([book], pictures, warnings)
    book = inline_entry_text(book)
    print_format = book.design.print_format
    plan = create_print_plan(book, pictures, print_format, ExportOptions())
    picture_ids = tuple(dict.fromkeys(p.picture.id for p in plan.placements.values()))
    use_system_fonts = needs_system_fonts(plan.document.all_text)

    def typeset(template: str, data: dict[str, Any]) -> tuple[list[str], Any]:
        return _typeset_spread(
            template, json.dumps(data, default=asdict), picture_ids, use_system_fonts
        )

    svgs, counts = typeset("book", plan.build_book_data("png"))
    cover_count = int(bool(plan.spec.printer))
    spread_count = cover_count + len(svgs) // 2 + 1
    if isinstance(target, str):
        keys = {page.id: str(number) for number, page in enumerate(book.pages, start=1)}
        page_number = counts["page_numbers"].get(keys.get(target, target))
        target = cover_count + page_number // 2 if page_number else 0
    index = max(0, min(target, spread_count - 1))

    if index < cover_count:
        (svg,), _ = typeset("cover", plan.build_cover_data(len(svgs), "png"))
        label, pages = "Cover", [_create_cover_page(plan, svg, len(svgs))]
    else:
        first_number = 2 * (index - cover_count)
        numbers = [n for n in (first_number, first_number + 1) if 1 <= n <= len(svgs)]
        label = f"{'–'.join(map(str, numbers))} of {len(svgs)}" if index else "Cover"
        pages = [_create_interior_page(plan, svgs[number - 1], number) for number in numbers]
    urls = {
        _build_data_url(_create_placeholder(picture_id)): escape(get_url(picture_id))
        for picture_id in picture_ids
    }
    pages = [_link_pictures(page, urls) for page in pages]
    padding_notes = report_padding(print_format, len(svgs), counts["padding_count"])
    notes = [*warnings, *plan.document.warnings, *padding_notes]
    ordered_pages = pages[::-1] if plan.document.is_right_to_left else pages
    return Preview(index, spread_count, label, ordered_pages, notes)


@lru_cache(maxsize=4)
def _typeset_spread(
    template: str, data_json: str, picture_ids: tuple[str, ...], use_system_fonts: bool
) -> tuple[list[str], Any]:
    """Compile with placeholder images, because Typst would decode and embed every picture."""
    files = {f"{picture_id}.png": _create_placeholder(picture_id) for picture_id in picture_ids}
    query = "<counts>" if template == "book" else ""
    return compile_svg_pages(template, json.loads(data_json), files, use_system_fonts, query)


def _create_placeholder(picture_id: str) -> bytes:
    """Return a tiny PNG that is unique to `picture_id`."""
    png = io.BytesIO()
    Image.frombytes("L", (8, 4), bytes.fromhex(picture_id)).save(png, "PNG")
    return png.getvalue()


def _build_data_url(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


def _link_pictures(page: PreviewPage, urls: dict[str, str]) -> PreviewPage:
    svg = page.svg
    for placeholder_url, url in urls.items():
        svg = svg.replace(placeholder_url, url)
    return PreviewPage(svg, page.width, page.height, page.trim, page.safe_area)


def _create_cover_page(plan: PrintPlan, svg: str, page_count: int) -> PreviewPage:
    panel, margin = plan.panel, plan.panel.bleed + _SAFE_MARGIN
    width = 2 * panel.width + plan.spec.get_spine_width(page_count)
    return PreviewPage(svg, width, panel.height, (panel.bleed,) * 4, (margin,) * 4)


def _create_interior_page(plan: PrintPlan, svg: str, number: int) -> PreviewPage:
    geometry = plan.geometry
    is_spine_on_left = number % 2 != plan.document.is_right_to_left

    def create_insets(outer: float, inner: float) -> Insets:
        return (outer, outer, outer, inner) if is_spine_on_left else (outer, inner, outer, outer)

    trim = create_insets(geometry.bleed, geometry.inner_bleed)
    safe_area = create_insets(
        geometry.bleed + _SAFE_MARGIN, geometry.inner_bleed + plan.spec.gutter + _SAFE_MARGIN
    )
    return PreviewPage(svg, geometry.width, geometry.height, trim, safe_area)
