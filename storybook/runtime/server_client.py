"""An OpenAI-compatible client with cancellation, retries and typed errors.

The API has no portable error codes, so this module classifies failures by the server's message.
"""

import queue
import re
import threading
import time
from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from typing import Any

import openai

from storybook.errors import UnavailableError
from storybook.events import Progress
from storybook.jobs.context import emit_event, raise_if_cancelled
from storybook.runtime import server_errors
from storybook.runtime.server_errors import ServerError, TransientServerError
from storybook.server_address import parse_server_address

BUSY_RETRY_DELAYS_SECONDS = (2, 4, 8, 16, 32, 60)
"""After HTTP 429 or 503 with no delay from the server. The sum exceeds a per-minute quota."""
MAX_RETRY_DELAY_SECONDS = 120
_FAILURE_RETRY_DELAY_SECONDS = 0.5
_READ_TIMEOUT_SECONDS = 600  # A server may load its model on the first request.
_POLL_INTERVAL_SECONDS = 0.1
_MAX_DETAIL_CHARACTERS = 300
_ALLOWED_HEADERS = {
    *("accept", "accept-encoding", "authorization", "connection", "content-length"),
    *("content-type", "host", "transfer-encoding", "user-agent"),
}
_CONTEXT_OVERFLOW = re.compile(r"(?i)context[ _](length|size|window)|maximum (model length|number)")
_IMAGES_UNSUPPORTED = re.compile(
    r"(?i)image input is not supported|does not support (image|vision|multimodal)"
    r"|not a multimodal model|image_url is only supported|required for image input"
    r"|image input modality is not enabled"
)
_ACCOUNT_FAILURE = re.compile(r"(?i)insufficient_quota|valid API key|API key (not valid|expired)")
_BODY_RETRY_DELAY = re.compile(r"retryDelay'?\"?: ['\"]([\d.]+)s")
_END_OF_STREAM = object()


class ServerClient:
    def __init__(self, url: str, key: str | None = None) -> None:
        address = parse_server_address(url)
        self.host = address.host
        self._key = (key or "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise UnavailableError(
                "The API key has non-ASCII or control characters. Copy it again."
            )
        # Without explicit values, the SDK would send the credentials in the OPENAI_* variables.
        bearer_token = self._key or "none"
        self._api = openai.OpenAI(
            base_url=address.base_url,
            api_key=bearer_token,
            default_headers={"Authorization": f"Bearer {bearer_token}"},
            timeout=openai.Timeout(_READ_TIMEOUT_SECONDS, connect=5),
            max_retries=0,
            http_client=openai.DefaultHttpxClient(
                follow_redirects=False,  # A redirect would send photos to an unnamed address.
                trust_env=not address.is_loopback,  # As would HTTP_PROXY, for a local server.
                event_hooks={"request": [_remove_ambient_headers]},
            ),
        )

    def list_models(self) -> list[str]:
        """Return the sorted ids of the server's models."""
        page = self.call(lambda api: api.models.list(timeout=30))
        return sorted(str(model.id) for model in page.data or ())

    def call[Result](self, request: Callable[[openai.OpenAI], Result]) -> Result:
        """Return the result of `request`, or raise a subclass of ServerError."""

        def yield_result(api: openai.OpenAI) -> Generator[Result, None, None]:
            yield request(api)

        (result,) = self.stream(yield_result)
        return result

    def stream[Item](
        self, request: Callable[[openai.OpenAI], Generator[Item, None, None]]
    ) -> Generator[Item, None, None]:
        """Yield the items of `request`. A transient failure before the first item is retried."""
        attempt_index = 0
        while True:
            has_output = False
            try:
                with closing(_iterate_on_thread(request(self._api))) as items:
                    for item in items:
                        has_output = True
                        yield item
                return
            except Exception as cause:
                error = self._convert_error(cause)
                delay = _get_retry_delay(cause, attempt_index)
            if has_output or delay is None or not isinstance(error, TransientServerError):
                raise error  # Not chained: the cause may quote the API key.
            if delay >= 1:
                message = f"The server {self.host} is busy. Retrying in {delay:.0f} seconds"
                emit_event(Progress(message, phase="queue"))
            _sleep_unless_cancelled(delay)
            attempt_index += 1

    def create_disconnect_error(self) -> TransientServerError:
        return TransientServerError(
            f"The server {self.host} disconnected before the end of its reply."
        )

    def _convert_error(self, error: Exception) -> ServerError:
        server = f"The server {self.host}"
        if isinstance(error, openai.APIConnectionError):
            return TransientServerError(
                f"{server} cannot be reached, or disconnected. Is it running?"
            )
        if not isinstance(error, openai.APIError):
            return TransientServerError(
                f"{server} disconnected before the end of its reply, or is not OpenAI-compatible."
            )
        status_code = error.status_code if isinstance(error, openai.APIStatusError) else None
        detail = self._redact_key(_extract_message(error.body) or error.message)
        reason = f"{server} refused the request: {detail[:_MAX_DETAIL_CHARACTERS]}"
        error_type: type[ServerError] = TransientServerError
        if status_code and 300 <= status_code < 400:
            error_type = server_errors.ServerSettingsError
            reason = (
                f"{server} answered with a redirect (HTTP {status_code}), which is never followed. "
                "Use the final address, which may start with https."
            )
        elif status_code in (401, 403, 404, 405, 501) or _ACCOUNT_FAILURE.search(str(error.body)):
            error_type = server_errors.ServerSettingsError
        elif _IMAGES_UNSUPPORTED.search(detail):
            error_type = server_errors.ImagesUnsupportedError
        elif status_code != 429 and _CONTEXT_OVERFLOW.search(detail):
            error_type = server_errors.ContextOverflowError
            reason = f"{reason.rstrip('.')}. Raise the server's context length to 16,384 tokens."
        elif status_code in (400, 413, 422):
            error_type = server_errors.RequestRejectedError
        return error_type(reason, status_code, detail)

    def _redact_key(self, text: str) -> str:
        """Remove the key, and OpenAI's partly masked copy of it."""
        text = text.replace(self._key, "[key]") if self._key else text
        return " ".join("[key]" if "****" in word else word for word in text.split())


