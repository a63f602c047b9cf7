"""Pure edits of a book's design, and the layout and frame shape that a page resolves to."""

from typing import Any

from storybook.book import Book, BookDesign, Crop, Page, PageDesign, Picture
from storybook.design_values import (
    PRINT_TRIMS,
    TRIM_INCHES,
    Layout,
    MatterField,
    PageLayout,
    PrintFormat,
    Trim,
)
from storybook.errors import ConflictError, NotFoundError, StorybookError

CLASSIC_PICTURE_FRACTION = 0.66
"""The fraction of the page height that the picture takes in the `classic` layout."""


def set_matter_text(book: Book, field: MatterField, text: str, seen: str | None = None) -> Book:
    """Set one text of the front or back matter. `seen` is as in `storybook.edits`."""
    if seen is not None and getattr(book.design, field).split() != seen.split():
        raise ConflictError("This text was changed somewhere else, so your change was not saved.")
    return set_book_design(book, **{field: text})


def set_book_design(book: Book, **changes: Any) -> Book:
    """Apply `changes`, which are fields of `BookDesign`.

    A new `print_format` that lacks the book's trim selects its own default trim.
    """
    design: BookDesign = book.design.but(**changes)
    trim = resolve_trim(book, design.print_format, changes.get("trim"))
    return book.but(design=design.but(trim=trim))


def set_page_design(book: Book, page_id: str, **changes: Any) -> Book:
    """Apply `changes`, which are fields of `PageDesign`, to one page."""
    page = book.get_page(page_id)
    design: PageDesign = page.design.but(**changes)
    return book.replace_page(page.but(design=design))


def set_crop(
    book: Book, page_id: str | None, x: float = 0.5, y: float = 0.5, zoom: float = 1
) -> Book:
    """Crop the picture of `page_id`, or of the cover if it is None. See `Crop`."""
    picture = book.cover if page_id is None else book.get_page(page_id).picture
    if picture is None:
        raise NotFoundError("There is no picture to crop.")
    crop = Crop.from_input(picture_id=picture.id, x=x, y=y, zoom=zoom)
    if page_id is None:
        return set_book_design(book, cover_crop=crop)
    return set_page_design(book, page_id, crop=crop)


def clear_crop(book: Book, page_id: str | None) -> Book:
    """Restore the automatic crop of `page_id`, or of the cover if it is None."""
    if page_id is None:
        return set_book_design(book, cover_crop=None)
    return set_page_design(book, page_id, crop=None)


def get_active_crop(crop: Crop | None, picture: Picture | None) -> Crop | None:
    """Return `crop` if it was set for `picture`. A replaced picture is cropped automatically."""
    return crop if crop and picture and crop.picture_id == picture.id else None


def resolve_trim(book: Book, print_format: PrintFormat, trim: Trim | None = None) -> Trim:
    """Return `trim`, else the book's trim if `print_format` has it, else the format's default."""
    trims = PRINT_TRIMS[print_format]
    if trim is None:
        return book.design.trim if book.design.trim in trims else trims[0]
    if trim not in trims:
        raise StorybookError(
            f"There is no {trim} trim for {print_format}. Choose {', '.join(trims)}."
        )
    return trim


def get_page_size(print_format: PrintFormat, trim: Trim) -> tuple[float, float]:
    """Return the width and height in inches of a finished page."""
    width, height = TRIM_INCHES[trim]
    return (height / 2, width) if print_format == "booklet" else (width, height)


def resolve_book_layout(book: Book, print_format: PrintFormat | None = None) -> Layout:
    """Return the layout of pages that have none. `print_format` defaults to the book's."""
    is_home_format = (print_format or book.design.print_format) in ("pdf", "booklet")
    return book.design.layout or ("classic" if is_home_format else "spread")


def resolve_page_layout(book: Book, page: Page) -> PageLayout:
    return page.design.layout or resolve_book_layout(book)


def get_frame_aspect_ratio(book: Book, page: Page) -> float:
    """Return the width divided by the height of the frame that the picture of `page` fills."""
    width, height = get_page_size(book.design.print_format, book.design.trim)
    layout = resolve_page_layout(book, page)
    if layout == "across":
        return 2 * width / height
    return width / (height * CLASSIC_PICTURE_FRACTION if layout == "classic" else height)
