import secrets

import pytest
from gradio_client import Client
from PIL import ExifTags, Image

from storybook import Settings
from storybook.pipeline.model_provider import ModelProvider
from tests.support.processes import find_free_port
from ui.server.gradio_app import StorybookApp


@pytest.fixture
def create_app(engine, illustrator):
    """Return a factory of apps with fake models. Launched apps are closed after the test."""
    apps = []

    def create_app(**settings):
        models = ModelProvider(Settings(**settings), lambda _: engine, lambda _: illustrator)
        apps.append(StorybookApp(models))
        return apps[-1]

    yield create_app
    for app in apps:
        app.app_state.close()
        if app.is_running:
            app.server.force_exit = True
            app.close(verbose=False)


@pytest.fixture
def launch_app(create_app):
    def launch_app(**settings):
        app = create_app(**settings)
        app.launch(server_port=find_free_port(), prevent_thread_lock=True, quiet=True)
        return app

    return launch_app


@pytest.fixture
def connect_client():
    clients = []

    def connect_client(app, **options):
        clients.append(Client(app.local_url, verbose=False, analytics_enabled=False, **options))
        return clients[-1]

    yield connect_client
    for client in clients:
        client.close()


@pytest.fixture
def visitor_key():
    return secrets.token_hex(16)


@pytest.fixture
def gps_photo(tmp_path):
    """A JPEG whose GPS metadata contains b"GPS-MARKER"."""
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSMapDatum] = "GPS-MARKER"
    path = tmp_path / "located.jpg"
    Image.new("RGB", (64, 48), "teal").save(path, exif=exif)
    assert b"GPS-MARKER" in path.read_bytes()
    return path
