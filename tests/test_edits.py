import pytest
from hypothesis import given
from hypothesis import strategies as st

from storybook import Book, Page, Picture, Request, StorybookError, edits
from storybook.errors import ConflictError

PHOTO = Picture(id="a" * 64, width=4, height=3)
texts = st.text(min_size=1, max_size=30).filter(str.strip)
books = st.lists(texts, min_size=2, max_size=8).map(
    lambda pages: Book(title="T", pages=tuple(Page(text=text) for text in pages))
)


@given(books, st.data(), texts)
def test_set_text_changes_one_page_and_round_trips_json(book, data, text):
    page = data.draw(st.sampled_from(book.pages))
    changed = edits.set_text(book, page.id, text)
    assert changed.get_page(page.id).text.split() == text.split()
    assert [p for p in changed.pages if p.id != page.id] == [p for p in book.pages if p != page]
    assert Book.model_validate_json(changed.model_dump_json()) == changed


@given(books, st.data())
def test_move_page_is_reversible(book, data):
    page = data.draw(st.sampled_from(book.pages))
    number = data.draw(st.integers(1, len(book.pages)))
    moved = edits.move_page(book, page.id, number)
    assert moved.get_page_by_number(number) == page
    assert edits.move_page(moved, page.id, book.get_page_index(page.id) + 1) == book


@given(books, st.data())
def test_delete_page_reverts_add_page(book, data):
    after = data.draw(st.sampled_from(book.pages))
    extended_book = edits.add_page(book, after.id)
    assert (
        edits.delete_page(extended_book, extended_book.pages[book.get_page_index(after.id) + 1].id)
        == book
    )


@given(books, st.lists(texts, min_size=1, max_size=5))
def test_add_generated_text_keeps_every_version(book, generated_texts):
    first = book.pages[0]
    for text in generated_texts:
        book = edits.add_generated_text(book, first.id, text, seen=book.pages[0].text)
    for expected in {first.text, *generated_texts} - {book.pages[0].text}:
        assert edits.restore_text(book, first.id, expected).pages[0].text == expected


def test_edit_rejects_outdated_seen_value():
    book = Book(title="New", pages=(Page(text="Theirs."),))
    with pytest.raises(ConflictError):
        edits.set_text(book, book.pages[0].id, "Mine.", seen="Old.")
    with pytest.raises(ConflictError):
        edits.set_title(book, "Mine", seen="Old")


def test_add_generated_text_keeps_concurrently_typed_text():
    book = Book(pages=(Page(text="Mine.", author="user"),))
    page = edits.add_generated_text(book, book.pages[0].id, "The model's.", seen="").pages[0]
    assert (page.text, page.earlier_texts[0].text) == ("Mine.", "The model's.")


def test_set_text_sets_author_from_page_history():
    book = Book(pages=(Page(text="By a model."), Page()))
    for page in book.pages:
        book = edits.set_text(edits.set_text(book, page.id, "One."), page.id, "Two.")
    assert [page.author for page in book.pages] == ["edited", "user"]


@pytest.mark.parametrize(
    ("photo_count", "options", "message"),
    [
        (0, {}, "at least one photo"),
        (3, {"pages": 5}, "one page per photo"),
        (3, {"mode": "predict", "pages": 3}, "more pages than photos"),
        (3, {"mode": "predict", "kind": "diary"}, "no predicted pages"),
        (1, {"mode": "predict", "pages": 101}, "pages is 101, and the maximum is 100"),
    ],
)
def test_create_empty_book_rejects_invalid_request(photo_count, options, message):
    with pytest.raises(StorybookError, match=message):
        edits.create_empty_book([PHOTO] * photo_count, Request.from_input(**options))
