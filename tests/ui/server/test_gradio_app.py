import gradio as gr
import pytest
from fastapi import FastAPI

from storybook import StorybookError


@pytest.fixture(autouse=True)
def forbid_real_launch(monkeypatch):
    """If a guard fails, these tests must not open a port or a tunnel."""
    monkeypatch.setattr(gr.Blocks, "launch", lambda _, **options: options)


@pytest.mark.parametrize("options", [{"server_name": "0.0.0.0"}, {"share": True}])
def test_launch_requires_login_beyond_loopback(create_app, options):
    with pytest.raises(StorybookError, match="STORYBOOK_PASSWORD"):
        create_app().launch(**options)
    assert create_app(password="secret").launch(**options)["auth"] == ("storybook", "secret")


def test_launch_checks_server_name_from_environment(create_app, monkeypatch):
    monkeypatch.setenv("GRADIO_SERVER_NAME", "0.0.0.0")
    with pytest.raises(StorybookError, match="STORYBOOK_PASSWORD"):
        create_app().launch()


@pytest.mark.parametrize("options", [{"auth": None}, {"app_kwargs": {}}, {"ssr_mode": True}])
def test_launch_rejects_options_that_bypass_access_control(create_app, options):
    with pytest.raises(StorybookError, match=next(iter(options))):
        create_app(password="secret").launch(**options)


def test_launch_rejects_reload_mode(create_app, monkeypatch, tmp_path):
    monkeypatch.setenv("GRADIO_WATCH_DIRS", str(tmp_path))
    with pytest.raises(StorybookError, match=r"python app\.py"):
        create_app().launch()


def test_app_cannot_be_mounted(create_app):
    with pytest.raises(StorybookError, match="cannot be mounted"):
        gr.mount_gradio_app(FastAPI(), create_app(), "/books")


def test_app_cannot_be_rendered_in_other_blocks(create_app):
    with pytest.raises(StorybookError, match="cannot be mounted"):
        create_app().render()
