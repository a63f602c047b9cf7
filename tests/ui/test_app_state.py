import threading
import weakref
from functools import partial

import pytest

from storybook import Settings
from storybook.jobs.context import raise_if_cancelled
from storybook.jobs.job import Job
from storybook.pipeline.model_provider import ModelProvider
from tests.support.fake_models import FakeEngine
from tests.support.processes import wait_until
from ui.app_state import AppState


@pytest.fixture(autouse=True)
def unlocked_writer(isolated_environment, monkeypatch):
    monkeypatch.delenv("STORYBOOK_WRITER")


@pytest.fixture
def app_state():
    return AppState(ModelProvider(Settings(), lambda _: FakeEngine()))


def select_model(app_state, role, name):
    app_state.change_settings(partial(app_state.settings_store.select_model, role, name))


def test_change_applies_only_after_running_job(app_state):
    started, released = threading.Event(), threading.Event()
    job = Job(lambda: started.set() or (released.wait(30) and app_state.settings.writer))
    app_state.scheduler.submit(job, "owner")
    started.wait(30)
    select_model(app_state, "writer", "duo")
    assert app_state.has_pending_settings()
    released.set()
    assert job.result() == "auto"
    assert wait_until(lambda: app_state.settings.writer == "duo")


@pytest.mark.parametrize(
    ("role", "name", "is_released"), [("writer", "duo", True), ("illustrator", "none", False)]
)
def test_change_releases_only_affected_model(app_state, role, name, is_released):
    app_state.preload_writer().result()
    writer_reference = weakref.ref(app_state.models.get_writer())
    select_model(app_state, role, name)
    wait_until(lambda: getattr(app_state.settings, role) == name)
    app_state.preload_writer().result()
    assert (writer_reference() is None) == is_released
    assert app_state.models.writer_info


def test_change_cancels_download_of_previous_writer():
    is_downloading = threading.Event()

    def load_writer(settings):
        while settings.writer == "auto":
            is_downloading.set()
            threading.Event().wait(0.01)
            raise_if_cancelled()
        return FakeEngine()

    app_state = AppState(ModelProvider(Settings(), load_writer))
    app_state.preload_writer()
    is_downloading.wait(30)
    select_model(app_state, "writer", "compact")
    app_state.preload_writer().result()
    assert app_state.models.writer_info


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, True),
        ({"hosted": True}, False),
        ({"server_url": "http://localhost:8080"}, False),
        ({"image_server_url": "http://localhost:8080"}, False),
    ],
)
def test_photos_are_local_only_without_any_server(fields, expected):
    assert Settings(**fields).keeps_photos_local == expected
