import shutil
from dataclasses import replace
from html import unescape
from unittest.mock import Mock

import pytest

from storybook import Request
from storybook.jobs.context import cancel_when
from ui import examples, rebuild_examples, samples


@pytest.mark.parametrize("is_same_captioner", [True, False])
def test_cached_captions_are_used_only_for_their_captioner(studio, engine, is_same_captioner):
    captions = examples.read_album_captions()
    if is_same_captioner:
        engine.info = replace(engine.info, captioner=captions.caption_key)
    photos = examples.add_album(studio.library, "wildlife-park")
    book = studio.create_book(photos, Request()).result()
    descriptions = [page.description for page in book.pages]
    assert (descriptions == captions.albums["wildlife-park"]) == is_same_captioner


def test_every_example_photo_has_a_caption():
    assert {
        name: sum(map(bool, texts)) for name, texts in examples.read_album_captions().albums.items()
    } == {name: len(examples.list_album_photos(name)) for name in examples.list_album_names()}


@pytest.mark.parametrize("sample", samples.load_samples().values(), ids=lambda sample: sample.name)
def test_sample_is_unedited_labelled_and_credited(sample):
    book = sample.read_book()
    assert book.finished
    assert book.request == sample.request
    assert {(page.author, page.earlier_texts) for page in book.pages} == {("model", ())}
    html = unescape(samples.render_sample(sample.name).decode())
    assert all(text in html for text in (book.title, sample.credit, samples.SAMPLE_BYLINE))


def test_rebuild_writes_books_captions_and_pdf(studio, tmp_path, monkeypatch):
    directory = shutil.copytree(samples.SAMPLES_DIRECTORY, tmp_path / "samples")
    monkeypatch.setattr(samples, "SAMPLES_DIRECTORY", directory)
    monkeypatch.setattr(samples, "render_sample", samples.render_sample.__wrapped__)
    monkeypatch.setattr(examples, "CAPTIONS_PATH", tmp_path / "captions.json")
    monkeypatch.setattr(rebuild_examples, "_PDF_PATH", tmp_path / "sample.pdf")
    monkeypatch.setattr("storybook.studio.ModelProvider", lambda _: studio.models)
    rebuild_examples.main()
    assert {sample.read_book().writer for sample in samples.load_samples().values()} == {"fake"}
    assert examples.read_album_captions().caption_key == "fake"
    test_every_example_photo_has_a_caption()
    assert (tmp_path / "sample.pdf").read_bytes().startswith(b"%PDF")


def test_prefill_albums_caches_each_title_prompt_until_a_job_waits(studio, engine):
    caption_key = examples.read_album_captions().caption_key
    engine.info = replace(engine.info, captioner=caption_key, template="format-2")
    engine.prefill = Mock()
    with cancel_when(lambda: engine.prefill.call_count == 2):
        examples.prefill_albums(studio.models)
    assert engine.prefill.call_count == 2
    photos = examples.add_album(studio.library, examples.list_album_names()[1])
    studio.create_book(photos, Request()).result()
    prefilled_parts, sent_parts = (
        [part if isinstance(part, str) else None for part in message.parts]
        for [message] in (engine.prefill.call_args.args[0], engine.requests[0])
    )
    assert prefilled_parts == sent_parts
