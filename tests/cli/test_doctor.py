import json

import pytest
from typer.testing import CliRunner

from storybook import Settings
from storybook.cli import app
from storybook.errors import StorybookError
from storybook.stored_settings import SettingsStore
from tests.support.mock_openai_server import build_error, run_mock_server
from tests.support.mock_services import ANSWER, respond_as_gemini

KEY = "sk-stored-secret"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.delenv("STORYBOOK_WRITER")
    with run_mock_server(respond_as_gemini) as server:
        SettingsStore(Settings()).save_server("writer", server.url, "model", KEY)
        yield server


def test_doctor_reports_stored_server_and_its_reply_without_key(server):
    result = CliRunner().invoke(app, ["doctor", "--json"])
    report = json.loads(result.stdout)
    assert report["models"]["writer"]["selected"]["label"] == f"model on {server.url}"
    assert report["generation"]["text"] == ANSWER
    assert KEY not in result.output


def test_doctor_prints_facts_and_fails_if_generation_fails(server):
    server.respond = lambda _: build_error(f"Incorrect API key provided: {KEY}", 401)
    result = CliRunner().invoke(app, ["doctor"])
    assert result.exit_code == 1
    assert f"Library: {Settings().home}" in result.stdout
    assert "Test: failed" in result.stdout
    assert KEY not in result.output


def test_doctor_reports_invalid_device_as_user_error(monkeypatch):
    monkeypatch.setenv("STORYBOOK_DEVICE", "abacus")
    error = CliRunner().invoke(app, ["doctor", "--no-generate"]).exception
    assert isinstance(error, StorybookError)
    assert "abacus" in str(error)
