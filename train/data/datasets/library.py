"""The user's library: the current revision of every finished book."""

from collections.abc import Iterator

from storybook.book import Book, Page
from storybook.errors import StorybookError
from storybook.library import Library
from storybook.writer.prompts import get_time_of_day

from ..records import Record, RecordPage
from ..results import RecordResult, SkippedRecord
from .dataset_source import DatasetSource


def load_records(source: DatasetSource) -> Iterator[RecordResult]:
    library = Library(source.path)
    if not library.database.path.is_file():
        raise StorybookError(f"{source.path} contains no library.")
    for summary in library.list_summaries():
        yield _convert_book(library.get(summary.id), library)


def _convert_book(book: Book, library: Library) -> RecordResult:
    record_id, request = f"library-{book.id}", book.request
    if not (book.pages and book.finished):
        return SkippedRecord(record_id, "unfinished", book.title)
    if request.language.casefold() != "english":
        return SkippedRecord(record_id, "not in English", book.title)
    return Record(
        id=record_id,
        group=f"library-{book.cover.id[:12]}" if book.cover else record_id,
        kind=request.kind,
        ages=request.ages if request.kind == "picture-book" else None,
        hint=request.hint,
        cast=tuple(character.but(picture=None) for character in request.cast),
        title=book.title,
        pages=tuple(_convert_page(page, library) for page in book.pages),
        written_by="person" if all(page.author == "user" for page in book.pages) else "model",
        credit=book.byline,
    )


def _convert_page(page: Page, library: Library) -> RecordPage:
    picture = page.picture
    return RecordPage.model_validate(
        {
            "image": picture and str(library.pictures.get_path(picture)),
            "note": page.description,
            "text": page.text,
            "when": picture and picture.taken_at and get_time_of_day(picture.taken_at),
        }
    )
