"""The `design` and `design-page` commands."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from storybook import design
from storybook.book import Book, Picture
from storybook.cli.books import BookId
from storybook.cli.output import AsJson, print_json, print_status
from storybook.design_values import (
    FILLERS,
    Layout,
    PageLayout,
    PrintFormat,
    TextSize,
    TitlePosition,
    Trim,
    Typeface,
)
from storybook.errors import NotFoundError, StorybookError
from storybook.studio import Studio

app = typer.Typer()

_AUTOMATIC = "auto"
_CROP_HELP = "The point to center, from 0 to 1, and a zoom from 1 to 4; or auto."
CropOption = Annotated[str | None, typer.Option(metavar="X,Y[,ZOOM]", help=_CROP_HELP)]
PictureOption = Annotated[
    str | None, typer.Option(metavar="FILE|NUMBER", help="A photo, a page's number, or auto.")
]


@app.command("design")
def design_book(
    book_id: BookId,
    print_format: Annotated[PrintFormat | None, typer.Option(help="What to design for.")] = None,
    trim: Annotated[Trim | None, typer.Option(help="The page size, in inches.")] = None,
    layout: Annotated[
        Literal[Layout, "auto"] | None, typer.Option(help="For pages without their own.")
    ] = None,
    typeface: Typeface | None = None,
    cover_picture: PictureOption = None,
    cover_crop: CropOption = None,
    title_position: Literal[TitlePosition, "auto"] | None = None,
    dedication: str | None = None,
    blurb: Annotated[str | None, typer.Option(help="The text of the back cover.")] = None,
    copyright: Annotated[str | None, typer.Option(help="The copyright notice.")] = None,
    isbn: str | None = None,
    credits: Annotated[str | None, typer.Option(help="For the copyright page.")] = None,
    about_author: Annotated[str | None, typer.Option(help="For the author page.")] = None,
    author_picture: PictureOption = None,
    fillers: Annotated[
        str | None, typer.Option(help=f"Extra pages, separated by commas: {', '.join(FILLERS)}.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show or change a book's design, cover, and front and back matter. "" clears a text."""
    studio = Studio()
    book = studio.library.get(book_id)
    texts = _drop_unset(
        dedication=dedication,
        blurb=blurb,
        copyright=copyright,
        isbn=isbn,
        credits=credits,
        about_author=about_author,
    )
    changes = texts | _parse_choices(
        print_format=print_format,
        trim=trim,
        layout=layout,
        typeface=typeface,
        title_position=title_position,
    )
    sources = _parse_choices(cover_picture=cover_picture, author_picture=author_picture)
    changes |= {name: _load_picture(studio, book, source) for name, source in sources.items()}
    if fillers is not None:
        changes["fillers"] = fillers.replace(",", " ").split()
    if changes or cover_crop is not None:
        book = studio.edit(
            book_id, lambda b: _apply_crop(design.set_book_design(b, **changes), None, cover_crop)
        )
        print_status("Saved the design.")
    _print_values(book.design.model_dump(mode="json"), as_json)


@app.command("design-page")
def design_page(
    book_id: BookId,
    page: Annotated[int, typer.Option(help="Counted from 1.")],
    layout: Annotated[
        Literal[PageLayout, "auto"] | None, typer.Option(help="auto follows the book's layout.")
    ] = None,
    text_size: TextSize | None = None,
    crop: CropOption = None,
    as_json: AsJson = False,
) -> None:
    """Show or change one page's layout, text size and crop."""
    studio = Studio()
    book = studio.library.get(book_id)
    page_id = book.get_page_by_number(page).id
    changes = _parse_choices(layout=layout, text_size=text_size)
    if changes or crop is not None:
        book = studio.edit(
            book_id,
            lambda b: _apply_crop(design.set_page_design(b, page_id, **changes), page_id, crop),
        )
        print_status(f"Saved page {page}.")
    _print_values(book.get_page(page_id).design.model_dump(mode="json"), as_json)


def _drop_unset(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _parse_choices(**options: str | None) -> dict[str, Any]:
    """Return the options that were given, with None in place of "auto"."""
    return {name: None if v == _AUTOMATIC else v for name, v in _drop_unset(**options).items()}


def _load_picture(studio: Studio, book: Book, source: str | None) -> Picture | None:
    """Return the picture of the page number or file `source`."""
    if not source:
        return None
    if not source.isdecimal():
        return studio.library.pictures.add_photo(Path(source))
    if picture := book.get_page_by_number(int(source)).picture:
        return picture
    raise NotFoundError(f"Page {source} has no picture.")


def _apply_crop(book: Book, page_id: str | None, crop: str | None) -> Book:
    if crop is None:
        return book
    if crop == _AUTOMATIC:
        return design.clear_crop(book, page_id)
    try:
        values = [float(part) for part in crop.split(",")]
    except ValueError:
        values = []
    if len(values) not in (2, 3):
        raise StorybookError(f"The crop is {crop!r}, and must be X,Y or X,Y,ZOOM or auto.")
    return design.set_crop(book, page_id, *values)


def _print_values(values: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(values)
        return
    for name, value in values.items():
        if isinstance(value, dict):
            is_crop = "zoom" in value
            value = "{x:g},{y:g},{zoom:g}".format(**value) if is_crop else value["id"][:12]
        elif isinstance(value, list):
            value = ",".join(value)
        print(f"{name.replace('_', '-')}: {_AUTOMATIC if value is None else value}".rstrip())
