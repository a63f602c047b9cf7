import re

import pytest

from storybook.export import LAYOUTS
from tests.export.conftest import PAGE_TEXTS
from tests.export.export_parsers import extract_pdf_text, get_only_file, read_pdf_pages


@pytest.mark.parametrize("layout", LAYOUTS)
def test_pdf_renders_all_of_long_text_inside_pages(create_book, run_export, layout):
    words = [f"word{number}" for number in range(900)]
    book = create_book([PAGE_TEXTS[0], " ".join(words), PAGE_TEXTS[2]])
    content = get_only_file(run_export(book, "pdf", layout=layout))
    text = extract_pdf_text(content)
    assert re.findall(r"word\d+", text) == words
    assert all(expected in text for expected in (book.title, PAGE_TEXTS[0], PAGE_TEXTS[2]))
    baselines = []

    def record_baseline(text, matrix, text_matrix, *_):
        if text.strip():
            baselines.append(text_matrix[5] * matrix[3] + matrix[5])

    for page in read_pdf_pages(content):
        page.extract_text(visitor_text=record_baseline)
    assert 18 < min(baselines) < max(baselines) < 8.5 * 72 - 18


def test_pdf_renders_accents_greek_and_cyrillic(create_book, run_export):
    words = ["Zoë", "façade", "Łódź", "Καλημέρα", "Привет"]
    export = run_export(create_book([" ".join(words)], title="Привет, Zoë"), "pdf")
    assert all(word in extract_pdf_text(get_only_file(export)) for word in words)
    assert not export.notes


def test_pdf_warns_about_missing_glyph(create_book, run_export):
    assert "U+10FFF0" in run_export(create_book(["Odd \U0010fff0 sign."]), "pdf").notes[0]
