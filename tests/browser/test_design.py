"""The design controls, the preview and the reader's layouts."""

import re
import zipfile

import pytest
from playwright.sync_api import expect

from storybook import Book, Page
from storybook.export import export_book
from tests.browser import page_actions as actions
from tests.export.export_parsers import extract_pdf_text

pytestmark = pytest.mark.browser


def test_design_choices_reach_preview_and_print_set(book_page, book, library):
    page, label = book_page, book_page.locator("#preview-label")
    page.get_by_role("button", name="Preview", exact=True).click()
    expect(label).to_contain_text("Cover")
    page.locator("#design-menu summary").click()
    page.get_by_label("Print as").select_option("lulu-saddle")
    expect(label).to_contain_text("Lulu stapled")
    page.keyboard.press("Escape")

    actions.fail_requests(page, "set_matter_text")
    page.locator("#dedication").fill("For Ada")
    expect(label).to_contain_text("2–3 of 12")
    page.unroute_all()
    menu = actions.open_menu(page, "Layout of page 2")
    menu.get_by_label("This page").select_option("across")
    expect(page.locator("#preview image")).to_have_count(2)
    menu.locator(".crop-picker").click()
    expect(menu.get_by_role("button", name="Crop automatically")).to_be_visible()
    assert library.get(book.id).pages[1].design.crop.x == pytest.approx(0.5, abs=0.02)
    page.get_by_role("button", name="Next", exact=True).click()
    expect(label).to_contain_text("8–9 of 12")

    page.get_by_label("ISBN").fill("978-0-306-40615-8")
    page.keyboard.press("Tab")
    expect(page.locator(".error-banner")).to_contain_text("check digit")
    expect(page.locator("[data-unsaved]")).to_have_count(0)
    actions.select_download_format(page, "kdp")
    expect(page.locator("#early-warnings")).to_contain_text("Lulu stapled paperback")
    expect(page.locator("#downloads [name=trim]")).not_to_contain_text("7.5")
    with page.expect_download() as download:
        page.get_by_role("button", name="Make the file").click()
    assert download.value.suggested_filename.endswith("-KDP-paperback.zip")
    with zipfile.ZipFile(download.value.path()) as print_set:
        assert "For Ada" in extract_pdf_text(print_set.read("interior.pdf"))
        assert re.search(rb"AI declaration, text: yes", print_set.read("print-settings.txt"))


def test_reader_of_right_to_left_book_advances_leftward(library, open_page, tmp_path):
    book = Book(title="העז", pages=(Page(text="העז אכלה את הכובע."), Page(text="הלכנו הביתה.")))
    page = open_page(export_book(book, library.pictures, "html").save(tmp_path)[0].as_uri())
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#page-indicator")).to_have_text("1 / 2")
    page.mouse.click(400, 300)
    expect(page.locator("#page-indicator")).to_have_text("2 / 2")
