"""Per-page design and front and back matter, in every format that shows them."""

import html
import re
from collections import defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from storybook import Book, Page, Picture, design
from storybook.book import BookDesign, PageDesign
from storybook.design_values import FILLERS, PAGE_LAYOUTS, TYPEFACES
from storybook.export.formats.page_sequence import select_page_sequence
from storybook.export.formats.pdf import impose_pages
from storybook.export.formats.print_specs import PRINT_SPECS
from storybook.export.importing import import_file
from storybook.export.layout.document import build_document
from storybook.export.layout.fonts import FONTS
from storybook.pipeline.illustration_requests import needs_picture
from tests.export.conftest import PAGE_TEXTS
from tests.export.export_parsers import (
    extract_pdf_text,
    get_only_file,
    get_size_inches,
    list_file_contents,
    read_pdf_pages,
    read_zip,
)

MATTER = {
    "dedication": "For <b>Ada</b> #1",
    "blurb": "A tale of one feather.",
    "copyright": "All mine.",
    "credits": "Photos by Bo.",
    "about_author": "Cy lives by the sea.",
    "isbn": "978-0-306-40615-7",
}
VERSE = [
    "Up where the morning is yellow and gold and green",
    "hangs the sleepiest fellow that anyone has ever seen.",
]


def list_lines(page):
    """Return the text and font size of each baseline of `page`."""
    lines = defaultdict(str)

    def record_text(text, matrix, text_matrix, _, font_size):
        if text.strip():
            lines[round(text_matrix[5] * matrix[3] + matrix[5]), font_size] += text

    page.extract_text(visitor_text=record_text)
    return [(text.strip(), size) for (_, size), text in lines.items()]


def set_layouts(book, *layouts):
    for page, layout in zip(book.pages, layouts, strict=True):
        book = design.set_page_design(book, page.id, layout=layout)
    return book


@pytest.mark.parametrize("format", ["pdf", "booklet", "lulu-saddle", "epub", "html"])
def test_export_includes_matter_as_literal_text(create_book, run_export, format):
    contents = list_file_contents(
        run_export(design.set_book_design(create_book(), **MATTER), format)
    )
    texts = (extract_pdf_text(c) if c.startswith(b"%PDF") else str(c) for c in contents)
    text = " ".join(texts)
    if format in ("epub", "html"):
        assert "<b>Ada" not in text
    expected = [value for name, value in MATTER.items() if (name, format) != ("blurb", "html")]
    assert [value for value in expected if value not in html.unescape(text)] == []


def test_longest_matter_stays_on_its_page(create_book, run_export):
    texts = dict.fromkeys(["dedication", "blurb", "credits", "about_author"], "W\n" * 600)
    book = design.set_book_design(create_book(), **texts)
    files = run_export(book, "lulu-saddle", trim="7.5x7.5").files
    assert len(read_pdf_pages(files["interior.pdf"])) == 12
    assert len(read_pdf_pages(files["cover.pdf"])) == 1


def test_page_layouts_select_what_each_page_shows(create_book, run_export):
    book = set_layouts(create_book(), "picture", "text", "across")
    export = run_export(book, "pdf")
    pages = read_pdf_pages(get_only_file(export))[1:-1]
    assert [len(page.images) for page in pages] == [1, 0, 1, 1]
    assert extract_pdf_text(get_only_file(export)) == " ".join(
        [book.title, *PAGE_TEXTS[1:], "The End"]
    )
    assert "Picture-only pages whose words are not shown: 1." in export.notes


def test_epub_pairs_facing_pages(create_book, run_export):
    files = read_zip(
        get_only_file(run_export(set_layouts(create_book(), "across", "spread", "full"), "epub"))
    )
    sides = re.findall(
        r'idref="([^"]+)" properties="page-spread-(\w+)', files["book/package.opf"].decode()
    )
    assert sides == [
        ("page-1", "left"),
        ("page-1-facing", "right"),
        ("page-2", "left"),
        ("page-2-facing", "right"),
    ]
    assert b"<img" in files["book/page-1-facing.xhtml"]
    assert b"<img" not in files["book/page-2-facing.xhtml"]


