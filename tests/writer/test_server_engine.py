import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from storybook import Book, Page, Request, Settings, Studio
from storybook.events import Words
from storybook.runtime.hub import download_model
from storybook.runtime.server_errors import (
    RequestRejectedError,
    ServerError,
    ServerSettingsError,
    TransientServerError,
)
from storybook.writer.engine import OutOfTokensError, SamplingParams, create_user_message
from storybook.writer.loader import MODEL_FILES
from storybook.writer.server_engine import ServerEngine
from tests.support.mock_openai_server import build_chunk, run_mock_server
from tests.support.processes import find_free_port, is_listening, wait_until

ERROR_BODY = '{"error": {"message": "the reason"}}'
PARTIAL_REPLY = build_chunk("We left. It rained. Then")


@pytest.fixture
def server():
    with run_mock_server() as server:
        yield server


@pytest.fixture
def server_studio(server):
    settings = Settings(server_url=server.url, server_model="model", illustrator="none")
    return Studio(settings.model_copy(update={"prompt_template": "format-1"}))


def request_chunks(url, content="Hello", model="model"):
    engine = ServerEngine(url, model)
    return list(engine.generate_stream([create_user_message(content)], SamplingParams(9)))


@pytest.mark.parametrize(
    ("status", "error_type"),
    [
        (400, RequestRejectedError),
        (413, RequestRejectedError),
        (401, ServerSettingsError),
        (404, ServerSettingsError),
        (429, TransientServerError),
        (503, TransientServerError),
    ],
)
def test_http_status_determines_error_type(server, status, error_type):
    server.status, server.body = status, ERROR_BODY
    with pytest.raises(error_type, match="the reason") as raised:
        request_chunks(server.url)
    assert raised.value.status_code == status


@pytest.mark.parametrize(
    ("body", "error_type", "message"),
    [
        (PARTIAL_REPLY, TransientServerError, "disconnected"),
        (build_chunk("We left", "abort"), TransientServerError, "disconnected"),
        (f"data: {ERROR_BODY}\n\n", TransientServerError, "the reason"),
        (build_chunk("We left", "content_filter"), RequestRejectedError, "filtered"),
        (build_chunk("We left", "length"), OutOfTokensError, None),
    ],
)
def test_incomplete_stream_raises(server, body, error_type, message):
    server.body = body
    with pytest.raises(error_type, match=message):
        request_chunks(server.url)


@pytest.mark.parametrize(
    "ending",
    ["", build_chunk("", "abort"), build_chunk("", "error"), f"data: {ERROR_BODY}\n\n", "data: {"],
)
def test_server_failure_leaves_page_blank_with_partial_text_in_history(
    server, server_studio, ending
):
    book = Book(title="Rain", pages=(Page(scene="A wet road."),))
    server_studio.library.add(book)
    server.body = PARTIAL_REPLY + ending
    with pytest.raises(ServerError):
        server_studio.finish(book.id).result()
    saved_book = server_studio.library.get(book.id)
    assert not saved_book.finished
    assert saved_book.pages[0].text == ""
    assert [version.text for version in saved_book.pages[0].earlier_texts] == [
        "We left. It rained."
    ]


def test_request_has_image_and_omits_openai_api_key(server, monkeypatch, album):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-private")
    server.body = build_chunk("Hi.", "stop")
    assert request_chunks(server.url, album[0]) == ["Hi."]
    headers, body = server.received
    assert "sk-private" not in str(headers)
    assert b"data:image/jpeg" in body


def test_stop_does_not_wait_for_stalled_server(server, server_studio, album):
    server.body = None
    job = server_studio.tell(album[:1])
    wait_until(lambda: server.received)
    job.stop()
    assert wait_until(lambda: job.done)


@pytest.fixture
def served_model(tmp_path):
    """A real model, configured to encode an image as 1 tile instead of 17."""
    directory = tmp_path / "model"
    shutil.copytree(download_model("HuggingFaceTB/SmolVLM-256M-Instruct", MODEL_FILES), directory)
    path = directory / "preprocessor_config.json"
    path.write_text(json.dumps({**json.loads(path.read_bytes()), "do_image_splitting": False}))
    return str(directory)


@pytest.mark.model
@pytest.mark.slow
def test_real_server_killed_during_rewrite_leaves_page_text_unchanged(served_model, album):
    port = find_free_port()
    settings = Settings(server_url=f"http://127.0.0.1:{port}", server_model=served_model)
    request = Request(kind="picture-book", ages="0-3", seed=1)
    command = [Path(sys.executable).with_name("transformers"), "serve", "--port", str(port)]
    command += ["--host", "127.0.0.1", "--device", "cpu", "--dtype", "float32"]
    with subprocess.Popen(command) as process:
        try:
            wait_until(lambda: is_listening(port), 120)
            with pytest.raises(ServerError, match="refused"):
                request_chunks(settings.server_url, model="/no/such/model")
            studio = Studio(settings)
            book = studio.tell(album[1:2], request).result()
            assert book.finished
            with pytest.raises(TransientServerError, match="disconnected"):
                for event in studio.rewrite(book.id, book.pages[0].id):
                    if isinstance(event, Words):
                        process.kill()
            assert studio.library.get(book.id).pages[0].text == book.pages[0].text
        finally:
            process.kill()


def test_use_model_defaults_omits_sampling_settings(server):
    server.body = build_chunk("Hello", "stop")
    sampling = SamplingParams(9, use_model_defaults=True)
    list(ServerEngine(server.url, "model").generate_stream([create_user_message("Hi")], sampling))
    assert not {"temperature", "top_p"} & json.loads(server.received[1]).keys()
