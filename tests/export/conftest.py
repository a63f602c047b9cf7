import datetime as dt

import pytest
from PIL import Image

from storybook import Book, Page, Request
from storybook.export import ExportOptions, export_book
from storybook.library import Library

PAGE_TEXTS = [
    "Nia found a feather by the gate. Whose could it be?",
    "She asked the goat. The goat only chewed.",
    "She asked the crow. The crow laughed and flew away.",
]


@pytest.fixture
def create_book(library, album):
    def create_book(texts=PAGE_TEXTS, **fields):
        pictures = [library.pictures.add_photo(path) for path in album[: len(texts)]]
        pages = [
            Page(text=text, picture=pictures[i % len(pictures)].but(description=f"View {i + 1}."))
            for i, text in enumerate(texts)
        ]
        return library.add(Book(**{"title": "The Feather", "pages": pages, **fields}))

    return create_book


@pytest.fixture
def create_entry(library):
    def create_entry(date, text="A quiet day.", taken_at=None, note=""):
        """Return a diary entry whose one picture depends on `date`."""
        date = dt.date.fromisoformat(date)
        image = Image.new("RGB", (64, 48), (date.year % 256, date.month * 20, date.day * 8))
        picture = library.pictures.add_image(image).but(taken_at=taken_at)
        pages = [Page(text=text, picture=picture)]
        return Book(title="A day", date=date, request=Request(kind="diary", hint=note), pages=pages)

    return create_entry


@pytest.fixture
def run_export(library):
    return lambda book, format, **options: export_book(
        book, library.pictures, format, ExportOptions(**options)
    )


@pytest.fixture
def other_library(tmp_path):
    return Library(tmp_path / "other-library")


@pytest.fixture(params=["truncated", "missing"])
def damage_picture(request, library):
    def damage_picture(picture):
        path = library.pictures.get_path(picture)
        if request.param == "missing":
            path.unlink()
        else:
            path.write_bytes(path.read_bytes()[:-100])

    return damage_picture