@pytest.mark.parametrize("layout", ["classic", "spread", "full"])
def test_verse_keeps_its_lines(create_book, run_export, layout):
    content = get_only_file(run_export(create_book(["\n".join(VERSE)]), "pdf", layout=layout))
    lines = [line for page in read_pdf_pages(content)[1:-1] for line in list_lines(page)]
    assert [text for text, _ in lines] == VERSE
    assert lines[0][1] >= 16


def test_text_size_scales_only_its_page(create_book, run_export):
    book = create_book(["Up.", "And then…", "Down."])
    book = design.set_page_design(book, book.pages[1].id, text_size="huge")
    pages = read_pdf_pages(get_only_file(run_export(book, "pdf")))[1:-1]
    first, second, third = (list_lines(page)[0][1] for page in pages)
    assert first == third < second / 1.5


@pytest.mark.parametrize("typeface", TYPEFACES)
def test_pdf_embeds_selected_typeface(create_book, run_export, typeface):
    book = design.set_book_design(create_book(PAGE_TEXTS[:1]), typeface=typeface)
    (font,) = read_pdf_pages(get_only_file(run_export(book, "pdf")))[1]["/Resources"][
        "/Font"
    ].values()
    assert FONTS[typeface].family.replace(" ", "") in font["/BaseFont"]


@pytest.mark.parametrize("format", ["project", "share"])
def test_project_file_restores_design(
    create_book, run_export, library, other_library, album, tmp_path, format
):
    book = create_book(PAGE_TEXTS[:1])
    cover = library.pictures.add_photo(album[2]).but(taken_at=None)
    book = design.set_book_design(book, cover_picture=cover, typeface="nunito", **MATTER)
    book = design.set_crop(set_layouts(book, "across"), book.pages[0].id, 0.2, 0.7, 2)
    (copy,) = import_file(run_export(book, format).save(tmp_path)[0], other_library)
    assert (copy.design, copy.pages[0].design) == (book.design, book.pages[0].design)
    assert other_library.pictures.contains(cover)


def test_booklet_has_two_pages_on_each_side_of_a_sheet(create_book, run_export):
    sides = read_pdf_pages(get_only_file(run_export(create_book(), "booklet")))
    assert list(map(get_size_inches, sides)) == [(11, 8.5)] * 4


def test_impose_pages_orders_sheets_for_folding():
    assert impose_pages(8, is_right_to_left=False) == [(8, 1), (2, 7), (6, 3), (4, 5)]
    assert impose_pages(4, is_right_to_left=True) == [(1, 4), (3, 2)]


@given(
    layouts=st.lists(st.sampled_from([None, *PAGE_LAYOUTS]), min_size=1, max_size=8),
    fillers=st.lists(st.sampled_from(list(FILLERS))),
    matter=st.sets(st.sampled_from(list(MATTER))),
    spec=st.sampled_from(list(PRINT_SPECS.values())),
)
def test_page_sequence_has_each_chosen_part_once(layouts, fillers, matter, spec):
    picture = Picture(id="a" * 64, width=4, height=3)
    pages = [Page(text="Hi.", picture=picture, design=PageDesign(layout=name)) for name in layouts]
    book_design = BookDesign(fillers=fillers, **{name: MATTER[name] for name in matter})
    document = build_document(Book(pages=pages, design=book_design))
    sequence = select_page_sequence(document, spec)
    parts = [*sequence.front, *sequence.back, *sequence.last]
    assert len(parts) == len(set(parts))
    assert set(fillers) - {"gallery"} <= set(parts) & FILLERS.keys() <= set(fillers)
    assert ("dedication" in parts) == ("dedication" in matter)
    assert len(sequence.front) % 2 or not any(page.has_facing_pages for page in document.pages)


@pytest.mark.parametrize("format", ["share", "epub", "html"])
def test_export_omits_picture_and_text_that_layout_hides(create_book, run_export, format):
    book = set_layouts(create_book(), "text", "picture", None)
    content = b"".join(list_file_contents(run_export(book, format)))
    assert book.pages[0].picture.id.encode() not in content
    assert b"View 1." not in content and b"She asked the goat." not in content


def test_text_only_page_needs_no_picture():
    page = Page(text="And then…", scene="A goat.", predicted=True)
    assert needs_picture(page)
    assert not needs_picture(page.but(design=PageDesign(layout="text")))
