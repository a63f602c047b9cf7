import threading

import pytest

from storybook import Studio
from storybook.book import Request
from storybook.illustrator import components
from storybook.illustrator.interface import IllustrationRequest
from storybook.illustrator.loader import load_illustrator
from storybook.illustrator.style_cache import get_embedding_cache
from storybook.jobs.context import cancel_when
from storybook.library import Library
from storybook.pipeline.illustration_prefetch import (
    prefetch_photo_embeddings,
    should_prefetch_embeddings,
)
from storybook.pipeline.model_provider import ModelProvider
from tests.support.tiny_models.diffusion import build_tiny_illustrator
from tests.support.tiny_models.repositories import create_settings


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    return create_settings(build_tiny_illustrator(tmp_path_factory.mktemp("repositories")))


@pytest.fixture
def pictures(tmp_path):
    return Library(tmp_path / "library").pictures


@pytest.fixture
def photos(pictures, make_photos):
    return [*map(pictures.add_photo, make_photos(3))]


@pytest.fixture
def started_images(monkeypatch):
    """The images for which the encoder was called."""
    images, encode = [], components.ImageEncoder.__call__
    monkeypatch.setattr(
        components.ImageEncoder, "__call__", lambda *args: images.append(args[1]) or encode(*args)
    )
    return images


def draw_image(settings, pictures, photos):
    references = tuple(map(pictures.get_path, photos))
    return load_illustrator(settings).draw(IllustrationRequest("p", "Cat", "photos", 1, references))


@pytest.mark.parametrize(
    ("settings_fields", "request_fields", "expected"),
    [
        ({}, {}, True),
        ({}, {"mode": "generate"}, False),
        ({}, {"illustrate": False}, False),
        ({"illustrator": "none"}, {}, False),
        ({"illustrator": "auto", "image_server_url": "https://images.example/v1"}, {}, False),
        ({"server_url": "https://writer.example/v1"}, {}, False),
        ({"ip_adapter": "nobody/not-downloaded"}, {}, False),
        ({"ip_adapter": "/no/such/directory"}, {}, False),
    ],
)
def test_embeddings_are_prefetched_only_for_downloaded_local_illustrator(
    settings, settings_fields, request_fields, expected
):
    request = Request(**{"mode": "predict", **request_fields})
    changed_settings = settings.model_copy(update=settings_fields)
    assert should_prefetch_embeddings(changed_settings, request) == expected


def test_prefetch_removes_encoding_from_draw_and_keeps_image(
    settings, pictures, photos, started_images
):
    prefetch_photo_embeddings(settings, pictures, photos)
    assert len(started_images) == 3
    image = draw_image(settings, pictures, photos)
    assert len(started_images) == 3
    get_embedding_cache.cache_clear()
    assert draw_image(settings, pictures, photos) == image


def test_prefetch_yields_within_image_and_keeps_completed_ones(
    settings, pictures, photos, started_images
):
    with cancel_when(lambda: len(started_images) == 2):
        prefetch_photo_embeddings(settings, pictures, photos)
    assert len(started_images) == 2
    prefetch_photo_embeddings(settings, pictures, photos)
    assert len(started_images) == 4
    assert started_images[1] == started_images[2]


def test_studio_embeds_after_captions_and_yields_to_next_prefetch(
    settings, engine, make_photos, monkeypatch, tmp_path
):
    models = ModelProvider(settings.model_copy(update={"home": tmp_path}), lambda _: engine)
    studio = Studio(models=models)
    photos = [*map(studio.library.pictures.add_photo, make_photos(2))]
    is_encoding, can_continue, embeddings = threading.Event(), threading.Event(), []
    encode = components.ImageEncoder.__call__

    def encode_when_allowed(encoder, image):
        is_encoding.set()
        assert can_continue.wait(60)
        embeddings.append(embedding := encode(encoder, image))
        return embedding

    monkeypatch.setattr(components.ImageEncoder, "__call__", encode_when_allowed)
    studio.prefetch_captions(photos, Request(mode="predict")).result()
    assert is_encoding.wait(60)
    next_job = studio.prefetch_captions(photos)
    can_continue.set()
    next_job.result()
    assert not embeddings
