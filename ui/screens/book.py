"""The book editor. `seen` is the value that an edit started from, as in `storybook.edits`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal

from storybook import bulk_edits, characters, edits
from storybook.book import Ages, Book, Style, Tone
from storybook.errors import ConflictError
from storybook.jobs.job import Job

from ..bindings import Action, JobHandler
from ..job_stream import JobSteps, poll_job
from ..request_context import RequestContext
from ..responses import SavedTextResponse, UiResponse, create_error_response
from ..server.temporary_files import FileId
from .book_rendering import render_book


def show_book(context: RequestContext, key: str) -> UiResponse:
    return render_book(context, context.library.get(key))


def set_page_text(
    context: RequestContext, book_id: str, page_id: str, text: str, seen: str | None
) -> UiResponse:
    """Save `text`. After a conflict, it is stored as an earlier version of the page."""
    response = save_typed_text(context, book_id, edits.set_text, text, seen, page_id)
    if response.error_type != "conflict":
        return response
    book = context.studio.edit(book_id, edits.add_text_version, page_id, text, "edited")
    error = "This page was changed somewhere else. Your words are under Earlier takes."
    return SavedTextResponse(render_book(context, book).html, error=error)


def set_title(context: RequestContext, book_id: str, text: str, seen: str | None) -> UiResponse:
    return save_typed_text(context, book_id, edits.set_title, text, seen)


def set_byline(context: RequestContext, book_id: str, text: str, seen: str | None) -> UiResponse:
    return save_typed_text(context, book_id, edits.set_byline, text, seen)


def set_scene(
    context: RequestContext, book_id: str, page_id: str, text: str, seen: str | None
) -> UiResponse:
    return save_typed_text(context, book_id, edits.set_scene, text, seen, page_id)


def set_caption(
    context: RequestContext, book_id: str, page_id: str, text: str, seen: str | None
) -> UiResponse:
    return save_typed_text(context, book_id, edits.set_description, text, seen, page_id)


def set_plan(
    context: RequestContext, book_id: str, page_id: str, text: str, seen: str | None
) -> UiResponse:
    return save_typed_text(context, book_id, edits.set_plan, text, seen, page_id)


def set_page_characters(
    context: RequestContext, book_id: str, page_id: str, names: list[str] | None = None
) -> UiResponse:
    context.check_quota()
    return apply_book_edit(context, book_id, characters.set_page_characters, page_id, names)


def set_picture_approval(
    context: RequestContext, book_id: str, page_id: str, is_approved: bool
) -> UiResponse:
    context.check_quota()
    return apply_book_edit(context, book_id, characters.set_picture_approval, page_id, is_approved)


def rename_character(context: RequestContext, book_id: str, name: str, new_name: str) -> UiResponse:
    return _apply_bulk_edit(context, book_id, bulk_edits.rename_character, name, new_name)


def replace_text(
    context: RequestContext,
    book_id: str,
    find: str,
    replacement: str,
    match_case: bool,
    whole_words: bool,
) -> UiResponse:
    return _apply_bulk_edit(
        context, book_id, bulk_edits.replace_text, find, replacement, match_case, whole_words
    )


def _apply_bulk_edit(
    context: RequestContext, book_id: str, edit: Callable[..., Book], *arguments: object
) -> UiResponse:
    """Apply `edit`, which can grow every page, if the quota allows its result."""
    book = context.library.get(book_id)
    added_bytes = len(edit(book, *arguments).model_dump_json()) - len(book.model_dump_json())
    context.check_quota(max(added_bytes, 0))
    return apply_book_edit(context, book_id, edit, *arguments)


def restore_text(context: RequestContext, book_id: str, page_id: str, text: str) -> UiResponse:
    context.check_quota()
    return apply_book_edit(context, book_id, edits.restore_text, page_id, text)


def restore_picture(
    context: RequestContext, book_id: str, page_id: str, picture_id: str
) -> UiResponse:
    context.check_quota()
    return apply_book_edit(context, book_id, edits.restore_picture, page_id, picture_id)


def upload_picture(
    context: RequestContext, book_id: str, page_id: str, file_ids: tuple[FileId]
) -> UiResponse:
    with context.temporary_files.consume_uploads(file_ids) as (path,):
        context.check_quota()
        return render_book(context, context.studio.use_picture(book_id, page_id, path))


def add_page(context: RequestContext, book_id: str, page_id: str) -> UiResponse:
    context.check_quota()
    return apply_book_edit(context, book_id, edits.add_page, page_id)


def delete_page(context: RequestContext, book_id: str, page_id: str, seen: str) -> UiResponse:
    return apply_book_edit(context, book_id, edits.delete_page, page_id, seen)


def move_page(context: RequestContext, book_id: str, page_id: str, number: int) -> UiResponse:
    context.check_quota()
    return apply_book_edit(context, book_id, edits.move_page, page_id, number)


def undo_edit(context: RequestContext, book_id: str, revision: int) -> UiResponse:
    return _apply_change(context, book_id, partial(context.library.undo, book_id, revision))


def redo_edit(context: RequestContext, book_id: str, revision: int) -> UiResponse:
    return _apply_change(context, book_id, partial(context.library.redo, book_id, revision))


def finish_book(context: RequestContext, book_id: str) -> JobSteps:
    context.check_quota()
    yield from poll_job(context.studio.finish(book_id))


def rewrite_page(
    context: RequestContext, book_id: str, page_id: str, instruction: str = ""
) -> JobSteps:
    context.check_quota()
    yield from poll_job(context.studio.rewrite(book_id, page_id, instruction))


def regenerate_book(
    context: RequestContext, book_id: str, hint: str, ages: Ages, tone: Tone | Literal[""]
) -> JobSteps:
    context.check_quota()
    yield from poll_job(context.studio.regenerate(book_id, hint=hint, ages=ages, tone=tone or None))


def draw_pictures(
    context: RequestContext, book_id: str, page_id: str | None = None, style: Style | None = None
) -> JobSteps:
    context.check_quota()
    yield from poll_job(context.studio.draw(book_id, [page_id] if page_id else None, style))


def restyle_book(context: RequestContext, book_id: str, style: Style) -> JobSteps:
    context.check_quota()
    yield from poll_job(context.studio.restyle(book_id, style))


def create_ending(context: RequestContext, book_id: str, page_id: str, direction: str) -> JobSteps:
    context.check_quota()
    job = context.studio.continue_from(book_id, page_id, direction)
    yield from poll_new_book(context, job, fallback_route=f"book/{book_id}")


def poll_new_book(context: RequestContext, job: Job[Book], fallback_route: str) -> JobSteps:
    """Open the book that `job` creates, and `fallback_route` if the job discards it again."""
    route = None
    try:
        for step in poll_job(job):
            if (book := job.book) and not route:
                route = f"book/{book.id}"
                yield job  # Publishes the book's version, which the markup then matches.
                # With the markup, the first words do not wait for a `show_book` request.
                yield replace(render_book(context, book), redirect=route)
            yield step
        if route:
            job.wait_until_done()  # A stopped job may be about to discard the book.
    finally:
        if route and not job.book:
            yield UiResponse(redirect=fallback_route, redirect_from=route)


def save_typed_text(
    context: RequestContext,
    book_id: str,
    edit: Callable[..., Book],
    text: str,
    seen: str | None,
    *target_ids: str,
) -> UiResponse:
    """Apply `edit(book, *target_ids, text, seen)`. Repeating a saved request is not a conflict."""

    def apply_edit(book: Book) -> Book:
        is_already_saved = edit(book, *target_ids, text) == book
        return book if is_already_saved else edit(book, *target_ids, text, seen)

    context.check_quota(max(len(text.encode()) - len((seen or "").encode()), 0))
    response = apply_book_edit(context, book_id, apply_edit)
    return response if response.error else SavedTextResponse(response.html)


def apply_book_edit(
    context: RequestContext, book_id: str, edit: Callable[..., Book], *arguments: object
) -> UiResponse:
    return _apply_change(context, book_id, partial(context.studio.edit, book_id, edit, *arguments))


def _apply_change(context: RequestContext, book_id: str, change: Callable[[], Book]) -> UiResponse:
    """Render the result of `change`, or after a conflict the stored book and the error."""
    try:
        book = change()
    except ConflictError as error:
        return replace(create_error_response(error), html=show_book(context, book_id).html)
    if book.id != book_id:  # Undo or redo removed this diary entry, and returned the other one.
        return UiResponse(redirect=f"book/{book.id}", redirect_from=f"book/{book_id}")
    return render_book(context, book)


ACTIONS: list[Action] = [
    show_book,
    set_page_text,
    set_title,
    set_byline,
    set_scene,
    set_caption,
    set_plan,
    set_page_characters,
    set_picture_approval,
    rename_character,
    replace_text,
    restore_text,
    restore_picture,
    upload_picture,
    add_page,
    delete_page,
    move_page,
    undo_edit,
    redo_edit,
]
JOBS: list[JobHandler] = [
    finish_book,
    rewrite_page,
    regenerate_book,
    draw_pictures,
    restyle_book,
    create_ending,
]
