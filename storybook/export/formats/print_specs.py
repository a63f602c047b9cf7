"""The dimensions and page limits of each printed format, in inches. Sources: docs/exports.md."""

import math
from dataclasses import dataclass, replace

from storybook.design_values import PrintFormat
from storybook.export.layout.geometry import MARGIN, PageGeometry

BLEED = 0.125
DPI = 300
GUTTER = 0.2  # Added to MARGIN, this exceeds the minimum inner margin of both services.
MIN_SPINE_TEXT_PAGES = 80


@dataclass(frozen=True)
class PrintSpec:
    printer: str = ""
    """The print service, or "" for a single file that includes its covers."""
    binding: str = ""
    """The service's name for the binding."""
    min_pages: int = 0
    max_pages: float = math.inf
    page_multiple: int = 1
    bleed: float = 0
    inner_bleed: float = 0
    gutter: float = 0
    cover_bleed: float = 0
    """How far the cover file extends beyond the trim size: the bleed, or overhang and wrap."""
    hinge: float = 0
    page_thickness: float = 0
    cover_thickness: float = 0

    def create_geometry(self, trim_width: float, trim_height: float) -> PageGeometry:
        return PageGeometry(
            trim_width + self.bleed + self.inner_bleed,
            trim_height + 2 * self.bleed,
            inner_margin=MARGIN + self.gutter + self.inner_bleed,
            outer_margin=MARGIN + self.bleed,
            vertical_margin=MARGIN + self.bleed,
            bleed=self.bleed,
            inner_bleed=self.inner_bleed,
        )

    def create_panel_geometry(self, trim_width: float, trim_height: float) -> PageGeometry:
        """Return the front or back of the cover, from the spine to the edge of the file."""
        cover_spec = replace(self, bleed=self.cover_bleed, inner_bleed=0, gutter=self.hinge)
        return cover_spec.create_geometry(trim_width, trim_height)

    def get_spine_width(self, page_count: int) -> float:
        return page_count * self.page_thickness + self.cover_thickness

    def count_padding(self, page_count: int) -> int:
        """Return how many pages the binding needs in addition to `page_count`."""
        return max(self.min_pages - page_count, -page_count % self.page_multiple)


# Over 300 pages, a book needs a wider gutter.
_PAPERBACK = PrintSpec(
    max_pages=300, page_multiple=2, bleed=BLEED, gutter=GUTTER, cover_bleed=BLEED
)
_LULU = replace(_PAPERBACK, printer="Lulu", inner_bleed=BLEED)
PRINT_SPECS: dict[PrintFormat, PrintSpec] = {
    "pdf": PrintSpec(),
    "booklet": PrintSpec(page_multiple=4),
    "kdp": replace(
        _PAPERBACK, printer="KDP", binding="paperback", min_pages=24, page_thickness=0.002347
    ),
    "lulu": replace(
        _LULU,
        binding="paperback, perfect bound",
        min_pages=32,
        page_thickness=1 / 444,
        cover_thickness=0.06,
    ),
    "lulu-saddle": replace(
        _LULU, binding="paperback, saddle stitch", min_pages=4, max_pages=48, page_multiple=4
    ),
    # The spine is 0.25 for 24 to 84 pages. The boards overhang by 0.125, and the wrap is 0.75.
    "lulu-hardcover": replace(
        _LULU,
        binding="hardcover, case wrap",
        min_pages=24,
        max_pages=84,
        cover_bleed=0.875,
        hinge=0.25,
        cover_thickness=0.25,
    ),
}
