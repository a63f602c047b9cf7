"""A fixed seed gives the prompts, per-page seeds, tokens and pixels that 3f3dd76 gave."""

import numpy as np
import pytest
from PIL import Image

from . import scenarios
from .harness import FIXTURE_DIRECTORY, load_expected

MAX_MEAN_PIXEL_ERROR = 1.0


@pytest.mark.parametrize("request_name", scenarios.BOOK_REQUESTS)
def test_tell_sends_recorded_prompts_and_seeds(workspace, request_name):
    assert scenarios.generate_with_server(request_name) == load_expected(f"server-{request_name}")


def test_rewrite_sends_recorded_prompts_and_seeds(workspace):
    assert scenarios.rewrite_with_server() == load_expected("server-rewrite")


@pytest.mark.parametrize("adapter", ["none", "adapter"])
def test_local_writer_generates_recorded_text(model_workspace, adapter):
    assert scenarios.generate_with_local_writer(adapter) == load_expected(f"local-{adapter}")


def test_draw_with_stored_sq_adapter_matches_recorded_image(model_workspace):
    paths = scenarios.draw_with_sq_adapter("sq-adapter"), FIXTURE_DIRECTORY / "expected/drawing.jpg"
    actual, expected = (read_pixels(path) for path in paths)
    assert np.abs(actual - expected).mean() < MAX_MEAN_PIXEL_ERROR


def read_pixels(path):
    with Image.open(path) as image:
        return np.asarray(image, dtype=float)
