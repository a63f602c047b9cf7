"""Reads exported files with independent parsers."""

import io
import zipfile
from xml.etree import ElementTree

from pypdf import PdfReader


def get_only_file(export):
    (content,) = export.files.values()
    return content


def read_pdf_pages(content):
    return PdfReader(io.BytesIO(content)).pages


def extract_pdf_text(content):
    return " ".join(" ".join(page.extract_text() for page in read_pdf_pages(content)).split())


def get_size_inches(page):
    return round(float(page.mediabox.width) / 72, 3), round(float(page.mediabox.height) / 72, 3)


def read_zip(content):
    with zipfile.ZipFile(io.BytesIO(content)) as zip_file:
        return {name: zip_file.read(name) for name in zip_file.namelist()}


def list_file_contents(export):
    """Return the content of each file in `export`, and of each member if the file is a zip."""
    zips = (content for name, content in export.files.items() if name.endswith((".zip", ".epub")))
    return [*export.files.values(), *(member for z in zips for member in read_zip(z).values())]


def extract_epub_text(content):
    pages = (page for name, page in read_zip(content).items() if name.startswith("book/page-"))
    bodies = (ElementTree.fromstring(page).find("{*}body") for page in pages)
    text = " ".join("".join(body.itertext()) for body in bodies if body is not None)
    return " ".join(text.split())
