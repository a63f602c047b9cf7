import pytest
from playwright.sync_api import expect

from storybook import Settings
from storybook.pipeline.model_provider import ModelProvider, load_writer
from storybook.stored_settings import load_settings
from tests.browser.api_client import Visitor
from tests.support import mock_services
from tests.support.mock_openai_server import run_mock_server
from tests.support.processes import find_free_port
from ui.launch import start_server

KEY = "sk-typed-secret"

pytestmark = pytest.mark.browser


@pytest.fixture
def settings_url(engine, monkeypatch, tmp_path):
    """Start an app with a fake local writer and the real server engine."""
    monkeypatch.delenv("STORYBOOK_WRITER")
    models = ModelProvider(
        Settings(illustrator="none", cache=tmp_path / "cache"),
        lambda settings: load_writer(settings) if settings.server_url else engine,
    )
    app_state, blocks = start_server(models, find_free_port())
    yield f"{blocks.local_url}#settings"
    app_state.close()
    blocks.close()


def test_user_connects_tests_and_leaves_server(settings_url, open_page):
    page = open_page(settings_url)
    page.on("dialog", lambda dialog: dialog.accept())
    writer = page.locator("#writer-settings")
    expect(page.locator("#illustrator-settings")).to_contain_text("STORYBOOK_ILLUSTRATOR")
    expect(page.locator("#illustrator-settings button")).to_have_count(0)

    with run_mock_server(mock_services.respond_as_openai) as server, run_mock_server() as other:
        server.models = ["<b>vision</b>", "text"]
        writer.get_by_text("Connect a model server").click()
        writer.get_by_label("Address").fill(server.url)
        writer.get_by_label("API key").fill(KEY)
        writer.get_by_role("button", name="List its models").click()
        writer.get_by_label("Models on the server").select_option("<b>vision</b>")
        expect(page.locator(".progress-toast:visible")).to_have_count(0)
        writer.get_by_role("button", name="Test").click()
        expect(page.locator("#writer-result")).to_contain_text(mock_services.ANSWER)
        assert load_settings().server_url is None

        writer.get_by_role("button", name="Save and use").click()
        expect(page.locator("#app-status")).to_contain_text(server.url)
        expect(writer.get_by_label("API key")).to_have_value("")
        assert load_settings().server_model == "<b>vision</b>"
        assert load_settings().server_key.get_secret_value() == KEY
        assert KEY not in page.content() + page.evaluate(
            "JSON.stringify([localStorage, sessionStorage])"
        )

        writer.get_by_label("Address").fill(other.url)
        writer.get_by_role("button", name="List its models").click()
        expect(page.locator("#writer-result")).to_contain_text(other.url)
        assert KEY not in str(other.requests[0].headers)

    writer.get_by_role("button", name="Use Compact as the writer").click()
    expect(page.locator("#app-status")).not_to_contain_text("server")
    assert (load_settings().writer, load_settings().server_url) == ("compact", None)


def test_delete_button_removes_cache(settings_url, open_page, tmp_path):
    (entry := tmp_path / "cache" / "writers" / "0123456789abcdef").mkdir(parents=True)
    page = open_page(settings_url)
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete Quantized writers").click()
    expect(page.locator("#storage-settings")).not_to_contain_text("Quantized writers")
    assert not entry.exists()


def test_hosted_app_has_no_settings_handlers(start_app):
    visitor = Visitor(start_app(hosted=True).url)
    handler_names = {*visitor.action_components, *visitor.job_listeners}
    assert not handler_names & {"show_settings", "select_model", "save_server", "check_server"}
    assert "#settings" not in str(visitor.send("GET", "config").json()["components"])


def test_api_lists_no_settings_handlers(start_app):
    response = Visitor(start_app().url).send("GET", "gradio_api/info")
    assert not [name for name in response.json()["named_endpoints"] if "server" in name]
