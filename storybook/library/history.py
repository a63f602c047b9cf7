"""Undo and redo. A step is one user action, and may change several books.

Each `history` row holds one book's state on the other side of a step, so undo and redo are the
same operation: swap the step's rows with the current states. A book's steps are ordered by id.
"""

import json
import logging
import sqlite3
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from storybook import edits, typed_text
from storybook.book import Book
from storybook.errors import ConflictError, StorybookError
from storybook.library import book_records
from storybook.library.book_records import UnreadableRecordError, parse_record, read_book_row
from storybook.library.database import Database

logger = logging.getLogger(__name__)

MAX_UNDO_STEPS = 100

_SELECT_ROWS = (
    "SELECT book_id, step_id, action_id, book_count, CAST(document AS BLOB) AS document,"
    " is_deleted, is_pending, CAST(photos AS BLOB) AS photos"
    " FROM history JOIN history_steps ON id = step_id"
)


@dataclass
class _BookState:
    document: bytes
    is_deleted: bool
    is_pending: bool
    photos: str | None = None
    """The book's `diary_photos` rows as JSON, or None if the action does not change them."""
    is_new: bool = False


@dataclass
class _Action:
    id: str | None
    initial_states: dict[str, _BookState] = field(default_factory=dict)


class History:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._thread_state = threading.local()

    @contextmanager
    def record_action(
        self, action_id: str | None = None, *, undoable: bool = True
    ) -> Iterator[sqlite3.Connection]:
        """Run the block as one transaction and one step. A nested call joins the outer one.

        Transactions with the same `action_id` share a step, unless another action changed their
        books in between. With `undoable=False`, only books that already have a step get one.
        """
        with self._database.write_transaction() as connection:
            if self._get_action():
                yield connection
                return
            self._thread_state.action = action = _Action(action_id)
            try:
                yield connection
            finally:
                self._thread_state.action = None
            _commit_action(connection, action, undoable)

    def get_action_id(self) -> str | None:
        return action.id if (action := self._get_action()) else None

    def track_book(self, book_id: str, *, is_new: bool = False, with_photos: bool = False) -> None:
        """Capture a book's state before the current action, if there is one, changes it."""
        if action := self._get_action():
            with self._database.write_transaction() as connection:
                state = action.initial_states.get(book_id) or _read_state(connection, book_id)
                if is_new:
                    state.is_new = state.is_deleted = True
                if with_photos and state.photos is None:
                    state.photos = _dump_photos(connection, book_id)
                action.initial_states[book_id] = state

    def has_step(self, book_id: str, *, is_redo: bool) -> bool:
        with self._database.read_transaction() as connection:
            return bool(_read_next_step(connection, book_id, is_redo))

    def apply_step(self, book_id: str, seen_revision: int | None, *, is_redo: bool) -> Book:
        """Undo or redo one step. Return its book, or the step's other book if it was removed."""
        verb = "redo" if is_redo else "undo"
        with self._database.write_transaction() as connection:
            book_row = read_book_row(connection, book_id, include_deleted=True)
            book = parse_record(Book, book_row["document"])
            if book and seen_revision not in (None, book.revision):
                raise ConflictError(f"The book was changed somewhere else. Check it, then {verb}.")
            rows = _read_next_step(connection, book_id, is_redo)
            while len(rows) == 1 and not parse_record(Book, rows[0]["document"]):
                logger.warning("Skipped an unreadable step in the history of book %s.", book_id)
                connection.execute("DELETE FROM history WHERE step_id = ?", [rows[0]["step_id"]])
                rows = _read_next_step(connection, book_id, is_redo)
            if not rows or rows[0]["is_deleted"] is None:
                read_book_row(connection, book_id)  # Raises for a book that the user deleted.
            if not rows:
                raise StorybookError(f"There is nothing to {verb}.")
            for row in rows[1:]:
                if _find_next_step_id(connection, row["book_id"], is_redo) != row["step_id"]:
                    raise ConflictError(
                        f"This step also changed {_describe_book(connection, row['book_id'])}, "
                        f"which has other changes to {verb} first."
                    )
            result_id, *_ = _swap_step(connection, rows, is_redo) or [book_id]
            return book_records.read_book(connection, result_id, include_deleted=True)

    def _get_action(self) -> _Action | None:
        return getattr(self._thread_state, "action", None)


