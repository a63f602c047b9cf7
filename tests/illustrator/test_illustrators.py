"""The Illustrator contract, for both implementations, on tiny pipelines."""

from dataclasses import replace
from typing import get_args
from unittest.mock import Mock

import pytest
import torch
from PIL import Image

from storybook import Studio
from storybook.book import Request, Style
from storybook.errors import StorybookError
from storybook.events import Progress
from storybook.illustrator.interface import CharacterReference
from storybook.jobs.job import Job
from storybook.pipeline.model_provider import ModelProvider
from tests.support.tiny_models.diffusion import IMAGE_SIZE


@pytest.fixture(params=["sq_illustrator", "klein_illustrator"])
def illustrator(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def inject_decoder_outputs(illustrator):
    """Returns a function that queues constant values to replace the VAE's next outputs."""
    vae = (
        illustrator.pipeline.vae
        if hasattr(illustrator, "pipeline")
        else illustrator.autoencoder.model
    )
    values = []
    hook = vae.decoder.register_forward_hook(
        lambda _, __, pixels: torch.full_like(pixels, values.pop(0)) if values else None
    )
    yield values.extend
    hook.remove()


def test_draw_is_deterministic_for_seed(illustrator, draw_request):
    image = illustrator.draw(draw_request)
    assert (image.size, image.mode) == ((IMAGE_SIZE, IMAGE_SIZE), "RGB")
    illustrator.draw(replace(draw_request, style="ink", original=draw_request.references[0]))
    assert illustrator.draw(draw_request) == image


def test_draw_depends_on_every_request_field(illustrator, draw_request, album):
    changes = [
        {"seed": 8},
        {"scene": "A dog"},
        {"references": (album[0], album[2])},
        {"references": ()},
        {"cast": (CharacterReference("Mia", "red hair"),)},
        {"original": album[3]},
        {"original": album[4]},
        *({"style": style} for style in get_args(Style)),
    ]
    images = {illustrator.draw(replace(draw_request, **change)).tobytes() for change in changes}
    assert len(images) == len(changes)


@pytest.mark.parametrize(
    ("size", "expected_size"),
    [((300, 600), (64, 192)), ((5000, 9), (192, 64)), ((1, 1), (128, 128))],
)
def test_redraw_preserves_photo_orientation(
    illustrator, draw_request, tmp_path, size, expected_size
):
    Image.new("RGB", size, "teal").save(photo := tmp_path / "photo.jpg")
    assert (
        illustrator.draw(replace(draw_request, original=photo, references=(photo,))).size
        == expected_size
    )


def test_draw_emits_progress_for_each_step(illustrator, draw_request):
    job = Job(lambda: illustrator.draw(draw_request))
    job.run()
    steps = [event for event in job if event.page_id == "page"]
    assert steps == [
        Progress("Drawing", step, 4, page_id="page", phase="illustration") for step in range(5)
    ]


def test_draw_stops_within_one_step(illustrator, draw_request):
    expected, forward_calls = illustrator.draw(draw_request), []
    model = (
        illustrator.pipeline.transformer if hasattr(illustrator, "pipeline") else illustrator.unet
    )
    job = Job(lambda: illustrator.draw(draw_request))
    with model.register_forward_hook(lambda *_: forward_calls.append(job.stop())):
        job.run()
    assert len(forward_calls) == 1
    assert illustrator.draw(draw_request) == expected


def test_draw_retries_non_finite_or_black_image_with_new_seed(
    illustrator, draw_request, inject_decoder_outputs
):
    first_image = illustrator.draw(draw_request)
    inject_decoder_outputs([float("nan"), -1.0])
    image = illustrator.draw(draw_request)
    assert image != first_image
    assert image.convert("L").getextrema()[1] > 100


def test_draw_raises_when_every_attempt_is_blank(illustrator, draw_request, inject_decoder_outputs):
    inject_decoder_outputs([-1.0, float("nan"), -0.99])
    with pytest.raises(StorybookError, match="blank in 3 attempts"):
        illustrator.draw(draw_request)


def test_draw_raises_when_every_attempt_is_flagged(illustrator, draw_request, monkeypatch):
    checker = illustrator.safety_checker.model
    monkeypatch.setattr(checker.concept_embeds_weights, "data", torch.full([17], -1.0))
    with pytest.raises(StorybookError, match="safety checker rejected the picture in 3"):
        illustrator.draw(draw_request)


def test_draw_retries_flagged_image(illustrator, draw_request, monkeypatch):
    is_flagged = Mock(side_effect=[True, False])
    monkeypatch.setattr(illustrator.safety_checker, "is_flagged", is_flagged)
    image = illustrator.draw(draw_request)
    first_image, second_image = (call.args[0] for call in is_flagged.mock_calls)
    assert image == second_image != first_image


def test_safety_checker_input_includes_edges_of_wide_image(sq_illustrator):
    image = Image.new("RGB", (704, 384))
    image.paste("white", (0, 0, 100, 384))
    assert (
        sq_illustrator.safety_checker.processor(image, return_tensors="pt").pixel_values.max() > 1
    )


def test_klein_output_depends_on_cast_pictures(klein_illustrator, draw_request, album):
    first, second = (
        replace(draw_request, cast=(CharacterReference("Mia", "", path),)) for path in album[3:]
    )
    assert klein_illustrator.draw(first) != klein_illustrator.draw(second)


@pytest.mark.parametrize("name", ["sq-adapter", "klein"])
def test_studio_illustrates_predicted_pages(tiny_settings, name, engine, album, tmp_path):
    settings = tiny_settings.model_copy(update={"illustrator": name, "home": tmp_path})
    studio = Studio(models=ModelProvider(settings, lambda _: engine))
    book = studio.tell(album[:2], Request(mode="predict", pages=4)).result()
    assert [page.picture.source for page in book.pages] == ["photo"] * 2 + ["drawn"] * 2


def test_draw_has_aspect_ratio_of_frame(illustrator, draw_request):
    assert illustrator.draw(replace(draw_request, aspect_ratio=2)).size == (192, 64)


def test_sq_illustrator_draw_depends_on_extra_context(sq_illustrator, draw_request, album):
    request = replace(draw_request, extra_context=(album[4],))
    assert sq_illustrator.draw(request) != sq_illustrator.draw(draw_request)
