import re

import pytest

from storybook import Page, StorybookError, design, edits
from storybook.export.formats.preflight import list_early_warnings
from tests.export.conftest import PAGE_TEXTS
from tests.export.export_parsers import (
    extract_pdf_text,
    get_only_file,
    get_size_inches,
    read_pdf_pages,
)


@pytest.mark.parametrize(
    ("format", "page_count", "page_size", "cover_size"),
    [
        ("kdp", 24, (8.625, 8.75), (17.25 + 24 * 0.002347, 8.75)),
        ("lulu", 32, (8.75, 8.75), (17.25 + 32 / 444 + 0.06, 8.75)),
        ("lulu-saddle", 24, (8.75, 8.75), (17.25, 8.75)),
        ("lulu-hardcover", 24, (8.75, 8.75), (19, 10.25)),
    ],
)
def test_print_set_matches_service_dimensions(
    create_book, run_export, format, page_count, page_size, cover_size
):
    texts = [f"Scene {index} is here." for index in range(10)]
    files = run_export(create_book(texts), format).files
    interior, (cover,) = read_pdf_pages(files["interior.pdf"]), read_pdf_pages(files["cover.pdf"])
    assert list(map(get_size_inches, interior)) == [page_size] * page_count
    assert get_size_inches(cover) == pytest.approx(cover_size, abs=0.002)
    interior_text = extract_pdf_text(files["interior.pdf"])
    assert all(text in interior_text for text in texts)


def test_preflight_reports_dpi_word_count_and_provenance(create_book, run_export):
    book = create_book(writer="a-model")
    book = edits.set_text(book, book.pages[1].id, "She asked the old goat.")
    drawing = book.pages[2].picture.but(source="drawn")
    book = book.but(pages=(*book.pages[:2], Page(text="Mine.", author="user", picture=drawing)))
    report = "\n".join(run_export(book, "kdp").notes)
    assert re.search(r"Page 1: 1\d\d dpi, upscaled to 300", report)
    assert "Words: 17. Ages 2-5 suit 15 to 35" in report
    assert "page 1 written by a-model; page 2 written by a-model and then edited." in report
    assert "images: yes; page 3 drawn by a model." in report


def test_gift_of_six_pictures_fills_stapled_book_exactly(create_book, run_export):
    book = design.set_book_design(create_book(PAGE_TEXTS * 2), dedication="For Ada")
    pages = read_pdf_pages(run_export(book, "lulu-saddle").files["interior.pdf"])
    assert len(pages) == 16
    assert all(page.extract_text() or page.images for page in pages)


def test_short_book_has_only_chosen_fillers_once(create_book, run_export):
    export = run_export(design.set_book_design(create_book(), fillers=["drawing"]), "lulu")
    text = extract_pdf_text(export.files["interior.pdf"])
    assert text.count("Draw your") == 1
    assert "What happens next" not in text and "belongs to" not in text
    assert any("Lulu stapled paperback (lulu-saddle)" in note for note in export.notes)


def test_stapled_book_rejects_too_many_pages(create_book, run_export):
    with pytest.raises(StorybookError, match="limit for a Lulu stapled paperback is 48"):
        run_export(create_book(PAGE_TEXTS * 8), "lulu-saddle")


def test_early_warnings_name_undrawn_pages(create_book):
    book = edits.add_page(create_book(), page=Page(text="Next.", predicted=True))
    assert list_early_warnings(book, None) == ["Pages with no picture yet: 4."]
    assert not list_early_warnings(
        design.set_page_design(book, book.pages[3].id, layout="text"), None
    )


@pytest.mark.parametrize(("format", "title_index"), [("kdp", 0), ("lulu-saddle", -1)])
def test_right_to_left_book_is_bound_on_right(create_book, run_export, format, title_index):
    export = run_export(create_book(["העז אכלה את הכובע שלי."], title="Goat"), format)
    (cover,), title_offsets = read_pdf_pages(export.files["cover.pdf"]), []
    cover.extract_text(
        visitor_text=lambda text, matrix, text_matrix, *_: (
            "Goat" in text and title_offsets.append(matrix[4] + text_matrix[4])
        )
    )
    assert max(title_offsets) < cover.mediabox.width / 2
    assert read_pdf_pages(export.files["interior.pdf"])[title_index].extract_text() == "Goat"
    assert any("right to left" in note for note in export.notes)


def test_print_set_with_emoji_has_no_transparency(create_book, run_export):
    book = create_book(["A dog 🐶", "Plain words."], title="Dog 🐶")
    if b"/SMask" not in get_only_file(run_export(book, "pdf")):
        pytest.skip("needs a color emoji font")
    files = run_export(book, "lulu-saddle").files
    assert b"/SMask" not in files["interior.pdf"] + files["cover.pdf"]
    assert {get_size_inches(page) for page in read_pdf_pages(files["interior.pdf"])} == {
        (8.75, 8.75)
    }
    assert "Plain words." in extract_pdf_text(files["interior.pdf"])
