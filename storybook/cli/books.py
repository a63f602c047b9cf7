"""Commands for books that are already in the library."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from storybook import bulk_edits, characters, edits
from storybook.book import Ages, Book, Character, Tone
from storybook.cli.output import (
    AsJson,
    iterate_with_progress,
    print_json,
    print_status,
    serialize_book,
)
from storybook.studio import Studio

app = typer.Typer()

BookId = Annotated[str, typer.Argument(metavar="ID", help="As shown by `storybook list`.")]
PageNumber = Annotated[int, typer.Option(help="Counted from 1.")]


@app.command("list")
def list_books(as_json: AsJson = False) -> None:
    """List the library's books, the latest change first."""
    library = Studio().library
    if as_json:
        print_json([serialize_book(book, library) for book in library.books()])
        return
    for summary in library.list_summaries():
        date, title = str(summary.date or ""), summary.title or "Untitled"
        print(f"{summary.id}  {date:10}  {summary.page_count:3} pages  {title}")


@app.command("show")
def show_book(book_id: BookId, as_json: AsJson = False) -> None:
    """Print a book."""
    library = Studio().library
    book = library.get(book_id)
    if as_json:
        print_json(serialize_book(book, library))
        return
    print(book.title or "Untitled")
    for number, page in enumerate(book.pages, start=1):
        print(f"\n{number}. {page.text or '(not written yet)'}")


@app.command("edit")
def edit_page(
    book_id: BookId,
    page: PageNumber,
    text: Annotated[str, typer.Option(help="The page's new text.")],
) -> None:
    """Change a page's text."""
    Studio().edit(
        book_id, lambda book: edits.set_text(book, book.get_page_by_number(page).id, text)
    )
    print_status(f"Saved page {page}.")


@app.command("rename")
def rename_character(book_id: BookId, name: str, new_name: str) -> None:
    """Rename a character in the title, pages, scenes and cast."""
    Studio().edit(book_id, bulk_edits.rename_character, name, new_name)
    print_status(f"Renamed {name} to {new_name}.")


@app.command("replace")
def replace_text(
    book_id: BookId, find: str, replacement: str, match_case: bool = False, whole_words: bool = True
) -> None:
    """Find and replace text throughout a book."""
    Studio().edit(book_id, bulk_edits.replace_text, find, replacement, match_case, whole_words)
    print_status(f"Replaced. `storybook undo {book_id}` reverts it.")


@app.command("regenerate")
def regenerate_book(
    book_id: BookId,
    hint: str | None = None,
    ages: Ages | None = None,
    tone: Literal[Tone, "none"] | None = None,
) -> None:
    """Write a book again. Pages that you wrote or edited are kept."""
    options = {"hint": hint, "ages": ages, "tone": tone}
    changes = {name: value for name, value in options.items() if value is not None}
    job = Studio().regenerate(book_id, **(changes | {"tone": None} if tone == "none" else changes))
    for _ in iterate_with_progress(job):
        pass
    print_status(f"Saved {job.result().id}. `storybook undo {book_id}` reverts it.")


@app.command("cast")
def save_cast_member(
    book_id: BookId,
    name: str,
    look: Annotated[str | None, typer.Option(help="Their appearance in pictures.")] = None,
    picture: Annotated[Path | None, typer.Option(help="A picture of them.")] = None,
    who: Annotated[str | None, typer.Option(help="Who they are, for the writer.")] = None,
) -> None:
    """Add a character to a book's cast, or change them."""
    studio = Studio()
    fields = {"look": look, "who": who}
    changes: dict[str, object] = {key: value for key, value in fields.items() if value is not None}
    if picture:
        changes["picture"] = studio.library.pictures.add_photo(picture)

    def update_cast(book: Book) -> Book:
        members = {member.name: member for member in book.request.cast}
        members[name] = (members.get(name) or Character.from_input(name=name)).but(**changes)
        return edits.set_cast(book, list(members.values()))

    studio.edit(book_id, update_cast)
    print_status(f"Saved {name}.")


@app.command("characters")
def set_page_characters(
    book_id: BookId,
    page: PageNumber,
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME...]")] = None,
    nobody: Annotated[bool, typer.Option("--nobody", help="The page has no character.")] = False,
) -> None:
    """Set which cast members are in a page. Without names, they are proposed from the text."""
    studio = Studio()
    page_id = studio.library.get(book_id).get_page_by_number(page).id
    book = studio.edit(
        book_id, characters.set_page_characters, page_id, () if nobody else names or None
    )
    print(", ".join(member.name for member in characters.resolve_page_characters(book)[page_id]))


@app.command("approve")
def approve_picture(
    book_id: BookId,
    page: PageNumber,
    revoke: Annotated[bool, typer.Option("--revoke", help="Remove the approval.")] = False,
) -> None:
    """Use a page's picture as a reference for later illustrations."""
    studio = Studio()
    page_id = studio.library.get(book_id).get_page_by_number(page).id
    studio.edit(book_id, characters.set_picture_approval, page_id, not revoke)
    print_status(f"Saved page {page}.")


@app.command("draw")
def draw_pictures(
    book_id: BookId,
    page: Annotated[int | None, typer.Option(help="Redraw this page, counted from 1.")] = None,
) -> None:
    """Draw the pages that have no picture."""
    studio = Studio()
    book = studio.library.get(book_id)
    job = studio.draw(book_id, None if page is None else [book.get_page_by_number(page).id])
    for _ in iterate_with_progress(job):
        pass
    if any(p.problem for n, p in enumerate(job.result().pages, 1) if page in (None, n)):
        raise typer.Exit(1)


@app.command()
def undo(book_id: BookId) -> None:
    """Revert a book's last change."""
    Studio().library.undo(book_id)
    print_status(f"Undone. `storybook redo {book_id}` reapplies it.")


@app.command()
def redo(book_id: BookId) -> None:
    """Reapply the change that was last undone."""
    Studio().library.redo(book_id)
    print_status("Redone.")
