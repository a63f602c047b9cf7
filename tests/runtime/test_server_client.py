import traceback

import pytest

from storybook.errors import UnavailableError
from storybook.jobs.job import Job
from storybook.jobs.scheduler import JobScheduler
from storybook.runtime.server_client import ServerClient
from storybook.runtime.server_errors import ServerSettingsError
from storybook.server_address import parse_server_address
from tests.support.mock_openai_server import MockResponse, build_error, run_mock_server
from tests.support.processes import wait_until

KEY = "sk-private-0123456789"


def send_request(server, key=KEY):
    return ServerClient(server.url, key).call(
        lambda api: api.post("/test", cast_to=object, body={})
    )


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("localhost:11434", "http://localhost:11434/v1"),
        (" HTTP://LocalHost:80/v1/ ", "http://localhost/v1"),
        ("http://[::1]:8080/v1/chat/completions", "http://[::1]:8080/v1"),
        ("api.openai.com", "https://api.openai.com/v1"),
        (
            "https://generativelanguage.googleapis.com",
            "https://generativelanguage.googleapis.com/v1beta/openai",
        ),
    ],
)
def test_parse_server_address_completes_url(url, expected):
    assert parse_server_address(url).base_url == expected


@pytest.mark.parametrize("url", ["", "ftp://localhost", "localhost:port", "http://[", "a b"])
def test_parse_server_address_rejects_invalid_url(url):
    with pytest.raises(UnavailableError, match="not an http or https address"):
        parse_server_address(url)


@pytest.mark.parametrize(
    "rate_limit",
    [
        build_error("Rate limit reached", 429, {"Retry-After": "0"}),
        MockResponse([{"error": {"details": [{"retryDelay": "0.001s"}]}}], 429),
        build_error("Loading model", 503, {"Retry-After-Ms": "1"}),
    ],
)
def test_call_retries_while_server_is_busy(rate_limit):
    responses = iter([*[rate_limit] * 5, MockResponse({"done": True})])
    with run_mock_server(lambda _: next(responses)) as server:
        assert send_request(server) == {"done": True}


def test_exhausted_account_is_not_retried():
    response = build_error("You exceeded your current quota", 429, code="insufficient_quota")
    with run_mock_server(lambda _: response) as server, pytest.raises(ServerSettingsError):
        send_request(server)
    assert len(server.requests) == 1


def test_rate_limit_delay_is_reported_and_cancellable():
    response = build_error("Rate limit reached", 429, {"Retry-After": "100"})
    with run_mock_server(lambda _: response) as server:
        job = Job(lambda: send_request(server))
        JobScheduler(1).submit(job, "owner")
        wait_until(lambda: job.progress and "Retrying in 100 seconds" in job.progress.label)
        job.stop()
        assert wait_until(lambda: job.done)


def test_redirect_is_not_followed():
    with run_mock_server() as other_server:
        redirect = MockResponse({}, 307, {"Location": f"http://{other_server.url}/v1/test"})
        with (
            run_mock_server(lambda _: redirect) as server,
            pytest.raises(ServerSettingsError, match="redirect"),
        ):
            send_request(server)
    assert not other_server.requests


def test_loopback_request_bypasses_proxy(monkeypatch):
    with run_mock_server() as proxy, run_mock_server(lambda _: MockResponse({})) as server:
        monkeypatch.setenv("http_proxy", f"http://{proxy.url}")
        monkeypatch.setenv("no_proxy", "")
        send_request(server)
    assert not proxy.requests


def test_error_omits_key_that_server_echoes():
    response = build_error(f"Incorrect API key provided: {KEY} or sk-priv*****6789.", 401)
    with (
        run_mock_server(lambda _: response) as server,
        pytest.raises(ServerSettingsError) as raised,
    ):
        send_request(server)
    assert "sk-priv" not in "".join(traceback.format_exception(raised.value))


def test_request_omits_openai_environment_variables(monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Authorization: ambient\nX-Api-Key: ambient")
    with run_mock_server(lambda _: MockResponse({})) as server:
        send_request(server, key=None)
    assert "ambient" not in str(server.requests[0].headers)
