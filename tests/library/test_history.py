import sqlite3
from contextlib import closing

import pytest

from storybook import Book, Page, StorybookError, edits
from storybook.errors import ConflictError, NotFoundError
from storybook.library import history
from storybook.library.book_records import write_book
from storybook.library.database import MIGRATIONS_DIRECTORY


@pytest.fixture
def book(library):
    return library.add(Book(title="Initial", pages=(Page(text="One."), Page(text="Two."))))


def set_title(library, book, title, **options):
    return library.update(book.id, lambda book: edits.set_title(book, title), **options)


def test_undo_and_redo_traverse_steps_in_order(library, book):
    for title in ("A", "B"):
        set_title(library, book, title)
    assert [library.undo(book.id).title for _ in range(2)] == ["A", "Initial"]
    assert (library.can_undo(book.id), library.can_redo(book.id)) == (False, True)
    assert [library.redo(book.id).title for _ in range(2)] == ["A", "B"]
    assert (library.can_undo(book.id), library.can_redo(book.id)) == (True, False)


@pytest.mark.parametrize("verb", ["undo", "redo"])
def test_undo_and_redo_reject_empty_stack(library, book, verb):
    with pytest.raises(StorybookError, match=f"nothing to {verb}"):
        getattr(library, verb)(book.id)


@pytest.mark.parametrize("verb", ["undo", "redo"])
def test_undo_and_redo_reject_outdated_revision(library, book, verb):
    for title in ("A", "B"):
        set_title(library, book, title)
    revision = library.undo(book.id).revision
    with pytest.raises(ConflictError):
        getattr(library, verb)(book.id, revision - 1)


def test_undo_rejects_deleted_book(library, book):
    set_title(library, book, "A")
    library.delete(book.id)
    with pytest.raises(NotFoundError):
        library.undo(book.id)


def test_edit_after_undo_keeps_undone_typed_text_as_earlier_version(studio, book):
    page_id = book.pages[1].id
    studio.edit(book.id, edits.set_text, page_id, "Typed text.")
    studio.edit(book.id, edits.set_title, "Typed title")
    studio.edit(book.id, edits.add_page, None, Page(text="Typed page.", author="user"))
    for _ in range(3):
        studio.library.undo(book.id)
    edited = studio.edit(book.id, edits.set_byline, "Nia")
    earlier_texts = [[version.text for version in page.earlier_texts] for page in edited.pages]
    assert earlier_texts == [["Typed title", "Typed page."], ["Typed text."]]
    assert not studio.library.can_redo(book.id)


def test_update_splits_action_around_another_edit(library, book):
    for title, action_id in (("A", "job"), ("B", "job"), ("Typed", None), ("C", "job")):
        set_title(library, book, title, action_id=action_id)
    assert [library.undo(book.id).title for _ in range(3)] == ["Typed", "B", "Initial"]


def test_restyle_is_one_undo_step(studio, make_photos):
    book = studio.tell(make_photos(10)).result()
    restyled = studio.restyle(book.id, "crayon").result()
    assert {page.picture.source for page in restyled.pages} == {"drawn"}
    assert studio.library.undo(book.id).but(revision=0) == book.but(revision=0)
    assert not studio.library.can_undo(book.id)
    assert studio.library.redo(book.id).pages == restyled.pages


def test_history_keeps_latest_steps(library, book, monkeypatch):
    monkeypatch.setattr(history, "MAX_UNDO_STEPS", 2)
    for title in "ABCD":
        set_title(library, book, title)
    assert [library.undo(book.id).title for _ in range(2)] == ["C", "B"]
    assert not library.can_undo(book.id)


def test_undo_skips_unreadable_step(library, book, caplog):
    for title in ("A", "B"):
        set_title(library, book, title)
    with library.database.write_transaction() as connection:
        connection.execute("UPDATE history SET document = '{' WHERE step_id = 2")
    assert library.undo(book.id).title == "Initial" and book.id in caplog.text


def test_undo_recovers_unreadable_book(library, book):
    set_title(library, book, "A")
    with library.database.write_transaction() as connection:
        connection.execute("UPDATE books SET document = '{'")
    assert library.undo(book.id).pages == book.pages


def test_migration_keeps_schema_2_history(library):
    books = [Book(title="Latest", revision=3) for _ in range(2)]
    library.directory.mkdir()
    with closing(sqlite3.connect(library.database.path)) as connection, connection:
        for script in sorted(MIGRATIONS_DIRECTORY.glob("*.sql"))[:2]:
            connection.executescript(script.read_text(encoding="utf-8"))
        connection.execute("PRAGMA user_version = 2")
        for revision in (1, 0, 2):
            for book in books:
                write_book(connection, book)
                document = book.but(title=str(revision), revision=revision).model_dump_json()
                values = [book.id, revision, document]
                connection.execute("INSERT INTO history VALUES (?, ?, ?)", values)
    for book in books:
        assert [library.undo(book.id).title for _ in range(3)] == ["2", "1", "0"]
        assert [library.redo(book.id).title for _ in range(3)] == ["1", "2", "Latest"]
