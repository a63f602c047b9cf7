"""Measures latencies in the browser. STORYBOOK_WRITER selects the writer.

python -m benchmarks.app
"""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from statistics import median

from PIL import Image
from playwright.sync_api import Page, sync_playwright

from benchmarks.features import create_book
from storybook import Book
from storybook.files import ASSETS_DIRECTORY
from storybook.library import Library
from storybook.limits import MAX_PAGES
from ui.examples import list_album_names, list_album_photos

_PORT = 7877
_URL = f"http://127.0.0.1:{_PORT}/"
_MEASURE_CLICK_SCRIPT = """async ([control, condition]) => {
  const isMet = new Function(`return ${condition}`), started_at = performance.now();
  document.querySelector(control).click();
  while (!isMet()) await new Promise((resolve) => setTimeout(resolve, 10));
  return (performance.now() - started_at) / 1000;
}"""
_MEASURE_EDIT_SCRIPT = """async (script) => {
  const pages = document.querySelectorAll(".book-page"), page = pages[pages.length >> 1];
  const click = (parent, selector) => parent.querySelector(selector).click();
  const select = (parent, name) => {
    const input = parent.querySelector(`select[name=${name}]`);
    input.selectedIndex = (input.selectedIndex + 1) % input.length;
    input.dispatchEvent(new Event("change", { bubbles: true }));
  };
  const type = (field) => {
    field.textContent += " And";
    for (const type of ["input", "focusout"]) field.dispatchEvent(new Event(type, {bubbles: true}));
  };
  for (const _ of ["open", "close"]) click(page, "summary");
  await new Promise((resolve) => setTimeout(resolve, 300));
  const startedAt = performance.now();
  await new Promise((resolve) => {
    document.addEventListener("storybook:render", resolve, { once: true });
    eval(script);
  });
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  return (performance.now() - startedAt) / 1000;
}"""
_EDIT_SCRIPTS = {
    "text": "type(page.querySelector('.page-text'))",
    "title": "type(document.querySelector('#title'))",
    "move": "click(page, '[data-action=move_page]')",
    "delete": "click(page, '[data-action=delete_page]')",
    "insert": "click(page, '[data-action=add_page]')",
    "undo": "click(document, '#undo')",
    "redo": "click(document, '#redo')",
    "page design": "select(page, 'text_size')",
    "book design": "select(document, 'typeface')",
}
_EDIT_REPEAT_COUNT = 5
_PAUSE_MILLISECONDS = 6000
_READING_MILLISECONDS = 30_000
_HAS_TEXT_SCRIPT = "document.querySelector('#title:not(:empty), .page-text:not(:empty)')"
_IS_IDLE_SCRIPT = "!document.body.classList.contains('job-running')"


@contextmanager
def measure_duration(name: str) -> Iterator[None]:
    started_at = time.perf_counter()
    yield
    print(f"{name}: {time.perf_counter() - started_at:.2f} s", flush=True)


def is_listening() -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", _PORT)) == 0


def open_new_book(page: Page) -> None:
    page.evaluate("localStorage.clear(), sessionStorage.clear()")  # Discards the draft.
    page.goto(f"{_URL}#new")
    page.reload()
    page.wait_for_selector("#examples")


def add_photos(page: Page, files: list[Path]) -> None:
    open_new_book(page)
    page.set_input_files("#photo-files", files)
    page.wait_for_selector(f"#photos li:nth-child({len(files)})")


def benchmark_example(page: Page) -> None:
    """Click an example as a first visitor does, after reading the first screen."""
    page.wait_for_timeout(_READING_MILLISECONDS)
    example_button = f"#examples [value='{list_album_names()[1]}']"
    seconds = page.evaluate(_MEASURE_CLICK_SCRIPT, [example_button, _HAS_TEXT_SCRIPT])
    print(f"An example album, click to first word: {seconds:.2f} s", flush=True)
    page.wait_for_function(_IS_IDLE_SCRIPT)


