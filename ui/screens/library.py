"""The shelf screen: the library's books, the bin, and importing project files."""

from dataclasses import replace

from pydantic import PositiveInt

from storybook.export.importing import import_file
from storybook.jobs.job import Job
from storybook.library import maintenance

from ..bindings import Action, JobHandler
from ..job_stream import JobSteps, poll_job
from ..request_context import RequestContext
from ..responses import UiResponse
from ..server.temporary_files import FileId

_DEFAULT_LIMIT = 60


def show_shelf(context: RequestContext, limit: PositiveInt = _DEFAULT_LIMIT) -> UiResponse:
    """Render the `limit` most recently changed books, and every deleted book."""
    summaries = context.library.list_summaries(limit + 1, include_diary=False)
    html = context.render(
        "shelf",
        summaries=summaries[:limit],
        limit=limit,
        has_more=len(summaries) > limit,
        deleted_summaries=context.library.list_summaries(deleted=True),
        retention_days=maintenance.DELETED_BOOK_RETENTION_DAYS,
    )
    return UiResponse({"shelf": html})


def delete_book(
    context: RequestContext, book_id: str, limit: PositiveInt = _DEFAULT_LIMIT
) -> UiResponse:
    context.library.delete(book_id)
    return replace(show_shelf(context, limit), message="Moved to the bin, below your books.")


def restore_book(
    context: RequestContext, book_id: str, limit: PositiveInt = _DEFAULT_LIMIT
) -> UiResponse:
    title = context.library.restore(book_id).title or "No title yet"
    return replace(show_shelf(context, limit), message=f"“{title}” is back.")


def empty_bin(context: RequestContext, limit: PositiveInt = _DEFAULT_LIMIT) -> UiResponse:
    maintenance.purge_deleted_books(context.library)
    return show_shelf(context, limit)


def import_projects(context: RequestContext, file_ids: list[FileId]) -> JobSteps:
    with context.temporary_files.consume_uploads(file_ids) as paths:
        context.check_quota()
        job = Job(lambda: sum(len(import_file(path, context.library)) for path in paths))
        yield from poll_job(job.start_thread("import"), show_notices=False)
    if not job.stopped:
        message = f"Added {job.result()} {'book' if job.result() == 1 else 'books'}."
        yield UiResponse(message=message, error="\n".join(job.notices) or None)


ACTIONS: list[Action] = [show_shelf, delete_book, restore_book, empty_bin]
JOBS: list[JobHandler] = [import_projects]