def _commit_action(connection: sqlite3.Connection, action: _Action, undoable: bool) -> None:
    states = action.initial_states
    if all(state.is_new for state in states.values()):
        return
    _discard_undone_steps(connection, states)
    last_step_id = max(_find_next_step_id(connection, book_id, False) for book_id in states)
    # A change that is not undoable still needs a step, or the next undo would revert two changes.
    if not (undoable or last_step_id):
        return
    step_id = connection.execute(
        "SELECT min(id) FROM history_steps WHERE action_id = ? AND id >= ? AND NOT is_undone",
        [action.id, last_step_id],
    ).fetchone()[0]
    step_id = (
        step_id
        or connection.execute(
            "INSERT INTO history_steps (action_id, book_count) VALUES (?, 0)", [action.id]
        ).lastrowid
    )
    for book_id, state in states.items():
        row = read_book_row(connection, book_id, include_deleted=True)
        is_deleted = None if row["is_deleted"] == state.is_deleted else state.is_deleted
        connection.execute(
            "UPDATE history_steps SET book_count = book_count + 1 WHERE id = :step AND NOT EXISTS"
            " (SELECT 1 FROM history WHERE book_id = :book AND step_id = :step)",
            {"book": book_id, "step": step_id},
        )
        connection.execute(
            "INSERT INTO history VALUES (?, ?, CAST(? AS TEXT), ?, ?, ?)"
            " ON CONFLICT (book_id, step_id) DO UPDATE SET"
            " is_deleted = ifnull(is_deleted, excluded.is_deleted),"
            " photos = ifnull(photos, excluded.photos)",
            [book_id, step_id, state.document, is_deleted, state.is_pending, state.photos],
        )
        connection.execute(
            "DELETE FROM history WHERE book_id = :book AND step_id <= (SELECT step_id FROM history"
            " WHERE book_id = :book ORDER BY step_id DESC LIMIT 1 OFFSET :limit)",
            {"book": book_id, "limit": MAX_UNDO_STEPS},
        )


def _discard_undone_steps(connection: sqlite3.Connection, states: dict[str, _BookState]) -> None:
    """Clear the redo stacks of the changed books, and of all books that share those steps."""
    book_ids, undone_rows = list(states), []
    for book_id in book_ids:  # Grows during the loop.
        for row in _read_undone_rows(connection, book_id):
            undone_rows.append(row)
            other_ids = (other["book_id"] for other in _read_step(connection, row["step_id"]))
            book_ids += [other_id for other_id in other_ids if other_id not in book_ids]
    if undone_rows:
        # Text that the action itself replaced stays reachable through undo.
        initial_books = [b for s in states.values() if (b := parse_record(Book, s.document))]
        _save_typed_text(connection, _parse_undone_books(undone_rows), book_ids, initial_books)
        step_ids = [(row["step_id"],) for row in undone_rows]
        connection.executemany("DELETE FROM history WHERE step_id = ?", step_ids)


def _parse_undone_books(rows: list[sqlite3.Row]) -> list[Book]:
    """Return the books in `rows`, with a title only where a direct edit may have typed it."""
    return [
        book.but(title="") if row["action_id"] else book
        for row in rows
        if (book := parse_record(Book, row["document"]))
    ]


def _save_typed_text(
    connection: sqlite3.Connection,
    sources: list[Book],
    book_ids: list[str],
    retained_books: Collection[Book] = (),
) -> None:
    """Copy typed text that only `sources` have into the undeleted books among `book_ids`."""
    states = (_read_state(connection, book_id) for book_id in book_ids)
    books = [b for s in states if not s.is_deleted and (b := parse_record(Book, s.document))]
    updated_books = books
    for source in sources:
        source = source.but(title="") if source.title == edits.UNDATED_TITLE else source
        updated_books = typed_text.copy_missing_text(source, updated_books, retained_books)
    for book, updated_book in zip(books, updated_books, strict=True):
        if updated_book != book:
            book_records.write_book(connection, updated_book.but(revision=book.revision + 1))


def _swap_step(connection: sqlite3.Connection, rows: list[sqlite3.Row], is_redo: bool) -> list[str]:
    """Swap `rows` with the books' states, and return the ids of the books that are not deleted."""
    book_ids = [row["book_id"] for row in rows]
    previous_page_ids, previous_fingerprints = _read_diary_contents(connection, book_ids)
    for row in rows:
        _swap_row(connection, row)
    connection.execute(
        "UPDATE history_steps SET is_undone = ? WHERE id = ?", [not is_redo, rows[0]["step_id"]]
    )
    page_ids, fingerprints = _read_diary_contents(connection, book_ids)
    page_ids, fingerprints = page_ids - previous_page_ids, fingerprints - previous_fingerprints
    if page_ids or fingerprints:
        for other_id in book_records.find_diary_books(connection, page_ids, fingerprints):
            if other_id not in book_ids:
                raise ConflictError(
                    f"A photo of this step is now in {_describe_book(connection, other_id)}. "
                    "Move it from there instead."
                )
    # The bin is purged, so no typed text may remain only in a book that this step puts there.
    for book_id in (row["book_id"] for row in rows if row["is_deleted"]):
        sources = [book_records.read_book(connection, book_id, include_deleted=True)]
        sources += _parse_undone_books(_read_undone_rows(connection, book_id))
        _save_typed_text(connection, sources, book_ids)
    return [id_ for id_ in book_ids if not _read_state(connection, id_).is_deleted]


