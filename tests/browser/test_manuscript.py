import io
import zipfile

import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

from storybook import Character, edits
from tests.browser import page_actions as actions

pytestmark = pytest.mark.browser

PAGES = ["Pip had a boat,\na <b>very</b> small boat.", "And then…", "He sailed it home."]
MANUSCRIPT = "\n\n".join(["# Pip’s Boat", *PAGES])


def test_pasted_manuscript_becomes_print_set_with_dedication(page):
    """Seven actions: choose, paste, write, dedicate, open Download, select and make the file."""
    page.get_by_label("From a manuscript").check()
    page.locator("#manuscript textarea").fill(MANUSCRIPT)
    expect(page.locator("#manuscript-pages li p")).to_have_text(PAGES)
    actions.click_write(page)
    expect(page.locator(".page-side > img")).to_have_count(len(PAGES))
    actions.wait_for_job_completion(page)
    assert actions.get_page_texts(page) == PAGES
    page.locator("#dedication").fill("For Ada")
    with zipfile.ZipFile(actions.download_book(page, "lulu-saddle").path()) as archive:
        files = {name.rpartition("/")[2]: archive.read(name) for name in archive.namelist()}
    interior = PdfReader(io.BytesIO(files["interior.pdf"]))
    text = " ".join(" ".join(pdf_page.extract_text() for pdf_page in interior.pages).split())
    assert "For Ada" in text
    assert all(" ".join(page_text.split()) in text for page_text in PAGES)
    assert "AI content, text: no" in files["print-settings.txt"].decode()


def test_opened_manuscript_has_editable_split_that_survives_reload(page, tmp_path):
    (tmp_path / "boat.md").write_text("# Boat\n\n*One*\n\nTwo\n\nThree")
    page.get_by_label("From a manuscript").check()
    page.set_input_files("#manuscript-file", tmp_path / "boat.md")
    previews = page.locator("#manuscript-pages li p")
    expect(previews).to_have_text(["One", "Two", "Three"])
    page.locator("#manuscript textarea").fill("One\nTwo\n\nThree")
    expect(previews).to_have_count(2)
    page.reload()
    expect(previews).to_have_text(["One Two", "Three"])


def test_idea_becomes_book_that_takes_whole_book_and_character_edits(page, studio):
    page.get_by_label("From an idea").check()
    page.get_by_label("Your idea").fill("A fox bakes")
    actions.click_write(page)
    expect(page.locator(".page-side > img")).to_have_count(6)
    actions.wait_for_job_completion(page)
    (book,) = studio.library.books()
    studio.edit(book.id, edits.set_cast, [Character(name="Tale"), Character(name="Bo")])

    def submit_form(button_name, **values):
        page.locator("#bulk-edits summary").click()
        for name, value in values.items():
            page.locator(f"#bulk-edits [name={name}]").fill(value)
        page.get_by_role("button", name=button_name).click()

    submit_form("Rename everywhere", name="Tale", new_name="Fox")
    expect(page.locator("#title")).to_contain_text("Fox")
    submit_form("Write it again", hint="A heron sails")
    expect(actions.get_page_field(page, 6)).not_to_have_text(book.pages[5].text)
    actions.wait_for_job_completion(page)
    submit_form("Replace all", find="birds", replacement="buns")
    expect(actions.get_page_field(page, 1)).to_contain_text("buns")

    studio.edit(book.id, edits.set_plan, book.pages[0].id, "A first plan")
    menu = actions.open_menu(page, "Picture of page 1")
    menu.get_by_label("Bo", exact=True).check()
    menu.get_by_role("button", name="Save who is in it").click()
    expect(page.get_by_text("Choose from the text")).to_have_count(1)
    actions.open_menu(page, "Picture of page 1").get_by_label("Approve").click()
    expect(page.locator("[name=is_approved][checked]")).to_have_count(1)
    menu = actions.open_menu(page, "Rewrite page 1")
    menu.get_by_label("Plan for page 1").fill("The oven is hot")
    page.locator("#title").click()
    expect(page.locator("[data-seen='The oven is hot']")).to_have_count(1)
    first = studio.library.get(book.id).pages[0]
    assert (first.characters, first.plan) == (("Fox", "Bo"), "The oven is hot")
    assert first.is_picture_approved


def test_download_reports_missing_upscaler(book_page, tmp_path, monkeypatch):
    monkeypatch.setenv("STORYBOOK_UPSCALER", str(tmp_path / "missing"))
    actions.select_download_format(book_page, "lulu-saddle")
    book_page.get_by_label("Sharpen small pictures").check()
    book_page.get_by_role("button", name="Make the file").click()
    expect(book_page.locator("#errors")).to_contain_text("no such directory", timeout=60_000)
