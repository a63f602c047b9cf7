"""The download menu and the reader dialog."""

import threading

import pytest
from playwright.sync_api import expect

from storybook import export
from tests.browser import page_actions as actions

pytestmark = pytest.mark.browser


def test_double_click_exports_once_and_shows_progress(book_page, monkeypatch):
    is_released, formats, export_book = threading.Event(), [], export.export_book

    def export_when_released(book, pictures, format_name, options):
        formats.append(format_name)
        is_released.wait(20)
        return export_book(book, pictures, format_name, options)

    monkeypatch.setattr(export, "export_book", export_when_released)
    actions.select_download_format(book_page, "Copy for sharing, only what readers see")
    book_page.get_by_role("button", name="Make the file").dblclick()
    expect(book_page.locator(".progress-toast")).to_contain_text("Making the file")
    with book_page.expect_download() as download:
        is_released.set()
    actions.wait_for_job_completion(book_page)
    assert download.value.suggested_filename.endswith(".shared.storybook.zip")
    assert formats == ["share"]


def test_reader_goes_full_screen_and_closes_on_back_and_escape(book_page, book):
    page, book_url = book_page, book_page.url
    reader = page.frame_locator("#reader iframe")
    page.get_by_role("button", name="Read", exact=True).press("Enter")
    expect(reader.get_by_text(book.title).first).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.locator("#reader")).to_be_hidden()
    page.wait_for_function("history.state === null")

    page.get_by_role("button", name="Read", exact=True).click()
    reader.get_by_role("button", name="Full screen").click()
    page.wait_for_function("document.fullscreenElement !== null")
    page.go_back()
    expect(page.locator("#reader")).to_be_hidden()
    assert page.url == book_url


@pytest.mark.model
def test_read_aloud_starts_playback(book_page):
    book_page.get_by_role("button", name="Read aloud").click()
    reader = book_page.frame_locator("#reader iframe")
    expect(reader.locator(".speaking").first).to_be_attached(timeout=90_000)