def _swap_row(connection: sqlite3.Connection, row: sqlite3.Row) -> None:
    book_id = row["book_id"]
    state = _read_state(connection, book_id)
    message = f"The history of {_describe_book(connection, book_id)} cannot be read."
    if not (book := parse_record(Book, row["document"])):
        raise UnreadableRecordError(message)
    revision = (parse_record(Book, state.document) or book).revision + 1
    book_records.write_book(connection, book.but(revision=revision))
    if row["photos"] is not None:
        state.photos = _dump_photos(connection, book_id)
        try:
            _load_photos(connection, book_id, row["photos"])
        except (ValueError, TypeError):
            raise UnreadableRecordError(message) from None
    if row["is_deleted"] is not None:
        book_records.set_deleted(connection, book_id, row["is_deleted"])
    if row["is_pending"] is not None:
        connection.execute("DELETE FROM diary_unwritten WHERE book_id = ?", [book_id])
    if row["is_pending"]:
        connection.execute("INSERT INTO diary_unwritten VALUES (?, ?)", [book_id, row["action_id"]])
    connection.execute(
        "UPDATE history SET document = CAST(? AS TEXT), is_deleted = NOT is_deleted,"
        " is_pending = ?, photos = ? WHERE book_id = ? AND step_id = ?",
        [state.document, state.is_pending, state.photos, book_id, row["step_id"]],
    )


def _find_next_step_id(connection: sqlite3.Connection, book_id: str, is_redo: bool) -> int:
    """Return the id of the step that undo or redo would apply to a book, or 0."""
    step_id = connection.execute(
        f"SELECT {'min' if is_redo else 'max'}(step_id) FROM history"
        " JOIN history_steps ON id = step_id WHERE book_id = ? AND is_undone = ?",
        [book_id, is_redo],
    ).fetchone()[0]
    return step_id or 0


def _read_next_step(
    connection: sqlite3.Connection, book_id: str, is_redo: bool
) -> list[sqlite3.Row]:
    """Return the next step's rows, `book_id`'s first, or [] if any was purged or trimmed."""
    rows = _read_step(connection, _find_next_step_id(connection, book_id, is_redo))
    rows.sort(key=lambda row: row["book_id"] != book_id)
    return rows if rows and len(rows) == rows[0]["book_count"] else []


def _read_step(connection: sqlite3.Connection, step_id: int) -> list[sqlite3.Row]:
    return connection.execute(f"{_SELECT_ROWS} WHERE step_id = ?", [step_id]).fetchall()


def _read_undone_rows(connection: sqlite3.Connection, book_id: str) -> list[sqlite3.Row]:
    query = f"{_SELECT_ROWS} WHERE book_id = ? AND is_undone ORDER BY step_id"
    return connection.execute(query, [book_id]).fetchall()


def _read_state(connection: sqlite3.Connection, book_id: str) -> _BookState:
    row = read_book_row(connection, book_id, include_deleted=True)
    query = "SELECT 1 FROM diary_unwritten WHERE book_id = ?"
    is_pending = connection.execute(query, [book_id]).fetchone() is not None
    return _BookState(row["document"], bool(row["is_deleted"]), is_pending)


def _read_diary_contents(
    connection: sqlite3.Connection, book_ids: list[str]
) -> tuple[set[str], set[str]]:
    """Return the page ids and photo fingerprints of the undeleted diary books in `book_ids`."""
    page_ids: set[str] = set()
    fingerprints: set[str] = set()
    for book_id in book_ids:
        state = _read_state(connection, book_id)
        book = parse_record(Book, state.document)
        if book and book.request.kind == "diary" and not state.is_deleted:
            query = "SELECT fingerprint FROM diary_photos WHERE book_id = ?"
            rows = connection.execute(query, [book_id]).fetchall()
            fingerprints.update(row["fingerprint"] for row in rows)
            page_ids.update(page.id for page in book.pages if book.date or rows)
    return page_ids, fingerprints


def _dump_photos(connection: sqlite3.Connection, book_id: str) -> str:
    rows = connection.execute(
        "SELECT fingerprint, name, date_source, sharpness, hex(picture), hex(colours)"
        " FROM diary_photos WHERE book_id = ? ORDER BY rowid",
        [book_id],
    )
    return json.dumps([tuple(row) for row in rows])


def _load_photos(connection: sqlite3.Connection, book_id: str, photos_json: bytes) -> None:
    connection.execute("DELETE FROM diary_photos WHERE book_id = ?", [book_id])
    connection.executemany(
        "INSERT INTO diary_photos (book_id, fingerprint, name, date_source, sharpness, picture,"
        " colours) VALUES (?, ?, ?, ?, ?, CAST(? AS TEXT), ?)",
        [
            (book_id, *columns, bytes.fromhex(picture), bytes.fromhex(colors))
            for *columns, picture, colors in json.loads(photos_json)
        ],
    )


def _describe_book(connection: sqlite3.Connection, book_id: str) -> str:
    row = read_book_row(connection, book_id, include_deleted=True)
    label = f"the entry of {row['date']}" if row["date"] else f"“{row['title']}”"
    return f"{label} ({book_id}{', in the bin' if row['is_deleted'] else ''})"
