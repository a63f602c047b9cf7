import stat
import sys

import pytest

from storybook import Settings, Studio
from storybook.errors import StorybookError
from storybook.stored_settings import SettingsStore, load_settings

URL = "http://127.0.0.1:1/v1"
OTHER_URL = "http://127.0.0.1:2/v1"
KEY = "sk-stored-secret"


@pytest.fixture
def store(monkeypatch):
    """A store with a saved writer server."""
    monkeypatch.delenv("STORYBOOK_WRITER")
    store = SettingsStore(Settings())
    store.save_server("writer", URL, "model", KEY)
    return store


def test_studio_uses_stored_settings(store):
    store.select_model("illustrator", "none")
    settings = Studio().settings
    assert (settings.server_url, settings.server_model) == (URL, "model")
    assert (settings.server_key.get_secret_value(), settings.illustrator) == (KEY, "none")


def test_local_model_disables_server_and_keeps_its_key(store):
    store.select_model("writer", "duo")
    assert (load_settings().writer, load_settings().server_url) == ("duo", None)
    store.select_model("writer", "server")
    assert load_settings().server_key.get_secret_value() == KEY


def test_writer_variable_overrides_stored_server(store, monkeypatch):
    monkeypatch.setenv("STORYBOOK_WRITER", "compact")
    assert (load_settings().writer, load_settings().server_url) == ("compact", None)
    with pytest.raises(StorybookError, match="STORYBOOK_WRITER"):
        SettingsStore(Settings()).select_model("writer", "duo")


@pytest.mark.parametrize(
    ("url", "has_key"),
    [
        ("127.0.0.1:1", True),
        (OTHER_URL, False),
        ("https://127.0.0.1:1/v1", False),
        ("http://127.0.0.1:1/other", False),
    ],
)
def test_stored_key_is_used_only_with_its_address(store, monkeypatch, url, has_key):
    assert bool(store.build_connection("writer", url).key) == has_key
    assert not store.build_connection("illustrator", url).key
    monkeypatch.setenv("STORYBOOK_SERVER_URL", url)
    assert bool(load_settings().server_key) == has_key


def test_saving_another_address_deletes_key(store):
    store.save_server("writer", OTHER_URL, "model")
    assert KEY not in store.path.read_text()


def test_delete_server_deletes_key_and_selects_local_writer(store):
    store.delete_server("writer")
    assert KEY not in store.path.read_text()
    assert load_settings().server_url is None


def test_environment_key_is_neither_stored_nor_sent_to_new_address(store, monkeypatch):
    monkeypatch.setenv("STORYBOOK_SERVER_KEY", "sk-environment")
    store = SettingsStore(Settings())
    store.save_server("writer", URL, "other-model")
    assert "sk-environment" not in store.path.read_text()
    with pytest.raises(StorybookError, match="STORYBOOK_SERVER_KEY"):
        store.build_connection("writer", OTHER_URL)


def test_address_with_credentials_is_rejected(store):
    with pytest.raises(StorybookError, match="own field"):
        store.save_server("writer", "http://user:secret@127.0.0.1:2", "model")


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no mode bits")
def test_file_is_readable_only_by_owner(store):
    assert stat.S_IMODE(store.path.stat().st_mode) == 0o600
    assert stat.S_IMODE(store.path.parent.stat().st_mode) == 0o700


def test_default_file_is_outside_library_and_differs_per_library(tmp_path):
    paths = [
        SettingsStore(Settings(home=tmp_path / name, settings_file=None)).path for name in "ab"
    ]
    assert paths[0] != paths[1]
    assert not paths[0].is_relative_to(tmp_path)


def test_hosted_mode_neither_reads_nor_writes_file(store):
    hosted_store = SettingsStore(Settings(hosted=True))
    assert hosted_store.resolve_settings().server_url is None
    with pytest.raises(StorybookError, match="hosted mode"):
        hosted_store.select_model("illustrator", "none")


@pytest.mark.parametrize(
    "content",
    ["{", "[]", '{"models": {"illustrator": "x"}}', '{"servers": {"writer": {"url": "ftp://x"}}}'],
)
def test_damaged_file_is_ignored_with_warning(store, content):
    store.path.write_text(content)
    assert store.resolve_settings() == Settings()
    assert "damaged" in store.get_warning()
