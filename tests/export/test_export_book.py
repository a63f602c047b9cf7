import html
import io
import subprocess
import sys
from typing import get_args

import pytest
from PIL import ExifTags, Image

from storybook import Book, Page, StorybookError
from storybook.export import Format
from tests.export.conftest import PAGE_TEXTS
from tests.export.export_parsers import (
    extract_epub_text,
    extract_pdf_text,
    get_only_file,
    list_file_contents,
)
from tests.support.processes import ROOT

MARKUP = '<script>alert(1)</script> #read("x") {{7*7}} $x$ *y* @z \\n'
EXPORT_ALL_SCRIPT = """
import sys, typing
from storybook import Studio
from storybook.export import Format, export_book
library = Studio().library
for format in typing.get_args(Format):
    assert export_book(next(iter(library.books())), library.pictures, format).files
assert "torch" not in sys.modules
"""


def test_export_book_renders_markup_as_literal_text(create_book, run_export):
    book = create_book([MARKUP], title="#read(1) <i>")
    assert MARKUP in extract_pdf_text(get_only_file(run_export(book, "pdf")))
    assert book.title in extract_pdf_text(run_export(book, "kdp").files["cover.pdf"])
    assert extract_epub_text(get_only_file(run_export(book, "epub"))) == MARKUP
    reader_html = get_only_file(run_export(book, "html")).decode()
    assert "<script>alert" not in reader_html
    assert MARKUP in html.unescape(reader_html)


@pytest.mark.parametrize("format", get_args(Format))
def test_export_book_omits_gps_metadata(library, run_export, tmp_path, format):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSMapDatum] = "SECRET-LOCATION"
    Image.new("RGB", (600, 400), "teal").save(tmp_path / "home.jpg", exif=exif)
    assert b"SECRET-LOCATION" in (tmp_path / "home.jpg").read_bytes()
    page = Page(text="At home.", picture=library.pictures.add_photo(tmp_path / "home.jpg"))
    contents = list_file_contents(run_export(Book(title="Home", pages=(page,)), format))
    assert not any(b"SECRET-LOCATION" in content for content in contents)
    jpegs = (Image.open(io.BytesIO(c)) for c in contents if c.startswith(b"\xff\xd8"))
    assert not any(jpeg.getexif().get_ifd(ExifTags.IFD.GPSInfo) for jpeg in jpegs)


@pytest.mark.parametrize(
    "format", sorted({*get_args(Format)} - {"lulu", "lulu-hardcover", "lulu-saddle"})
)
def test_export_book_omits_and_names_damaged_picture(
    create_entry, run_export, damage_picture, format
):
    pages = [create_entry(f"2024-04-0{day}", PAGE_TEXTS[day]).pages[0] for day in (1, 2)]
    damage_picture(pages[1].picture)
    export = run_export(Book(pages=pages), format)
    assert export.notes[0] == "The picture on page 2 is missing or damaged, and was left out."
    contents = list_file_contents(export)
    text = " ".join(extract_pdf_text(c) if c.startswith(b"%PDF") else str(c) for c in contents)
    assert "She asked the goat." in text and "She asked the crow." in text


def test_export_book_names_damaged_picture_if_nothing_else_remains(
    create_book, run_export, damage_picture
):
    book = create_book([""])
    damage_picture(book.cover)
    with pytest.raises(StorybookError, match="picture on page 1 is missing or damaged"):
        run_export(book, "pdf")


def test_export_book_regenerates_truncated_preview(create_book, run_export, library):
    book = create_book(PAGE_TEXTS[:1])
    expected = run_export(book, "html")
    preview_path = library.pictures.get_preview_path(book.cover, 1280)
    preview_path.write_bytes(preview_path.read_bytes()[:1000])
    assert run_export(book, "html") == expected


def test_export_book_does_not_import_torch(create_book):
    create_book()
    subprocess.run([sys.executable, "-c", EXPORT_ALL_SCRIPT], cwd=ROOT, check=True)


def test_export_book_rejects_empty_book(run_export):
    with pytest.raises(StorybookError, match="nothing to export"):
        run_export(Book(pages=(Page(),)), "pdf")


def test_export_book_rejects_unsupported_trim(create_book, run_export):
    with pytest.raises(StorybookError, match="no a4 trim for kdp"):
        run_export(create_book(), "kdp", trim="a4")
