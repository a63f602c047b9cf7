"""Illustration concurrent with text generation."""

import threading
from dataclasses import replace

import pytest

from storybook import Request, Settings, StorybookError, Studio
from storybook.errors import UnavailableError
from storybook.events import Saved
from storybook.illustrator.loader import load_illustrator
from storybook.pipeline.model_provider import ModelProvider
from tests.support.processes import wait_until
from tests.support.tiny_models.diffusion import build_tiny_illustrator
from tests.support.tiny_models.repositories import create_settings

PREDICT = Request(mode="predict", pages=4, seed=1)


@pytest.fixture(autouse=True)
def enable_concurrency(engine):
    engine.info = replace(engine.info, supports_concurrency=True)


def get_page_contents(book):
    return [(page.text, page.picture.id) for page in book.pages]


def has_thread_exited():
    return not any(thread.name.startswith("illustration") for thread in threading.enumerate())


def test_text_finishes_during_first_illustration(studio, engine, illustrator, make_photos):
    drawing, written = threading.Event(), threading.Event()
    draw, generate_stream = illustrator.draw, engine.generate_stream

    def draw_after_text_finishes(request):
        drawing.set()
        assert written.wait(10)
        return draw(request)

    def generate_after_drawing_starts(messages, sampling):
        assert "Page 3" not in messages[-1].parts[-1] or drawing.wait(10)
        return generate_stream(messages, sampling)

    illustrator.draw, engine.generate_stream = (
        draw_after_text_finishes,
        generate_after_drawing_starts,
    )
    job = studio.tell(make_photos(1), PREDICT)
    revisions = []
    for event in job:
        if isinstance(event, Saved):
            revisions.append(event.book.revision)
            if event.book.finished:
                written.set()
    assert revisions == sorted(revisions)
    assert all(page.picture for page in job.book.pages)
    assert len(illustrator.requests) == 3


def test_failed_illustration_does_not_block_others(studio, illustrator, make_photos):
    illustrator.failures.append(StorybookError("Held back."))
    book = studio.tell(make_photos(1), PREDICT).result()
    assert book.pages[1].problem == "Held back."
    assert [bool(page.picture) for page in book.pages] == [True, False, True, True]


def test_unavailable_illustrator_records_error_on_each_page(engine, make_photos):
    def fail_to_load(_):
        raise UnavailableError("No weights.")

    studio = Studio(models=ModelProvider(Settings(), lambda _: engine, fail_to_load))
    job = studio.tell(make_photos(1), PREDICT)
    assert job.result().finished
    assert [page.problem for page in job.book.pages[1:]] == ["No weights."] * 3
    assert len(job.notices) == 1


def test_generation_does_not_load_illustrator(engine, make_photos):
    loads = []
    studio = Studio(models=ModelProvider(Settings(), lambda _: engine, loads.append))
    assert studio.tell(make_photos(2)).result().finished
    assert not loads


def test_writer_error_ends_illustration_thread(studio, engine, make_photos):
    engine.script = ["A note.", "Title", "Page one is here.", StorybookError("Gone.")]
    with pytest.raises(StorybookError, match="Gone"):
        studio.tell(make_photos(1), PREDICT).result()
    assert has_thread_exited()


def test_stop_ends_generation_and_illustration(studio, engine, illustrator, make_photos):
    engine.delay = 0.02
    job = studio.tell(make_photos(1), PREDICT.but(pages=12))
    wait_until(lambda: illustrator.requests)
    job.stop()
    wait_until(lambda: job.done)
    assert has_thread_exited()
    assert not job.book.finished


@pytest.mark.model
def test_concurrent_and_sequential_drawing_give_same_book(
    real_writer, tmp_path, album, monkeypatch
):
    tiny_settings = create_settings(build_tiny_illustrator(tmp_path))

    def create_book():
        studio = Studio(
            models=ModelProvider(tiny_settings, lambda _: real_writer, load_illustrator)
        )
        return studio.tell(album[:1], PREDICT.but(pages=3)).result()

    sequential_book = create_book()
    monkeypatch.setattr(real_writer, "info", replace(real_writer.info, supports_concurrency=True))
    assert get_page_contents(create_book()) == get_page_contents(sequential_book)
