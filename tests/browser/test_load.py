"""A hosted app under load: concurrent visitors, many books and several processes."""

import gc
import tempfile
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.browser.api_client import Visitor
from tests.browser.page_actions import block_writer
from tests.support.mock_openai_server import build_chunk, run_mock_server
from tests.support.processes import wait_until

pytestmark = pytest.mark.browser


def test_concurrent_visitors_get_own_stories_while_shelf_responds(hosted_app, engine):
    is_released = block_writer(engine)

    def write_story(seed):
        visitor = Visitor(hosted_app.url)
        photo = visitor.add_example_photo()
        response = visitor.write_book(photo, seed=str(seed), hint=f"Visitor {seed}")
        (book,) = hosted_app.app_state.create_context(visitor.key, "").library.books()
        assert (response["error"], response["redirect"]) == (None, f"book/{book.id}")
        return book.request.hint, book.pages[0].text

    with ThreadPoolExecutor(20) as pool:
        futures = [pool.submit(write_story, seed) for seed in range(20)]
        try:
            wait_until(hosted_app.app_state.scheduler.has_foreground_jobs)
            assert Visitor(hosted_app.url).call("show_shelf")["html"]
        finally:
            is_released.set()
    hints, stories = zip(*(future.result() for future in futures), strict=True)
    assert hints == tuple(f"Visitor {seed}" for seed in range(20))
    assert len(set(stories)) == 20


def test_memory_and_temporary_files_do_not_grow_with_book_count(
    start_app, engine, tmp_path, monkeypatch
):
    temporary_directory = Path(tempfile.mkdtemp(dir=tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(temporary_directory))
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(temporary_directory))
    visitor = Visitor(start_app(hosted=True).url)
    photo = visitor.add_example_photo()

    def measure_bytes_after_writing(book_count):
        for seed in range(book_count):
            assert visitor.write_book(photo, seed=str(seed))["error"] is None
        engine.requests.clear()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        initial_bytes, final_bytes = map(measure_bytes_after_writing, (40, 40))
    finally:
        tracemalloc.stop()
    assert final_bytes - initial_bytes < 40 * 10_000
    assert not [path for path in temporary_directory.rglob("*") if path.is_file()]


def test_two_processes_share_library_directory_and_model_server(launch_app):
    def write_example(visitor):
        route = visitor.write_book(visitor.add_example_photo())["redirect"]
        return route.removeprefix("book/")

    with run_mock_server() as server:
        server.body = build_chunk("We saw a goat.", "stop")
        settings = {"HOSTED": "1", "SERVER_URL": server.url, "SERVER_MODEL": "model"}
        environment = {f"STORYBOOK_{name}": value for name, value in settings.items()}
        with launch_app(**environment) as first_url, launch_app(**environment) as second_url:
            visitors = [Visitor(first_url), Visitor(second_url)]
            with ThreadPoolExecutor() as pool:
                book_ids = list(pool.map(write_example, visitors))
            other_urls = (second_url, first_url)
            for visitor, book_id, url in zip(visitors, book_ids, other_urls, strict=True):
                response = Visitor(url, visitor.key).call("show_book", key=book_id)
                assert "We saw a goat." in response["html"]["book"]
