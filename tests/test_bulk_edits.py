import pytest
from hypothesis import given
from hypothesis import strategies as st

from storybook import Book, Character, Page, Request, StorybookError, bulk_edits, design, edits

BOOK = design.set_book_design(
    Book(
        title="Rose’s Day",
        byline="Rose Smith",
        request=Request(
            hint="Rose swims", cast=[Character(name="Rose"), Character(name="Big Rose")]
        ),
        pages=[
            Page(text="ROSE! Rose picked a rose\nfor Rosemary.", scene="Rose waves", plan="Rose"),
            Page(text="Big Rose met Rose.", author="user", characters=["Rose", "Big Rose"]),
        ],
    ),
    blurb="Meet Rose.",
)


def test_rename_character_changes_only_that_name():
    book = bulk_edits.rename_character(BOOK, "Rose", "Ivy")
    first, second = book.pages
    assert (book.title, book.byline, book.design.blurb) == ("Ivy’s Day", "Rose Smith", "Meet Ivy.")
    assert (book.request.hint, book.request.cast[0].name) == ("Ivy swims", "Ivy")
    assert (first.text, first.author) == ("IVY! Ivy picked a rose\nfor Rosemary.", "model")
    assert (first.scene, first.plan) == ("Ivy waves", "Ivy")
    assert (second.text, second.characters) == ("Big Rose met Ivy.", ("Ivy", "Big Rose"))


def test_rename_character_matches_in_script_without_spaces():
    book = bulk_edits.rename_character(Book(pages=[Page(text="我和小明去玩")]), "小明", "小红")
    assert book.pages[0].text == "我和小红去玩"


@pytest.mark.parametrize(
    ("name", "new_name", "message"),
    [("Rose", "Big Rose", "already has"), ("Bo", "Al", "not in this book"), ("Rose", " ", "both")],
)
def test_rename_character_rejects_invalid_names(name, new_name, message):
    with pytest.raises(StorybookError, match=message):
        bulk_edits.rename_character(BOOK, name, new_name)


def test_replace_text_keeps_capitals_and_marks_generated_page_as_edited():
    first, second = bulk_edits.replace_text(BOOK, "rose", "lily").pages
    assert (first.text, first.author) == ("LILY! Lily picked a lily\nfor Rosemary.", "edited")
    assert second.author == "user"


@given(st.text("a.\\1*(", min_size=1, max_size=3), st.text("b\\1$g<>", max_size=4))
def test_replace_text_treats_arguments_as_literals(find, replacement):
    text = f"x{find}a.a{find}x"
    book = Book(pages=[Page(text=text)])
    if find != replacement:
        book = bulk_edits.replace_text(book, find, replacement, match_case=True, whole_words=False)
    assert book.pages[0].text == text.replace(find, replacement)


def test_regenerate_keeps_edited_pages_and_is_one_undo_step(studio, engine):
    book = studio.tell([], Request(hint="A fox bakes", pages=3)).result()
    book = studio.edit(book.id, edits.set_text, book.pages[1].id, "Mine.")
    engine.requests.clear()
    result = studio.regenerate(book.id, hint="A heron sails", tone="funny").result()
    assert "heron" in str(engine.requests)
    assert result.finished
    assert (result.pages[1].text, result.pages[1].picture) == ("Mine.", book.pages[1].picture)
    for index in (0, 2):
        old, new = book.pages[index], result.pages[index]
        assert [version.text for version in new.earlier_texts] == [old.text] != [new.text]
        assert new.earlier_pictures == (old.picture,) != (new.picture,)
    assert studio.library.undo(book.id).but(revision=0) == book.but(revision=0)


def test_regenerate_rejects_book_without_generated_pages():
    with pytest.raises(StorybookError, match="every page"):
        bulk_edits.mark_for_regeneration(Book(pages=[Page(text="Mine.", author="user")]))
