"""Export formats and their options."""

from typing import Literal

from storybook.book import FrozenModel
from storybook.design_values import Layout, PrintFormat, Trim

Format = Literal[PrintFormat, "epub", "html", "markdown", "dayone", "project", "share"]
NARRATED: tuple[Format, ...] = ("epub", "html")
PRINT_SET_FORMATS: tuple[Format, ...] = ("kdp", "lulu", "lulu-saddle", "lulu-hardcover")


class ExportOptions(FrozenModel):
    """A format ignores the options that do not apply to it."""

    layout: Layout | None = None
    """For pages without their own. Defaults to the book's, else `classic`, or `spread` in a set."""
    trim: Trim | None = None
    """Defaults to the book's trim if the format has it, else to the format's first."""
    narrated: bool = False
    upscale: bool = False
    """Enlarge a print set's small pictures with STORYBOOK_UPSCALER instead of interpolating."""
