"""The cast panel: the library's characters, and which of them a book uses.

With `book_id` the panel edits that book. Without it, `selected_names` is the New book draft's cast.
"""

from collections.abc import Sequence

from storybook import edits, limits
from storybook.book import Book, Character
from storybook.errors import StorybookError

from ..bindings import Action
from ..request_context import RequestContext
from ..responses import UiResponse
from ..server.temporary_files import FileId
from .book_rendering import render_book


def get_characters(context: RequestContext, book: Book | None = None) -> dict[str, Character]:
    """Return the available characters by name. `book`'s versions override the library's."""
    characters = [*context.library.characters(), *(book.request.cast if book else ())]
    return {character.name: character for character in characters}


def show_cast(
    context: RequestContext, book_id: str | None = None, selected_names: Sequence[str] = ()
) -> UiResponse:
    book = context.library.get(book_id) if book_id else None
    return _render_panel(context, book, selected_names)


def select_character(
    context: RequestContext,
    name: str,
    is_selected: bool,
    book_id: str | None = None,
    selected_names: Sequence[str] = (),
) -> UiResponse:
    """Add `name` to this cast or remove it. The library's characters are unchanged."""
    book = context.library.get(book_id) if book_id else None
    if is_selected and name in (characters := get_characters(context, book)):
        context.check_quota()
        return _update_cast(context, name, characters[name], book_id, selected_names)
    return _update_cast(context, name, None, book_id, selected_names)


def save_character(
    context: RequestContext,
    name: str,
    who: str,
    look: str,
    file_ids: Sequence[FileId] = (),
    is_editing: bool = False,
    book_id: str | None = None,
    selected_names: Sequence[str] = (),
) -> UiResponse:
    """Create or update `name` and select it. Blank fields keep their value unless `is_editing`."""
    with context.temporary_files.consume_uploads(file_ids) as paths:
        book = context.library.get(book_id) if book_id else None
        name, who, look = name.strip(), who.strip(), look.strip()
        character = get_characters(context, book).get(name) or Character.from_input(name=name)
        if not is_editing:
            who, look = who or character.who, look or character.look
        context.check_quota(len(f"{name}{who}{look}".encode()))
        picture = context.library.pictures.add_photo(paths[0]) if paths else character.picture
    character = character.but(who=who, look=look, picture=picture)
    context.library.save_character(character, replace=True)
    return _update_cast(context, name, character, book_id, selected_names)


def delete_character(
    context: RequestContext,
    name: str,
    book_id: str | None = None,
    selected_names: Sequence[str] = (),
) -> UiResponse:
    """Delete `name` from the library. Books that have the character keep their copy."""
    book = context.library.get(book_id) if book_id else None
    context.library.delete_character(name)
    return _render_panel(context, book, selected_names)


def _update_cast(
    context: RequestContext,
    name: str,
    character: Character | None,
    book_id: str | None,
    selected_names: Sequence[str],
) -> UiResponse:
    """Set the cast member called `name` to `character`, or remove it if that is None."""

    def update_members(members: dict[str, Character]) -> dict[str, Character]:
        if character is None:
            return {key: member for key, member in members.items() if key != name}
        if name not in members and len(members) >= limits.MAX_CAST:
            raise StorybookError(
                f"A cast has at most {limits.MAX_CAST} characters. Remove one to add {name}."
            )
        return members | {name: character}

    def update_book(book: Book) -> Book:
        members = update_members({member.name: member for member in book.request.cast})
        return edits.set_cast(book, list(members.values()))

    if book_id is None:
        characters = get_characters(context)
        members = {key: characters[key] for key in selected_names if key in characters}
        return _render_panel(context, None, list(update_members(members)))
    book = context.studio.edit(book_id, update_book)
    # The book's markup has the revision that Undo sends.
    return UiResponse(render_book(context, book).html | _render_panel(context, book).html)


def _render_panel(
    context: RequestContext, book: Book | None, selected_names: Sequence[str] = ()
) -> UiResponse:
    characters = get_characters(context, book)
    names = [member.name for member in book.request.cast] if book else selected_names
    element_id = "book-cast" if book else "cast"
    html = context.render(
        "cast",
        element_id=element_id,
        characters=characters.values(),
        library_names=get_characters(context).keys(),
        selected_names=[name for name in names if name in characters],
        book_id=book and book.id,
    )
    return UiResponse({element_id: html})


ACTIONS: list[Action] = [show_cast, select_character, save_character, delete_character]
