import pytest

from storybook import Book, Page


@pytest.fixture
def book(library, make_photos):
    pictures = map(library.pictures.add_photo, make_photos(2))
    pages = tuple(Page(text="Hello.", picture=picture) for picture in pictures)
    return library.add(Book(title="'); DROP TABLE books; --", pages=pages))