def benchmark_writing(page: Page) -> None:
    first_word_seconds, story_seconds, rewrite_seconds = [], [], []
    for name in list_album_names():
        add_photos(page, list_album_photos(name)[:5])
        page.wait_for_selector("#photo-caption-5:not(:empty)")
        page.get_by_label("Anything the writer should know?").fill(name.replace("-", " "))
        page.wait_for_timeout(_PAUSE_MILLISECONDS)
        started_at = time.perf_counter()
        first_word_seconds.append(
            page.evaluate(_MEASURE_CLICK_SCRIPT, ["#write", _HAS_TEXT_SCRIPT])
        )
        page.wait_for_function(_IS_IDLE_SCRIPT)
        story_seconds.append(time.perf_counter() - started_at)
        rewrite = ".book-page:nth-child(3) [data-job='rewrite_page'] button"
        has_finished = f"(window.hasStarted ||= !({_IS_IDLE_SCRIPT})) && {_IS_IDLE_SCRIPT}"
        rewrite_seconds.append(page.evaluate(_MEASURE_CLICK_SCRIPT, [rewrite, has_finished]))
    print(f"Click to first word: {median(first_word_seconds):.2f} s")
    print(f"Click to finished story: {median(story_seconds):.2f} s")
    print(f"Rewriting a page: {median(rewrite_seconds):.2f} s")


def benchmark_library(page: Page, library: Library) -> None:
    sample = next(library.books())
    for count in (100, 1000):
        with library.database.write_transaction():
            for _ in range(count - len(library.list_summaries())):
                library.add(Book(title=sample.title, pages=sample.pages))
        page.goto(f"{_URL}#new")
        page.reload()
        page.wait_for_selector("#drop-zone")
        seconds = page.evaluate(
            _MEASURE_CLICK_SCRIPT, ["a[href='#shelf']", "document.querySelector('.covers a')"]
        )
        print(f"A shelf of {count} books: {seconds:.2f} s")


def benchmark_edits(page: Page, library: Library) -> None:
    """Time each kind of edit in the middle of the book, from the event to the painted result."""
    for page_count in (10, MAX_PAGES):
        book = create_book(library, page_count)
        page.goto(f"{_URL}#book/{book.id}")
        page.wait_for_selector(f"#page-{book.pages[-1].id}")
        page.locator(".book-page").nth(page_count // 2).scroll_into_view_if_needed()
        seconds_by_name: dict[str, list[float]] = {name: [] for name in _EDIT_SCRIPTS}
        for _, (name, script) in product(range(_EDIT_REPEAT_COUNT), _EDIT_SCRIPTS.items()):
            seconds_by_name[name].append(page.evaluate(_MEASURE_EDIT_SCRIPT, script))
        results = (f"{name} {median(seconds):.3f} s" for name, seconds in seconds_by_name.items())
        print(f"Edits in a book of {page_count} pages: {', '.join(results)}", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as library_directory, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(120_000)
        environment = {
            **os.environ,
            "STORYBOOK_HOME": library_directory,
            "GRADIO_SERVER_PORT": str(_PORT),
        }
        with subprocess.Popen(
            [sys.executable, "app.py"], env=environment, stdout=subprocess.DEVNULL
        ) as app:
            try:
                with measure_duration("Launch to a usable page"):
                    while not is_listening():
                        time.sleep(0.02)
                    page.goto(_URL)
                    page.wait_for_selector("#drop-zone")
                page.wait_for_selector("#app-status[data-ready]", state="attached")
                benchmark_example(page)
                benchmark_writing(page)
                benchmark_library(page, Library(Path(library_directory)))
                benchmark_edits(page, Library(Path(library_directory)))
                large_photo = Path(library_directory) / "48-megapixels.jpg"
                Image.open(next(ASSETS_DIRECTORY.glob("examples/*/*.jpg"))).resize(
                    (8064, 6048)
                ).save(large_photo)
                for file in (large_photo, *map(Path, sys.argv[1:])):
                    page.goto(f"{_URL}#new")
                    with measure_duration(f"Adding {file.name}"):
                        count = page.locator("#photos li").count()
                        page.set_input_files("#photo-files", file)
                        page.wait_for_selector(f"#photos li:nth-child({count + 1})")
            finally:
                app.kill()


if __name__ == "__main__":
    main()
