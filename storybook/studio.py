"""The use cases that the app, the command line and the Python API share."""

import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Concatenate

from storybook import edits
from storybook.book import Book, Picture, Request, Style
from storybook.errors import StorybookError
from storybook.jobs.context import cancel_when, raise_if_cancelled
from storybook.jobs.job import BookJob, Job
from storybook.jobs.scheduler import JobScheduler
from storybook.library import Library
from storybook.manuscript import Manuscript
from storybook.photos import IMAGE_DECODE_THREADS, Order, collect_photos
from storybook.pipeline.book_tasks import BookTasks
from storybook.pipeline.illustration_prefetch import (
    prefetch_photo_embeddings,
    should_prefetch_embeddings,
)
from storybook.pipeline.model_provider import ModelProvider
from storybook.settings import Settings
from storybook.stored_settings import load_settings


def build_request(arguments: Mapping[str, object]) -> Request:
    """Return the request for the `arguments` of a `tell` command or endpoint.

    None selects a field's default, and arguments that are not about the request are ignored.
    """
    fields = {name: arguments.get(name) for name in Request.model_fields}
    fields["illustrate"] = arguments["illustrations"]
    return Request.from_input(**{name: v for name, v in fields.items() if v is not None})


class Studio:
    """A library and the models that generate its books. Construction loads no model.

    Methods that need a model return a `Job` that is already queued. Studios that share `models`
    must also share `scheduler`, because a model runs one job at a time.
    """

    def __init__(
        self,
        settings: Settings | None = None,
        *,
        library: Library | None = None,
        models: ModelProvider | None = None,
        scheduler: JobScheduler | None = None,
    ) -> None:
        self.settings = settings or (models.settings if models else load_settings())
        self.library = library or Library(self.settings.home)
        self.models = models or ModelProvider(self.settings)
        self.scheduler = scheduler or JobScheduler(self.settings.queue_size)

    def tell(
        self,
        photos: Iterable[str | PathLike[str]],
        request: Request | None = None,
        order: Order = "given",
    ) -> Job[Book]:
        """Create a book from files and directories, which are validated before a model loads."""
        request = request or Request()
        paths = [photo.path for photo in collect_photos(map(Path, photos), order)]
        edits.resolve_page_count(len(paths), request)
        with ThreadPoolExecutor(IMAGE_DECODE_THREADS) as pool:
            return self.create_book(list(pool.map(self.library.pictures.add_photo, paths)), request)

    def create_book(self, photos: Sequence[Picture], request: Request) -> Job[Book]:
        """Create a book from `photos` that are already in the library."""
        return self._submit_task(BookTasks.create_book, edits.create_empty_book(photos, request))

    def illustrate_manuscript(
        self, manuscript: Manuscript, request: Request | None = None
    ) -> Job[Book]:
        """Save `manuscript` as a book, then generate each page's scene and picture."""
        book = manuscript.create_book(request or Request(kind="picture-book"))
        return self._submit_task(BookTasks.import_manuscript, book)

    def prefetch_captions(
        self, photos: Sequence[Picture], request: Request | None = None
    ) -> Job[None]:
        """Load the writer, caption `photos` and prefill `request`, at background priority.

        If `request` has pages to draw, a second job then embeds `photos` for the illustrator.
        """
        tasks, request = BookTasks(self.library, self.models), request or Request()

        def run_prefetch() -> None:
            tasks.prefetch_captions(photos, request, self.scheduler.has_foreground_jobs)
            raise_if_cancelled()
            if photos and should_prefetch_embeddings(self.models.settings, request):
                settings, pictures = self.models.settings, self.library.pictures
                self.submit_idle_task(
                    partial(prefetch_photo_embeddings, settings, pictures, photos)
                )

        return self.submit(Job(run_prefetch), is_background=True)

    def finish(self, book_id: str) -> Job[Book]:
        """Generate the text of the blank pages."""
        return self._submit_task(BookTasks.finish_book, book_id)

    def rewrite(self, book_id: str, page_id: str, instruction: str = "") -> Job[Book]:
        """Regenerate one page. Its current text is kept in `earlier_texts`."""
        instruction = Request.from_input(hint=instruction).hint
        return self._submit_task(BookTasks.rewrite_page, book_id, page_id, instruction)

    def regenerate(self, book_id: str, **changes: object) -> Job[Book]:
        """Write the unedited pages again with a new `hint`, `ages` or `tone`, as one undo step."""
        return self._submit_task(BookTasks.regenerate_book, book_id, changes)

    def draw(
        self, book_id: str, page_ids: Sequence[str] | None = None, style: Style | None = None
    ) -> Job[Book]:
        """Illustrate `page_ids`, or every page without a picture. A page's photo is redrawn."""
        return self._submit_task(BookTasks.draw_pages, book_id, page_ids, style)

    def restyle(self, book_id: str, style: Style) -> Job[Book]:
        """Set the book's style and redraw every page, as one undo step."""
        return self._submit_task(BookTasks.restyle_book, book_id, style)

    def continue_from(self, book_id: str, page_id: str, direction: str = "") -> Job[Book]:
        """Create a new book that has another ending after `page_id`."""
        book = edits.create_branch(
            self.library.get(book_id),
            page_id,
            direction,
            seed=secrets.randbelow(2**31),
            existing_titles={summary.title for summary in self.library.list_summaries()},
        )
        return self._submit_task(BookTasks.create_book, book)

    def edit(
        self, book_id: str, edit: Callable[..., Book], *args: object, **options: object
    ) -> Book:
        """Apply one of `storybook.edits` and save it: `edit(id, edits.set_title, "Rain")`."""
        return self.library.update(book_id, lambda book: edit(book, *args, **options))

    def use_picture(self, book_id: str, page_id: str, file: str | PathLike[str]) -> Book:
        picture = self.library.pictures.add_photo(Path(file))
        return self.edit(book_id, edits.set_picture, page_id, picture)

    def submit[Result](self, job: Job[Result], *, is_background: bool = False) -> Job[Result]:
        """Queue `job` for the model thread, on behalf of this library's owner."""
        self.scheduler.submit(job, str(self.library.directory), is_background=is_background)
        return job

    def submit_idle_task(self, task: Callable[[], None]) -> None:
        """Queue optional work, which any other job cancels. It is skipped if the queue is full."""

        def run_until_preempted() -> None:
            with cancel_when(self.scheduler.has_pending_jobs):
                raise_if_cancelled()
                task()

        with suppress(StorybookError):
            self.submit(Job(run_until_preempted), is_background=True)

    def _submit_task[**Arguments](
        self,
        task: Callable[Concatenate[BookTasks, Arguments], Book],
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> Job[Book]:
        tasks = BookTasks(self.library, self.models)
        return self.submit(BookJob(lambda: task(tasks, *args, **kwargs)))
