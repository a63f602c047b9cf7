import pytest
from playwright.sync_api import expect

from storybook import Character, limits

pytestmark = pytest.mark.browser

PIM = Character(name="Pim", who="our dog", look="a red scarf")


def open_cast(page):
    page.locator("summary", has_text="Cast").click()
    return page.locator("#book-cast")


def test_saving_existing_character_keeps_description_and_can_be_undone(
    book_page, studio, book, album
):
    studio.library.save_character(PIM)
    panel = open_cast(book_page)
    panel.get_by_label("Name").fill("Pim")
    panel.locator("#book-cast-form [type=file]").set_input_files(album[0])
    panel.get_by_role("button", name="Save character").click()
    expect(panel.locator("li img")).to_be_visible()
    expect(panel.get_by_label("Name")).to_have_value("")
    (character,) = studio.library.characters()
    assert character.picture and character.but(picture=None) == PIM

    book_page.get_by_role("button", name="Undo").click()
    expect(book_page.get_by_role("button", name="Redo")).to_be_enabled()
    expect(book_page.locator("#errors")).to_be_empty()
    assert studio.library.get(book.id).request.cast == ()


def test_remove_affects_only_book_and_delete_affects_only_library(book_page, studio, book):
    studio.library.save_character(PIM)
    panel = open_cast(book_page)
    panel.get_by_role("checkbox", name="Pim").check()
    panel.get_by_label("Remove Pim from this book").click()
    expect(panel.get_by_role("checkbox", name="Pim")).not_to_be_checked()
    assert (studio.library.characters(), studio.library.get(book.id).request.cast) == ([PIM], ())

    panel.get_by_role("checkbox", name="Pim").check()
    panel.get_by_label("Edit Pim").click()
    book_page.on("dialog", lambda dialog: dialog.accept())
    delete_button = panel.get_by_role("button", name="Delete from my saved characters")
    delete_button.click()
    expect(delete_button).to_have_count(0)
    assert (studio.library.characters(), studio.library.get(book.id).request.cast) == ([], (PIM,))


def test_selecting_too_many_characters_names_limit(book_page, studio):
    for index in range(limits.MAX_CAST + 1):
        studio.library.save_character(Character(name=f"Goat {index}"))
    panel = open_cast(book_page)
    for index in range(limits.MAX_CAST + 1):
        panel.get_by_role("checkbox", name=f"Goat {index}").click()
    expect(book_page.locator("#errors")).to_contain_text("A cast has at most 8 characters")
    expect(panel.get_by_role("checkbox", checked=True)).to_have_count(limits.MAX_CAST)
