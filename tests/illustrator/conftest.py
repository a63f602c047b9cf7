import pytest

from storybook import Settings
from storybook.illustrator.interface import IllustrationRequest
from storybook.illustrator.loader import load_illustrator
from tests.support.tiny_models.diffusion import build_klein, build_tiny_illustrator
from tests.support.tiny_models.repositories import create_settings


@pytest.fixture(scope="session")
def tiny_settings(tmp_path_factory) -> Settings:
    directory = tmp_path_factory.mktemp("repositories")
    return create_settings(
        {**build_klein(directory / "klein"), **build_tiny_illustrator(directory)}
    )


@pytest.fixture(scope="session")
def sq_illustrator(tiny_settings):
    return load_illustrator(tiny_settings)


@pytest.fixture(scope="session")
def klein_illustrator(tiny_settings):
    return load_illustrator(tiny_settings.model_copy(update={"illustrator": "klein"}))


@pytest.fixture
def draw_request(album):
    return IllustrationRequest("page", "A cat", "photos", seed=7, references=tuple(album[:2]))
