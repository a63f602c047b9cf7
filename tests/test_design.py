import pytest
from hypothesis import given
from hypothesis import strategies as st

from storybook import Book, Page, Picture, StorybookError, design, edits
from storybook.design_values import normalize_isbn
from storybook.errors import ConflictError

PHOTO = Picture(id="a" * 64, width=400, height=300)
BOOK = Book(title="Pip", pages=(Page(text="One.", picture=PHOTO), Page(text="Two.")))
PAGE_ID = BOOK.pages[0].id


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("ISBN: 978-0-306-40615-7", "978-0-306-40615-7"),
        ("978 0 306 40615 7", "978-0-306-40615-7"),
        ("0-306-40615-2", "9780306406157"),
        ("080442957x", "9780804429573"),
        ("  ", ""),
    ],
)
def test_normalize_isbn_returns_isbn_13(text, expected):
    assert normalize_isbn(text) == expected


@given(st.integers(0, 12), st.integers(1, 9))
def test_set_book_design_rejects_isbn_with_one_wrong_digit(index, offset):
    digits = list("9780306406157")
    digits[index] = str((int(digits[index]) + offset) % 10)
    with pytest.raises(StorybookError, match="isbn"):
        design.set_book_design(BOOK, isbn="".join(digits))


def test_default_design_is_not_stored():
    assert "design" not in BOOK.model_dump_json()


def test_set_matter_text_rejects_stale_text():
    book = design.set_book_design(BOOK, dedication="For Ada")
    with pytest.raises(ConflictError):
        design.set_matter_text(book, "dedication", "For Bo", seen="")


def test_set_book_design_removes_repeated_fillers():
    book = design.set_book_design(BOOK, fillers=["drawing", "gallery", "drawing"])
    assert book.design.fillers == ("drawing", "gallery")


def test_set_book_design_keeps_trim_valid_for_printer():
    book = design.set_book_design(BOOK, trim="9x7")
    assert design.set_book_design(book, print_format="lulu").design.trim == "9x7"
    assert design.set_book_design(book, print_format="kdp").design.trim == "8.5x8.5"
    with pytest.raises(StorybookError, match="no 9x7 trim for kdp"):
        design.set_book_design(book, print_format="kdp", trim="9x7")


def test_crop_does_not_apply_to_replacement_picture():
    book = design.set_crop(BOOK, PAGE_ID, x=0.1)
    page = edits.set_picture(book, PAGE_ID, PHOTO.but(id="b" * 64)).pages[0]
    assert design.get_active_crop(page.design.crop, PHOTO).x == 0.1
    assert design.get_active_crop(page.design.crop, page.picture) is None


@pytest.mark.parametrize(("layout", "expected"), [(None, 1 / 0.66), ("spread", 1), ("across", 2)])
def test_frame_aspect_ratio_follows_layout(layout, expected):
    book = design.set_page_design(BOOK, PAGE_ID, layout=layout)
    assert design.get_frame_aspect_ratio(book, book.pages[0]) == pytest.approx(expected)
