"""The book editor's design controls, front and back matter, and typeset preview."""

from typing import Literal

from pydantic import BaseModel

from storybook import design, edits
from storybook.book import Book
from storybook.design_values import PRINT_FORMATS, Filler, MatterField
from storybook.errors import NotFoundError
from storybook.export.preview import render_preview

from ..bindings import Action
from ..request_context import RequestContext
from ..responses import UiResponse
from ..server.temporary_files import FileId
from .book import apply_book_edit, save_typed_text

PictureField = Literal["cover_picture", "author_picture"]


class Draft(BaseModel):
    """Typed text that is not saved yet. `action` is the name of the action that will save it."""

    action: str
    text: str
    page_id: str = ""
    field: MatterField = "dedication"

    def apply(self, book: Book) -> Book:
        match self.action:
            case "set_page_text":
                return edits.set_text(book, self.page_id, self.text)
            case "set_title":
                return edits.set_title(book, self.text)
            case "set_byline":
                return edits.set_byline(book, self.text)
            case "set_matter_text":
                return design.set_matter_text(book, self.field, self.text)
        return book


def show_preview(
    context: RequestContext, book_id: str, target: int | str, draft: Draft | None = None
) -> UiResponse:
    book = context.library.get(book_id)
    preview = render_preview(
        draft.apply(book) if draft else book,
        context.library.pictures,
        target,
        lambda picture_id: context.get_picture_url(picture_id, 1280),
    )
    format_label = PRINT_FORMATS[book.design.print_format]
    return UiResponse(
        {
            name: context.render(name, preview=preview, format_label=format_label)
            for name in ("preview-pages", "preview-controls")
        }
    )


def set_matter_text(
    context: RequestContext, book_id: str, field: MatterField, text: str, seen: str | None
) -> UiResponse:
    return save_typed_text(context, book_id, design.set_matter_text, text, seen, field)


def set_isbn(context: RequestContext, book_id: str, isbn: str) -> UiResponse:
    return _change_book_design(context, book_id, isbn=isbn)


def set_book_choices(context: RequestContext, book_id: str, **choices: str) -> UiResponse:
    """Set enumerated fields of `BookDesign`. An empty value selects the automatic choice."""
    return _change_book_design(context, book_id, **{k: v or None for k, v in choices.items()})


def set_page_choices(
    context: RequestContext, book_id: str, page_id: str, **choices: str
) -> UiResponse:
    changes = {name: value or None for name, value in choices.items()}
    context.check_quota()
    return apply_book_edit(
        context, book_id, lambda book: design.set_page_design(book, page_id, **changes)
    )


def set_filler(context: RequestContext, book_id: str, name: Filler, is_used: bool) -> UiResponse:
    def update_fillers(book: Book) -> Book:
        others = [filler for filler in book.design.fillers if filler != name]
        return design.set_book_design(book, fillers=[*others, name] if is_used else others)

    context.check_quota()
    return apply_book_edit(context, book_id, update_fillers)


def set_crop(
    context: RequestContext,
    book_id: str,
    x: float,
    y: float,
    zoom: float,
    page_id: str | None = None,
) -> UiResponse:
    context.check_quota()
    return apply_book_edit(context, book_id, design.set_crop, page_id, x, y, zoom)


def clear_crop(context: RequestContext, book_id: str, page_id: str | None = None) -> UiResponse:
    return apply_book_edit(context, book_id, design.clear_crop, page_id)


def select_cover_picture(context: RequestContext, book_id: str, picture_id: str) -> UiResponse:
    """Use one of the book's own pictures, or the first page's if `picture_id` is empty."""
    pictures = {picture.id: picture for picture in context.library.get(book_id).iterate_pictures()}
    if picture_id and picture_id not in pictures:
        raise NotFoundError("That picture is no longer in the book.")
    return _change_book_design(context, book_id, cover_picture=pictures.get(picture_id))


def upload_design_picture(
    context: RequestContext, book_id: str, field: PictureField, file_ids: tuple[FileId]
) -> UiResponse:
    with context.temporary_files.consume_uploads(file_ids) as (path,):
        context.check_quota()
        picture = context.library.pictures.add_photo(path)
    return _change_book_design(context, book_id, **{field: picture})


def remove_design_picture(context: RequestContext, book_id: str, field: PictureField) -> UiResponse:
    return _change_book_design(context, book_id, **{field: None})


def _change_book_design(context: RequestContext, book_id: str, **changes: object) -> UiResponse:
    context.check_quota()
    return apply_book_edit(context, book_id, lambda book: design.set_book_design(book, **changes))


ACTIONS: list[Action] = [
    show_preview,
    set_matter_text,
    set_isbn,
    set_book_choices,
    set_page_choices,
    set_filler,
    set_crop,
    clear_crop,
    select_cover_picture,
    upload_design_picture,
    remove_design_picture,
]
