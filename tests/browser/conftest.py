import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from storybook import Settings
from storybook.pipeline.model_provider import ModelProvider
from tests.support.processes import ROOT, find_free_port, is_listening, wait_until
from ui.app_state import AppState
from ui.launch import start_server

expect.set_options(timeout=20_000)


@dataclass
class App:
    url: str
    app_state: AppState


@pytest.fixture(scope="package")
def browser():
    """Launch the system's Chromium or Chrome, or else Playwright's own."""
    names = ("chromium", "chromium-browser", "google-chrome")
    with sync_playwright() as playwright:
        path = next(filter(None, map(shutil.which, names)), None)
        browser = playwright.chromium.launch(executable_path=path)
        yield browser
        browser.close()


@pytest.fixture
def open_page(browser):
    """Open a URL in a new profile. A script error or an external request fails the test."""
    contexts, errors = [], []

    def record_external_request(request):
        url_parts = urlsplit(request.url)
        if url_parts.scheme.startswith("http") and url_parts.hostname != "127.0.0.1":
            errors.append(request.url)

    def open_page(url, **options):
        contexts.append(
            browser.new_context(**{"viewport": {"width": 1200, "height": 900}, **options})
        )
        page = contexts[-1].new_page()
        page.on("pageerror", errors.append)
        page.on("request", record_external_request)
        page.goto(url)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert not errors


@pytest.fixture
def start_app(engine, illustrator):
    """Start the real app in this process, with fake models."""
    servers = []

    def start_app(**settings):
        models = ModelProvider(Settings(**settings), lambda _: engine, lambda _: illustrator)
        servers.append(start_server(models, find_free_port()))
        app_state, blocks = servers[-1]
        return App(blocks.local_url, app_state)

    yield start_app
    for app_state, blocks in servers:
        app_state.close()
        blocks.server.force_exit = True
        blocks.close(verbose=False)


@pytest.fixture
def app(start_app):
    return start_app()


@pytest.fixture
def hosted_app(start_app):
    return start_app(hosted=True, visitor_megabytes=5)


@pytest.fixture
def page(app, open_page):
    return open_page(app.url)


@pytest.fixture
def book(studio, make_photos):
    return studio.tell(make_photos(3)).result()


@pytest.fixture
def book_page(app, open_page, book):
    return open_page(f"{app.url}#book/{book.id}")


@pytest.fixture
def launch_app():
    """Run `python app.py`, as a user would."""

    @contextmanager
    def launch_app(**environment):
        port = find_free_port()
        environment = {**os.environ, "GRADIO_SERVER_PORT": str(port), **environment}
        with subprocess.Popen([sys.executable, "app.py"], cwd=ROOT, env=environment) as process:
            try:
                wait_until(lambda: is_listening(port) or process.poll() is not None, seconds=90)
                yield f"http://127.0.0.1:{port}/"
            finally:
                process.kill()

    return launch_app
