import json
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from storybook.errors import StorybookError, UnavailableError
from storybook.runtime.server_errors import RequestRejectedError
from storybook.settings import Settings
from storybook.writer.engine import (
    OutOfTokensError,
    SamplingParams,
    create_user_message,
    generate_text,
)
from tests.support.fake_models import FakeEngine
from train.inference import cached_engine
from train.inference.cached_engine import CachedEngine, load_cached_engine
from train.options import CacheOptions

PROMPT = [create_user_message("Hello")]
SAMPLING = SamplingParams(9)


@pytest.fixture
def echo_server(monkeypatch):
    """Responds with each of `error_statuses` in order, and then echoes the prompt."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.authorizations.append(self.headers["Authorization"])
            self.send_response(server.error_statuses.pop(0) if server.error_statuses else 200)
            self.send_header("x-should-retry", "false")
            self.end_headers()
            delta = {"content": request["messages"][0]["content"]}
            chunk = {"choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}]}
            self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())

        def log_message(self, *_):
            pass

    monkeypatch.setattr(cached_engine, "RETRY_DELAYS_SECONDS", (0, 0))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.error_statuses, server.authorizations = [], []
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture
def connect_engine(echo_server, tmp_path):
    options = CacheOptions(output=tmp_path / "out.jsonl", parallel=4)
    url = f"http://127.0.0.1:{echo_server.server_port}"
    return lambda: load_cached_engine(Settings(), options, "model", url)


def test_truncated_reply_is_cached(tmp_path):
    engine = FakeEngine([("One two", OutOfTokensError())])
    for _ in range(2):
        with pytest.raises(OutOfTokensError):
            list(CachedEngine(engine, tmp_path).generate_stream(PROMPT, SAMPLING))
    assert generate_text(CachedEngine(engine, tmp_path), PROMPT, SAMPLING) == "One two"
    assert len(engine.requests) == 1


def test_cache_key_depends_on_weights_image_and_seed(tmp_path, make_photos):
    engine = FakeEngine(list("abcde"))
    first, second = make_photos(2)
    requests = [("", first, 0), ("new", first, 0), ("", second, 0), ("", first, 1), ("", first, 0)]
    replies = [
        generate_text(
            CachedEngine(engine, tmp_path, weights_version),
            [create_user_message(image_path)],
            SamplingParams(9, seed=seed),
        )
        for weights_version, image_path, seed in requests
    ]
    assert replies == list("abcda")


def test_cache_key_ignores_fields_added_to_sampling_params(tmp_path):
    @dataclass(frozen=True)
    class ExtendedSamplingParams(SamplingParams):
        added_field: int = 0

    engine = CachedEngine(FakeEngine(["first", "second"]), tmp_path)
    generate_text(engine, PROMPT, SAMPLING)
    assert generate_text(engine, PROMPT, ExtendedSamplingParams(9)) == "first"


@pytest.mark.parametrize(
    ("replies", "expected"),
    [(["no", ("1", OutOfTokensError()), "2"], 2), (["x", "y", "z", "4"], None)],
)
def test_generate_and_parse_makes_three_attempts(tmp_path, replies, expected):
    def parse_integer(reply):
        return int(reply) if reply.isdigit() else None

    engine = CachedEngine(FakeEngine(replies), tmp_path)
    assert engine.generate_and_parse(PROMPT, SAMPLING, parse_integer) == expected


def test_transient_errors_are_retried(echo_server, connect_engine):
    echo_server.error_statuses += [503, 429]
    assert generate_text(connect_engine(), PROMPT, SAMPLING) == "Hello"
    assert len(echo_server.authorizations) == 3


@pytest.mark.parametrize(("teacher_key", "expected"), [("teacher", "teacher"), ("", "none")])
def test_server_never_receives_app_key(
    echo_server, connect_engine, monkeypatch, teacher_key, expected
):
    monkeypatch.setenv("STORYBOOK_SERVER_KEY", "app")
    monkeypatch.setenv("STORYBOOK_TEACHER_KEY", teacher_key)
    generate_text(connect_engine(), PROMPT, SAMPLING)
    assert echo_server.authorizations == [f"Bearer {expected}"]


@pytest.mark.parametrize(
    ("status", "request_count", "error_type"),
    [(400, 1, RequestRejectedError), (401, 1, UnavailableError), (500, 3, UnavailableError)],
)
def test_server_error_is_raised_and_not_cached(
    echo_server, connect_engine, status, request_count, error_type
):
    echo_server.error_statuses += [status] * request_count
    engine = connect_engine()
    with pytest.raises(StorybookError) as raised:
        generate_text(engine, PROMPT, SAMPLING)
    assert (raised.type, len(echo_server.authorizations)) == (error_type, request_count)
    assert generate_text(engine, PROMPT, SAMPLING) == "Hello"


def test_map_preserves_order_of_concurrent_requests(connect_engine):
    engine = connect_engine()
    texts = [str(index) for index in range(11)]
    replies = engine.map(
        lambda text: generate_text(engine, [create_user_message(text)], SAMPLING), texts
    )
    assert list(replies) == texts
