"""The diary's edits of one entry: the user's words, its details, its photos and its day."""

import datetime as dt
from dataclasses import replace

from storybook.book import Book, TextMode
from storybook.diary.entry_edits import set_line, split_labels
from storybook.errors import StorybookError

from ..bindings import Action, JobHandler
from ..job_stream import JobSteps, poll_job
from ..request_context import RequestContext
from ..responses import SavedTextResponse, UiResponse
from .book import save_typed_text
from .diary import TypedDate, create_diary, render_day


def set_entry_note(
    context: RequestContext, book_id: str | None, day: dt.date, text: str, seen: str | None
) -> UiResponse:
    """Save the note of `book_id`. None means the first entry of `day`, which may be new."""
    context.check_quota(len(text.encode()))
    if book_id:
        create_diary(context).set_note(book_id, text, seen)
    else:
        create_diary(context).set_day_note(day, text, seen)
    return SavedTextResponse(render_day(context, day).html)


def set_entry_line(
    context: RequestContext, book_id: str, page_id: str, day: dt.date, text: str, seen: str | None
) -> UiResponse:
    context.check_quota(len(text.encode()))
    create_diary(context).set_line(book_id, page_id, text, seen)
    return SavedTextResponse(render_day(context, day).html)


def set_page_line(
    context: RequestContext, book_id: str, page_id: str, text: str, seen: str | None
) -> UiResponse:
    """Save a line from the book screen, which leaves the page's text as it is."""
    return save_typed_text(context, book_id, set_line, text, seen, page_id)


def set_entry_title(
    context: RequestContext, book_id: str, day: dt.date, text: str, seen: str | None
) -> UiResponse:
    context.check_quota(len(text.encode()))
    create_diary(context).set_title(book_id, text, seen)
    return SavedTextResponse(render_day(context, day).html)


def set_entry_details(
    context: RequestContext, book_id: str, day: dt.date, place: str, people: str, tags: str
) -> UiResponse:
    context.check_quota(len(f"{place}{people}{tags}".encode()))
    create_diary(context).set_details(
        book_id, place=place, people=split_labels(people), tags=split_labels(tags)
    )
    return render_day(context, day)


def set_entry_favorite(
    context: RequestContext, book_id: str, day: dt.date, is_favorite: bool
) -> UiResponse:
    context.check_quota()
    create_diary(context).set_details(book_id, is_favorite=is_favorite)
    return render_day(context, day)


def delete_entry(context: RequestContext, book_id: str, day: dt.date) -> UiResponse:
    context.library.delete(book_id)
    return render_day(context, day)


def restore_entry(context: RequestContext, book_id: str, day: dt.date) -> UiResponse:
    context.library.restore(book_id)
    return replace(render_day(context, day), message="The entry is back.")


def write_pending_entries(context: RequestContext) -> JobSteps:
    context.check_quota()
    yield from poll_job(create_diary(context).generate_entries())


def write_entry(
    context: RequestContext, book_id: str, day: dt.date, text_mode: TextMode | None = None
) -> JobSteps:
    """Set `text_mode` if it is given, and generate the text that the entry lacks."""
    context.check_quota()
    diary = create_diary(context)
    diary.set_details(book_id, text_mode=text_mode)
    yield render_day(context, day)
    yield from poll_job(diary.generate_entries([book_id]))


def swap_photo(context: RequestContext, book_id: str, page_id: str, picture_id: str) -> JobSteps:
    """Put `picture_id` on the page `page_id`, or on an added page if that is "new"."""
    context.check_quota()
    diary = create_diary(context)
    if page_id == "new":
        yield from _open_and_write_entry(context, diary.include_photo(book_id, picture_id))
    else:
        yield from _open_and_write_entry(context, diary.swap(book_id, page_id, picture_id))


def set_entry_date(
    context: RequestContext, book_id: str, day: TypedDate, picture_ids: list[str] | None = None
) -> JobSteps:
    """Move the photos `picture_ids` to `day`, or the whole entry if that is None."""
    if picture_ids == []:
        raise StorybookError("Tick the photos that were taken on that day.")
    context.check_quota()
    book = create_diary(context).set_date(book_id, day, picture_ids)
    yield from _open_and_write_entry(context, book)


def _open_and_write_entry(context: RequestContext, book: Book) -> JobSteps:
    yield UiResponse(redirect=f"diary/{book.date or 'undated'}", redirect_from="diary")
    yield from poll_job(create_diary(context).generate_entries([book.id]))


ACTIONS: list[Action] = [
    set_entry_note,
    set_entry_line,
    set_page_line,
    set_entry_title,
    set_entry_details,
    set_entry_favorite,
    delete_entry,
    restore_entry,
]
JOBS: list[JobHandler] = [write_pending_entries, write_entry, swap_photo, set_entry_date]
