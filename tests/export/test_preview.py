from storybook import design
from storybook.export.preview import render_preview
from tests.export.export_parsers import read_pdf_pages


def test_preview_shows_printed_spread_of_page(create_book, run_export, library):
    book = design.set_book_design(create_book(), print_format="kdp", dedication="For Ada")
    page = book.pages[1]
    preview = render_preview(book, library.pictures, page.id, lambda id: f"/p?id={id}&size=1")
    interior = read_pdf_pages(run_export(book, "kdp").files["interior.pdf"])
    assert preview.label == f"6–7 of {len(interior)}"
    assert "She asked the goat." in interior[6].extract_text()
    assert f'"/p?id={page.picture.id}&amp;size=1"' in preview.pages[0].svg
    assert [p.trim for p in preview.pages] == [(0.125, 0, 0.125, 0.125), (0.125, 0.125, 0.125, 0)]


def test_preview_has_no_markup_from_text_or_alt_text(create_book, library):
    markup = '"><script>alert(1)</script>'
    book = create_book([markup], title=markup)
    page = book.pages[0]
    book = book.replace_page(page.but(picture=page.picture.but(description=markup)))
    previews = [render_preview(book, library.pictures, index, str) for index in (0, 1)]
    assert not any("script" in page.svg for preview in previews for page in preview.pages)
