import os
from pathlib import Path

import hypothesis
import pytest
from PIL import Image

from storybook import Settings, Studio
from storybook.library import Library
from storybook.pipeline.model_provider import ModelProvider
from tests.support.fake_models import FakeEngine, FakeIllustrator
from tests.support.processes import ROOT

hypothesis.settings.register_profile(
    "quick", derandomize=True, max_examples=60, deadline=None, database=None
)
hypothesis.settings.load_profile("quick")


@pytest.fixture(autouse=True)
def isolated_environment(tmp_path, monkeypatch):
    """Hide the user's library and settings from every test."""
    for name in [name for name in os.environ if name.startswith("STORYBOOK_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("STORYBOOK_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("STORYBOOK_SETTINGS_FILE", str(tmp_path / "config" / "settings.json"))
    monkeypatch.setenv("STORYBOOK_WRITER", "compact")


@pytest.fixture(scope="session")
def shared_data():
    directory = ROOT.parent / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("needs the reference data in ../shared")
    return directory


@pytest.fixture(scope="session")
def album():
    """Five real photos."""
    return sorted((ROOT / "assets/examples/wildlife-park").glob("*.jpg"))


@pytest.fixture
def make_photos(tmp_path):
    def create_photos(count) -> list[Path]:
        paths = [tmp_path / f"photo{number}.png" for number in range(count)]
        for number, path in enumerate(paths):
            Image.new("RGB", (64, 48), (number * 37 % 256, number * 2, 90)).save(path)
        return paths

    return create_photos


@pytest.fixture
def library(tmp_path):
    return Library(tmp_path / "home")


@pytest.fixture
def engine():
    return FakeEngine()


@pytest.fixture
def illustrator():
    return FakeIllustrator()


@pytest.fixture
def studio(engine, illustrator):
    """The real studio and library, with fake models."""
    return Studio(models=ModelProvider(Settings(), lambda _: engine, lambda _: illustrator))


@pytest.fixture(scope="session")
def real_writer():
    """The compact preset with its shipped adapter, loaded once per session."""
    from storybook.pipeline.model_provider import load_writer

    return load_writer(Settings(writer="compact", adapter="auto", server_url=None))


@pytest.fixture
def real_studio(real_writer):
    return Studio(models=ModelProvider(Settings(illustrator="none"), lambda _: real_writer))
