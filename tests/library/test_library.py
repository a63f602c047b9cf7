from concurrent.futures import ThreadPoolExecutor

import pytest

from storybook import Book, Character, Page, edits
from storybook.library import Library


@pytest.fixture
def book(library, make_photos):
    pictures = map(library.pictures.add_photo, make_photos(2))
    pages = tuple(Page(text="Hello.", picture=picture) for picture in pictures)
    return library.add(Book(title="'); DROP TABLE books; --", pages=pages))


def test_get_returns_book_after_reopening(library, book):
    reopened = Library(library.directory)
    assert reopened.get(book.id) == book
    assert [(s.title, s.page_count) for s in reopened.list_summaries()] == [(book.title, 2)]


def test_update_keeps_all_concurrent_edits(library, book):
    def add_page(_):
        Library(library.directory).update(book.id, edits.add_page)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add_page, range(24)))
    assert len(library.get(book.id).pages) == 26


def test_list_summaries_returns_whole_bin_by_deletion_time(library):
    with library.database.write_transaction():
        book_ids = [library.add(Book()).id for _ in range(70)]
        for book_id in reversed(book_ids):
            library.delete(book_id)
    assert [summary.id for summary in library.list_summaries(deleted=True)] == book_ids


def test_list_summaries_tolerates_invalid_date(library, book):
    with library.database.write_transaction() as connection:
        connection.execute("UPDATE books SET date = 'unknown'")
    assert [summary.date for summary in library.list_summaries()] == [None]


def test_save_character_keeps_stored_values_for_blank_fields(library, book):
    library.save_character(Character(name="Pim", who="a fox", look="red"))
    library.save_character(Character(name="Pim", picture=book.cover))
    library.save_character(Character(name="Pim", look="grey"))
    expected = Character(name="Pim", who="a fox", look="grey", picture=book.cover)
    assert library.characters() == [expected]


def test_save_character_with_replace_clears_fields(library, book):
    library.save_character(Character(name="Pim", who="a fox", picture=book.cover))
    library.save_character(Character(name="Pim"), replace=True)
    assert library.characters() == [Character(name="Pim")]


def test_characters_skips_and_names_unreadable_record(library, caplog):
    for name in ("Nia", "Pim"):
        library.save_character(Character(name=name))
    with library.database.write_transaction() as connection:
        connection.execute("UPDATE characters SET document = '{' WHERE name = 'Pim'")
    assert library.characters() == [Character(name="Nia")] and "Pim" in caplog.text
    assert library.save_character(Character(name="Pim")) in library.characters()
