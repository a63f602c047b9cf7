import shutil

import pytest
from playwright.sync_api import expect

from storybook import Book
from tests.browser import page_actions as actions

pytestmark = pytest.mark.browser


def test_double_click_deletes_one_book_and_bin_lists_every_book(app, open_page, library):
    books = [library.add(Book(title=f"Book {index}")) for index in range(73)]
    for book in books[3:]:
        library.delete(book.id)
    page = open_page(f"{app.url}#shelf")
    page.get_by_label("Delete Book 2").click(click_count=2, delay=150)
    expect(page.locator("#bin li")).to_have_count(71)
    page.get_by_label("Restore Book 2", exact=True).click()
    expect(page.locator(".covers li")).to_have_count(3)
    assert len(library.list_summaries()) == 3


def test_purged_book_is_restored_from_its_backup(book_page, book, tmp_path):
    page = book_page
    download = actions.download_book(page, "project")
    backup_path = tmp_path / download.suggested_filename
    download.save_as(backup_path)
    page.get_by_role("link", name="Shelf").click()
    page.get_by_label(f"Delete {book.title}").click()
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Empty the bin now").click()
    expect(page.locator("#bin")).to_have_count(0)
    page.get_by_label("Open a backup or shared copy").set_input_files(backup_path)
    page.get_by_role("link", name=book.title).click()
    expect(page.locator(".page-text")).to_have_text([stored.text for stored in book.pages])
    assert actions.count_loaded_pictures(page) == 3


def test_unreadable_book_can_be_deleted(app, open_page, library, book):
    with library.database.write_transaction() as connection:
        connection.execute("""UPDATE books SET document = '{"pages": 1}'""")
    page = open_page(f"{app.url}#book/{book.id}")
    expect(page.locator("#errors")).to_contain_text(book.id)
    page.get_by_label(f"Delete {book.title}").click()
    expect(page.locator("#bin li")).to_have_count(1)
    expect(page.locator("#errors")).to_be_empty()


def test_new_database_beside_pictures_shows_warning(start_app, open_page, library, book, tmp_path):
    shutil.copytree(library.directory / "pictures", tmp_path / "other" / "pictures")
    page = open_page(start_app(home=tmp_path / "other").url)
    expect(page.locator("#library-warning")).to_contain_text("new or empty")
