"""Peak memory of a diary PDF with small pictures: `python -m benchmarks.diary_pdf [ENTRIES]`."""

import datetime as dt
import resource
import sys
import tempfile
from pathlib import Path

from PIL import Image

from storybook import Book, Page, Request
from storybook.export.formats.diary_pdf import write_diary_pdf
from storybook.files import ASSETS_DIRECTORY
from storybook.library import Library

TEXT = "We walked up the valley until the trees gave way. Then we sat down and ate our lunch."
PAGES_PER_ENTRY = 3


def main(entry_count: int = 3650) -> None:
    source_path = min(ASSETS_DIRECTORY.glob("examples/*/*.jpg"))
    source = Image.open(source_path).convert("RGB").resize((640, 480))
    with tempfile.TemporaryDirectory() as directory:
        pictures = Library(Path(directory)).pictures
        entries = []
        for day_index in range(entry_count):
            pages = []
            for index in range(day_index * PAGES_PER_ENTRY, (day_index + 1) * PAGES_PER_ENTRY):
                top, left = divmod(index, 320)  # A distinct crop, so that no picture is shared.
                picture = pictures.add_image(source.crop((left, top, left + 320, top + 240)))
                pages.append(Page(text=TEXT, picture=picture))
            date = dt.date(2015, 1, 1) + dt.timedelta(days=day_index)
            request = Request(kind="diary")
            entries.append(Book(title="The Valley", date=date, request=request, pages=tuple(pages)))
        path = Path(directory, "diary.pdf")
        write_diary_pdf("Diary", entries, pictures, path)
        print(f"{entry_count} entries: a PDF of {path.stat().st_size / 1e6:.0f} MB")
    # A child inherits its parent's peak on Linux, so the second figure is an upper bound.
    for label, who in (("caller", resource.RUSAGE_SELF), ("Typst", resource.RUSAGE_CHILDREN)):
        peak_bytes = resource.getrusage(who).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        print(f"{label}: peak memory {peak_bytes / 1e6:.0f} MB")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
