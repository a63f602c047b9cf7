"""The tasks that book jobs run: call a model, and save each result as it arrives."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, suppress
from functools import partial
from typing import Any

from storybook import bulk_edits, edits
from storybook.book import Book, Page, Picture, Request, Style, generate_id
from storybook.errors import NotFoundError, StorybookError, format_error
from storybook.events import Discarded, Noted, Notice, Progress, Saved, Words
from storybook.illustrator.interface import IllustrationRequest, IllustrationResult
from storybook.jobs.context import JobCancelled, emit_event, map_events
from storybook.jobs.turns import PauseFunction, yield_turn
from storybook.library import Library
from storybook.limits import MAX_SCENE_CHARACTERS
from storybook.pipeline.drawing_progress import DrawingProgress
from storybook.pipeline.generation_results import apply_result
from storybook.pipeline.illustration_requests import build_illustration_request, needs_picture
from storybook.pipeline.illustration_thread import IllustrationThread
from storybook.pipeline.model_provider import ModelProvider
from storybook.writer.book_generation import (
    GenerationEvent,
    TextResult,
    generate_caption,
    needs_scene,
    prefill_book,
)


class BookTasks:
    """The model work of one user action. All that an instance saves is one undo step."""

    def __init__(self, library: Library, models: ModelProvider) -> None:
        self._library = library
        self._models = models
        self._action_id = generate_id()

    def prefetch_captions(
        self,
        photos: Sequence[Picture],
        request: Request,
        should_yield: Callable[[], bool] = lambda: False,
    ) -> None:
        """Caption `photos` and prefill the first prompt, until `should_yield` returns True.

        A step in progress is completed, since the job that is waiting usually needs its result.
        """
        engine = self._models.get_writer()
        captioned_photos = []
        for photo in map(self._add_cached_caption, photos):
            if should_yield():
                return
            if not photo.description:
                caption = generate_caption(engine, self._library.pictures.get_path(photo))
                photo = photo.but(description=caption)
                self._library.save_caption(photo.id, engine.info.caption_key, caption)
            captioned_photos.append(photo)
            emit_event(Noted(photo))
        if captioned_photos and not should_yield():
            book = edits.create_empty_book(captioned_photos, request)
            prefill_book(engine, book, self._library.pictures.get_path)

    def create_book(self, book: Book) -> Book:
        """Add `book` and finish it. Remove it if the job fails or stops before a page has text."""
        book = self._prepare_for_generation(book)
        with self._library.database.write_transaction():  # Excludes garbage collection.
            if not all(map(self._library.pictures.contains, book.iterate_pictures())):
                raise NotFoundError("A photo is no longer in the library. Add it again.")
            self._library.add(book)
        emit_event(Saved(book))
        try:
            return self.finish_book(book.id)
        except (Exception, JobCancelled):
            self._library.discard_if_unwritten(book)
            try:
                self._library.get(book.id)
            except NotFoundError:
                emit_event(Discarded())
            raise

    def import_manuscript(self, book: Book) -> Book:
        """Add `book` and finish it. It has the user's text, so it is kept even if a model fails."""
        self._library.add(book)
        emit_event(Saved(book))
        return self.finish_book(book.id)

    def regenerate_book(self, book_id: str, changes: dict[str, Any]) -> Book:
        def mark_pages(book: Book) -> Book:
            return bulk_edits.mark_for_regeneration(book, **changes)

        mark_pages(self._library.get(book_id))  # Rejects invalid changes before the writer loads.
        self._models.get_writer()
        self._save_edit(book_id, mark_pages, undoable=True)
        return self.finish_book(book_id)

    def finish_book(self, book_id: str) -> Book:
        """Generate text for blank and stale pages, and illustrations for those with no picture."""
        book = self._library.get(book_id)
        if not book.finished or any(needs_scene(book, page) for page in book.pages):
            book = self._save_edit(book_id, self._prepare_for_generation)
            events = self._models.generate_book(
                edits.clear_stale_text(book), self._library.pictures
            )
            needs_drawing = book.request.illustrate and not all(p.picture for p in book.pages)
            if needs_drawing and self._models.supports_concurrent_drawing:
                return self._generate_and_draw(book, events)
            self._save_text_results(book, events)
        return self.draw_pages(book_id) if book.request.illustrate else self._library.get(book_id)

    def rewrite_page(self, book_id: str, page_id: str, instruction: str) -> Book:
        book = self._library.get(book_id)
        events = self._models.rewrite_page(book, self._library.pictures, page_id, instruction)
        self._save_text_results(book, events, is_rewrite=True)
        return self._library.get(book_id)

    def draw_pages(
        self, book_id: str, page_ids: Sequence[str] | None = None, style: Style | None = None
    ) -> Book:
        """Illustrate `page_ids`, or every page without a picture. Errors go in `Page.problem`."""
        book = self._library.get(book_id)
        pages = list(
            filter(needs_picture, book.pages) if page_ids is None else map(book.get_page, page_ids)
        )
        if scene_ids := {p.id for p in pages if p.text and not (p.picture or p.scene)}:
            self._generate_scenes(book, scene_ids)
            book, requested_ids = self._library.get(book_id), {page.id for page in pages}
            pages = [page for page in book.pages if page.id in requested_ids]
        pending = {page.id: self._build_request(book, page, style) for page in pages}
        if pending:
            results = self._models.draw_illustrations(self._iterate_in_turns([*pending.values()]))
            with map_events(DrawingProgress(len(pending)).annotate_event):
                self._save_illustrations(book, results, pending, undoable=bool(page_ids))
        return self._library.get(book_id)

    def restyle_book(self, book_id: str, style: Style) -> Book:
        book = self._save_edit(book_id, partial(edits.set_style, style=style), undoable=True)
        return self.draw_pages(book_id, [page.id for page in book.pages])

    def _generate_scenes(self, book: Book, page_ids: set[str]) -> None:
        """Save a scene for each of `page_ids`. If the writer fails, emit a Notice instead."""
        # The writer fills whatever its input lacks, so the input lacks only these scenes.
        pages = [
            page
            if page.id in page_ids or page.description
            else page.but(scene=page.text[:MAX_SCENE_CHARACTERS], picture=None)
            for page in book.pages
            if page.text
        ]
        request = book.request.but(illustrate=True, rhyme=False)
        input_book = book.but(title=book.title or "Untitled", request=request, pages=pages)
        try:
            events = self._models.generate_book(input_book, self._library.pictures)
            self._save_text_results(input_book, events)
        except StorybookError as error:
            emit_event(Notice(f"Pages without a scene are drawn from their text. {error}"))

    def _generate_and_draw(self, book: Book, events: Iterator[GenerationEvent]) -> Book:
        """Start each page's illustration as soon as its text is saved."""
        submitted_ids: set[str] = set()
        pending: dict[str, IllustrationRequest] = {}

        def submit_pages(saved_book: Book) -> None:
            for page in saved_book.pages:
                is_ready = page.text and not needs_scene(saved_book, page)
                if is_ready and needs_picture(page) and page.id not in submitted_ids:
                    submitted_ids.add(page.id)
                    pending[page.id] = self._build_request(saved_book, page)
                    thread.submit(pending[page.id])
            # Illustrations are saved only here, because `Saved` ends a page's text stream.
            self._save_illustrations(saved_book, thread.get_completed(), pending)

        def iterate_remaining_results() -> Iterator[IllustrationResult]:
            for result in thread.wait_for_remaining():
                yield result
                if pending:
                    self._yield_turn(thread.pause)

        progress = DrawingProgress(sum(not page.picture for page in book.pages))
        with (
            map_events(progress.annotate_event),
            IllustrationThread(self._models.draw_illustrations) as thread,
        ):
            submit_pages(book)
            self._save_text_results(book, events, on_saved=submit_pages, pause=thread.pause)
            self._save_illustrations(book, iterate_remaining_results(), pending)
        return self._library.get(book.id)

    def _iterate_in_turns[Item](self, items: Sequence[Item]) -> Iterator[Item]:
        for index, item in enumerate(items):
            if index:
                self._yield_turn()
            yield item

    def _yield_turn(self, pause: PauseFunction = nullcontext) -> None:
        if self._models.is_preemptible:
            yield_turn(pause)

    def _build_request(
        self, book: Book, page: Page, style: Style | None = None
    ) -> IllustrationRequest:
        style = style or book.request.style
        return build_illustration_request(book, page, self._library.pictures, style)

    def _save_illustrations(
        self,
        book: Book,
        results: Iterator[IllustrationResult],
        pending: dict[str, IllustrationRequest],
        undoable: bool = False,
    ) -> None:
        """Save each of `results`, and remove its page from `pending`."""
        try:
            for result in results:
                page_id, message = result.request.page_id, result.error_message
                if result.image:
                    picture = self._library.pictures.add_image(result.image, "drawn")
                    picture = picture.but(description=result.request.scene)
                    edit = partial(edits.set_picture, page_id=page_id, picture=picture)
                else:
                    edit = partial(edits.set_problem, page_id=page_id, problem=message)
                    with suppress(NotFoundError):
                        emit_event(Notice(f"Page {book.get_page_index(page_id) + 1}: {message}"))
                self._save_edit(book.id, edit, undoable and bool(result.image))
                del pending[page_id]
        except Exception as error:
            message = format_error(error)
            emit_event(Notice(f"The text is saved, but pictures could not be drawn. {message}"))
            for page_id in pending:
                edit = partial(edits.set_problem, page_id=page_id, problem=message)
                self._save_edit(book.id, edit)

    def _prepare_for_generation(self, book: Book) -> Book:
        pages = tuple(
            page.but(picture=self._add_cached_caption(page.picture)) if page.picture else page
            for page in book.pages
        )
        return book.but(writer=self._models.get_writer().info.name, pages=pages)

    def _add_cached_caption(self, picture: Picture) -> Picture:
        caption_key = self._models.get_writer().info.caption_key
        caption = picture.description or self._library.get_caption(picture.id, caption_key)
        return picture.but(description=caption)

    def _save_text_results(
        self,
        book: Book,
        events: Iterator[GenerationEvent],
        *,
        is_rewrite: bool = False,
        on_saved: Callable[[Book], None] = lambda _: None,
        pause: PauseFunction = nullcontext,
    ) -> None:
        """Emit the progress in `events` and save the results. `book` is the writer's input."""
        unsaved = Words(None, "")
        has_new_result = False
        try:
            for event in events:
                # Progress after a result means that one request has ended and another follows.
                if has_new_result and isinstance(event, Progress):
                    self._yield_turn(pause)
                has_new_result = not isinstance(event, Progress | Words)
                if isinstance(event, Progress | Words):
                    unsaved = event if isinstance(event, Words) else unsaved
                    emit_event(event)
                    continue
                if isinstance(event, Noted):
                    caption_key = self._models.get_writer().info.caption_key
                    picture = event.picture
                    self._library.save_caption(picture.id, caption_key, picture.description)
                unsaved = Words(None, "")
                on_saved(self._save_edit(book.id, partial(apply_result, event, book), is_rewrite))
        except JobCancelled:
            if unsaved.settled and not is_rewrite:
                result = TextResult(unsaved.page_id, unsaved.settled)
                self._save_edit(book.id, partial(apply_result, result, book))
            raise
        except Exception:
            # The page stays unfinished, and its partial text is kept as an earlier version.
            if (page_id := unsaved.page_id) and (text := unsaved.settled):
                edit = partial(edits.add_text_version, page_id=page_id, text=text, author="model")
                self._save_edit(book.id, edit)
            raise

    def _save_edit(
        self, book_id: str, edit: Callable[[Book], Book], undoable: bool = False
    ) -> Book:
        """Apply and save `edit`, unless its page was deleted in the meantime."""

        def apply_edit(book: Book) -> Book:
            with suppress(NotFoundError):
                return edit(book)
            return book

        book = self._library.update(
            book_id, apply_edit, undoable=undoable, action_id=self._action_id
        )
        emit_event(Saved(book))
        return book
