"""Reads and writes rows of the `books` table, inside the caller's transaction."""

import json
import logging
import sqlite3
import time
from collections.abc import Iterable

from pydantic import ValidationError

from storybook.book import Book, FrozenModel
from storybook.errors import NotFoundError, StorybookError

logger = logging.getLogger(__name__)


class UnreadableRecordError(StorybookError):
    """A stored record is not valid. The rest of the library is unaffected."""


def parse_record[Model: FrozenModel](model: type[Model], document: bytes) -> Model | None:
    """Return `document` as a `model`, or None if it is invalid.

    Select it with `CAST(document AS BLOB)`: sqlite3 fails a whole query on invalid UTF-8 text.
    """
    try:
        return model.model_validate_json(document)
    except ValidationError:
        return None


def format_unreadable_book(book_id: str, title: str, date: object) -> str:
    label = ", ".join(map(str, filter(None, [title and f"“{title}”", date]))) or "untitled"
    return (
        f"The record of book {book_id} ({label}) cannot be read. Restore a backup, "
        f"or remove it with `storybook delete {book_id}`."
    )


def read_book_row(
    connection: sqlite3.Connection, book_id: str, *, include_deleted: bool = False
) -> sqlite3.Row:
    row: sqlite3.Row | None = connection.execute(
        "SELECT CAST(document AS BLOB) AS document, title, date,"
        " deleted_at IS NOT NULL AS is_deleted FROM books WHERE id = ?",
        [book_id],
    ).fetchone()
    if row is None or (row["is_deleted"] and not include_deleted):
        raise NotFoundError(f"There is no book {book_id!r} in the library.")
    return row


def read_book(
    connection: sqlite3.Connection, book_id: str, *, include_deleted: bool = False
) -> Book:
    row = read_book_row(connection, book_id, include_deleted=include_deleted)
    if book := parse_record(Book, row["document"]):
        return book
    raise UnreadableRecordError(format_unreadable_book(book_id, row["title"], row["date"]))


def read_intact_books(
    connection: sqlite3.Connection, book_ids: Iterable[str], warnings: list[str] | None = None
) -> list[Book]:
    """Return the readable books among `book_ids`. Name the others in `warnings`, or log them."""
    books = []
    for book_id in book_ids:
        try:
            books.append(read_book(connection, book_id))
        except UnreadableRecordError as error:
            (logger.warning if warnings is None else warnings.append)(str(error))
    return books


def write_book(connection: sqlite3.Connection, book: Book) -> Book:
    connection.execute(
        """
        INSERT INTO books VALUES (:id, :document, :title, :kind, :date, :pages, :cover, :now, NULL)
        ON CONFLICT (id) DO UPDATE SET document = :document, title = :title, kind = :kind,
            date = :date, page_count = :pages, cover = :cover, updated_at = :now
        """,
        {
            "id": book.id,
            "document": book.model_dump_json(),
            "title": book.title,
            "kind": book.request.kind,
            "date": book.date and book.date.isoformat(),
            "pages": len(book.pages),
            "cover": book.cover and book.cover.id,
            "now": time.time(),
        },
    )
    reference_pictures(connection, book.id, (picture.id for picture in book.iterate_pictures()))
    return book


def reference_pictures(
    connection: sqlite3.Connection, book_id: str, picture_ids: Iterable[str]
) -> None:
    """Exclude `picture_ids` from garbage collection until the book is purged."""
    connection.executemany(
        "INSERT OR IGNORE INTO book_pictures VALUES (?, ?)",
        [(book_id, picture_id) for picture_id in picture_ids],
    )


def set_deleted(connection: sqlite3.Connection, book_id: str, is_deleted: bool) -> None:
    deleted_at = time.time() if is_deleted else None
    connection.execute("UPDATE books SET deleted_at = ? WHERE id = ?", [deleted_at, book_id])


def find_diary_books(
    connection: sqlite3.Connection, page_ids: Iterable[str], fingerprints: Iterable[str]
) -> list[str]:
    """Return the ids of undeleted diary books that have any of `page_ids` or `fingerprints`."""
    rows = connection.execute(
        """
        SELECT id FROM books WHERE kind = 'diary' AND deleted_at IS NULL AND (
            id IN (
                SELECT book_id FROM diary_photos
                WHERE fingerprint IN (SELECT value FROM json_each(:fingerprints))
            )
            OR (date IS NOT NULL OR id IN (SELECT book_id FROM diary_photos)) AND EXISTS (
                SELECT 1 FROM json_each(:page_ids) WHERE instr(document, '"id":"' || value || '"')
            )
        ) ORDER BY rowid
        """,
        {"page_ids": json.dumps([*page_ids]), "fingerprints": json.dumps([*fingerprints])},
    )
    return [row["id"] for row in rows]