def find_rejected_parameters(error: ServerError, names: Iterable[str]) -> set[str]:
    """Return those of `names` that the server's message in `error` mentions."""
    return {name for name in names if re.search(rf"\b{name}\b", error.detail)}


def _remove_ambient_headers(request: Any) -> None:
    """Remove headers from OPENAI_ORG_ID, OPENAI_CUSTOM_HEADERS and the SDK's platform report."""
    for name in set(request.headers) - _ALLOWED_HEADERS:
        del request.headers[name]


def _extract_message(body: object) -> str:
    """Return the text of an error body. Gemini wraps its error object in a list."""
    match body:
        case [{"error": error}, *_] | {"error": error}:
            return _extract_message(error)
        case {"message": str(message), "param": str(name)} if name not in message:
            return f"{message} ({name})"
        case {"message": str(message)}:
            return message
    return str(body or "")


def _get_retry_delay(error: Exception, attempt_index: int) -> float | None:
    """Return the seconds to wait before the next attempt, or None if there should be none."""
    single_retry_delay = _FAILURE_RETRY_DELAY_SECONDS if attempt_index == 0 else None
    if not isinstance(error, openai.APIStatusError):
        return single_retry_delay if type(error) is openai.APIConnectionError else None
    if error.response.headers.get("x-should-retry") == "false":
        return None
    if error.status_code not in (429, 503):
        return single_retry_delay
    if attempt_index >= len(BUSY_RETRY_DELAYS_SECONDS):
        return None
    headers, body_match = error.response.headers, _BODY_RETRY_DELAY.search(str(error.body))
    for hint, unit_seconds in (
        (headers.get("retry-after-ms"), 0.001),
        (headers.get("retry-after"), 1),
        (body_match and body_match[1], 1),
    ):
        if hint and re.fullmatch(r"\d+(\.\d+)?", hint):
            delay = float(hint) * unit_seconds
            return delay if delay <= MAX_RETRY_DELAY_SECONDS else None
    return BUSY_RETRY_DELAYS_SECONDS[attempt_index]


def _sleep_unless_cancelled(seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while (remaining_seconds := deadline - time.monotonic()) > 0:
        raise_if_cancelled()
        time.sleep(min(remaining_seconds, _POLL_INTERVAL_SECONDS))


def _iterate_on_thread[Item](items: Generator[Item, None, None]) -> Generator[Item, None, None]:
    """Consume `items` on a new thread, so that a stalled server cannot block cancellation."""
    item_queue: queue.SimpleQueue[Any] = queue.SimpleQueue()
    consumer_closed = threading.Event()

    def receive_items() -> None:
        try:
            with closing(items):
                for item in items:
                    if consumer_closed.is_set():
                        return
                    item_queue.put(item)
            item_queue.put(_END_OF_STREAM)
        except Exception as error:
            item_queue.put(error)

    raise_if_cancelled()
    threading.Thread(target=receive_items, name="server", daemon=True).start()
    try:
        while True:
            raise_if_cancelled()
            try:
                item = item_queue.get(timeout=_POLL_INTERVAL_SECONDS)
            except queue.Empty:
                continue
            if item is _END_OF_STREAM:
                return
            if isinstance(item, Exception):
                raise item
            yield item
    finally:
        consumer_closed.set()
