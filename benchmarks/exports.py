"""Each export of a book of 12-megapixel photos, with no model: `python -m benchmarks.exports`."""

import tempfile
import time
from pathlib import Path
from typing import get_args

from PIL import Image

from storybook import Book, Page, StorybookError
from storybook.export import Format, export_book
from storybook.files import ASSETS_DIRECTORY
from storybook.library import Library

TEXT = "We walked up the valley until the trees gave way. Then we sat down and ate our lunch."


def main() -> None:
    sources = sorted(ASSETS_DIRECTORY.glob("examples/*/*.jpg"))
    for page_count in (32, 100):
        with tempfile.TemporaryDirectory() as library_directory:
            pictures = Library(Path(library_directory)).pictures
            pages = []
            for number in range(page_count):
                image = Image.open(sources[number % len(sources)]).resize((4032 - number, 3024))
                pages.append(Page(text=TEXT, picture=pictures.add_image(image)))
            book = Book(title="The Valley", pages=tuple(pages))
            for format in get_args(Format):
                start_time = time.perf_counter()
                try:
                    export_book(book, pictures, format)
                except StorybookError as error:  # Some bindings have a lower page limit.
                    print(f"{page_count} pages, {format}: {error}")
                    continue
                print(f"{page_count} pages, {format}: {time.perf_counter() - start_time:.2f} s")


if __name__ == "__main__":
    main()
