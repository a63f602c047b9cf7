"""Times the features that need no writer, at the usual size and ten times it.

python -m benchmarks.features

A ratio above 10 means that the time grows faster than the input. The upscaler has random weights.
"""

import datetime as dt
import itertools
import random
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import docx
import httpx
from gradio_client import Client
from PIL import Image
from transformers import Swin2SRConfig, Swin2SRForImageSuperResolution

from storybook import Book, Page, Settings, Studio, edits
from storybook.diary import Diary
from storybook.diary.places import find_location
from storybook.errors import UnavailableError
from storybook.export.preview import render_preview
from storybook.illustrator.super_resolution import TILE_PIXELS, SuperResolutionModel
from storybook.library import Library
from storybook.manuscript import read_manuscript
from storybook.photo_metadata import Position
from storybook.pipeline.model_provider import ModelProvider
from storybook.runtime.hardware import select_device
from storybook.writer.engine import Engine
from ui import examples
from ui.launch import start_server

_SIZES = (10, 100)
_REPEAT_COUNT = 3
_MAX_REPEAT_SECONDS = 5
_PAGE_TEXT = "On day {} we walked along the river, and watched the boats until the sun went down."

type Task = Callable[[], object]


def create_book(library: Library, page_count: int) -> Book:
    """Add a book in which every page has text and a picture of its own."""
    paths = itertools.cycle(examples.list_album_photos("wildlife-park"))
    pages = []
    for index, path in zip(range(page_count), paths, strict=False):
        with Image.open(path) as image:
            picture = library.pictures.add_image(image.crop((index, 0, *image.size)))
        pages.append(Page(text=_PAGE_TEXT.format(index), picture=picture))
    return library.add(Book(title="By the river", pages=tuple(pages)))


def create_manuscript_tasks(library: Library, page_count: int) -> dict[str, Task]:
    texts = [_PAGE_TEXT.format(index) for index in range(page_count)]
    markdown_path, docx_path = library.directory / "story.md", library.directory / "story.docx"
    markdown_path.write_text("\n\n".join(["# By the river", *texts]), encoding="utf-8")
    document = docx.Document()
    for text in texts:
        document.add_paragraph(text)
        document.add_paragraph()
    document.save(str(docx_path))

    def import_manuscript(path: Path) -> Book:
        return library.add(read_manuscript(path).create_book(Book().request))

    return {
        f"Import a {path.suffix} manuscript": partial(import_manuscript, path)
        for path in (markdown_path, docx_path)
    }


def create_preview_tasks(library: Library, book: Book) -> dict[str, Task]:
    page_id, edit_numbers = book.pages[-1].id, itertools.count()

    def preview_edit() -> object:
        edited_book = edits.set_text(book, page_id, f"Take {next(edit_numbers)}.")
        return render_preview(edited_book, library.pictures, page_id, str)

    return {
        "Preview, after an edit": preview_edit,
        "Preview, another spread": lambda: render_preview(book, library.pictures, 2, str),
    }


def create_diary_tasks(book: Book, source: Library, directory: Path) -> dict[str, Task]:
    """Use one entry per page of `book`, and 100 new positions per page."""
    diary, path = Diary(Studio(Settings(home=directory / "diary"))), directory / "backup.zip"
    for index, page in enumerate(book.pages):
        assert page.picture
        picture = diary.library.pictures.add_photo(source.pictures.get_path(page.picture))
        entry = edits.create_diary_entry(dt.date(2020, 1, 1) + dt.timedelta(days=index))
        diary.library.add(entry.but(pages=(page.but(picture=picture),)))

    def restore_backup() -> object:
        settings = Settings(home=Path(tempfile.mkdtemp(dir=directory)))
        return Diary(Studio(settings)).add([path], write=False).result()

    def find_places() -> object:
        positions = (
            Position(random.uniform(45, 52), random.uniform(0, 20))
            for _ in range(100 * len(book.pages))
        )
        return list(map(find_location, positions))

    return {
        "Back up a diary": partial(diary.export, "backup", path),
        "Restore it": restore_backup,
        "Places, 100 times as many": find_places,
    }


def create_upscaling_task(tile_count: int, directory: Path) -> Task:
    """Double an image of `tile_count` tiles, with the default upscaler's architecture."""
    layers = [6] * 4
    config = Swin2SRConfig(
        embed_dim=60, depths=layers, num_heads=layers, upsampler="pixelshuffledirect"
    )
    model: Any = Swin2SRForImageSuperResolution(config)
    model.save_pretrained(directory / "upscaler")
    upscaler = SuperResolutionModel(str(directory / "upscaler"), select_device())
    image = Image.new("RGB", (TILE_PIXELS * tile_count, TILE_PIXELS))
    return partial(upscaler.upscale_image, image, 2 * image.width, "Upscaling")


def create_api_tasks(client: Client, library: Library, book: Book) -> dict[str, Task]:
    """Upload as many photos as `book` has pages, and list a library of as many books."""
    for _ in range(len(book.pages) - len(library.list_summaries())):
        library.add(Book(title=book.title, pages=book.pages[:5]))
    files = [("files", library.pictures.get_path(p).read_bytes()) for p in book.iterate_pictures()]
    return {
        "API, upload the photos": lambda: httpx.post(
            client.upload_url, files=files, timeout=None
        ).raise_for_status(),
        "API, get_book": lambda: client.predict(book.id, api_name="/get_book"),
        "API, list_books": lambda: client.predict(api_name="/list_books"),
        "API, export_book as PDF": lambda: client.predict(book.id, api_name="/export_book"),
    }


def measure_median_seconds(task: Task) -> float:
    durations: list[float] = []
    while len(durations) < _REPEAT_COUNT and sum(durations) < _MAX_REPEAT_SECONDS:
        started_at = time.perf_counter()
        task()
        durations.append(time.perf_counter() - started_at)
    return median(durations)


def reject_writer(_: Settings) -> Engine:
    raise UnavailableError("This benchmark loads no writer.")


def main() -> None:
    seconds_by_name: dict[str, list[float]] = {}
    with tempfile.TemporaryDirectory() as directory:
        library = Library(Path(directory))
        _, app = start_server(ModelProvider(Settings(home=library.directory), reject_writer))
        with closing(app), closing(Client(str(app.local_url), verbose=False)) as client:
            for size in _SIZES:
                book = create_book(library, size)
                tasks = create_api_tasks(client, library, book)
                tasks |= create_manuscript_tasks(library, size)
                tasks |= create_preview_tasks(library, book)
                tasks |= create_diary_tasks(book, library, Path(directory, str(size)))
                tasks["Upscale a tile per ten"] = create_upscaling_task(size // 10, Path(directory))
                for name, task in tasks.items():
                    seconds_by_name.setdefault(name, []).append(measure_median_seconds(task))
    print(f"{'Pages, photos or books':28}{_SIZES[0]:10}{_SIZES[1]:10}   Ratio")
    for name, (small, large) in seconds_by_name.items():
        print(f"{name:28}{small:8.3f} s{large:8.3f} s{large / small:8.1f}")


if __name__ == "__main__":
    main()
