"""Request filtering, and a login for clients that cannot keep cookies."""

import hmac
import ipaddress
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from storybook import limits

from .signed_urls import PREFIX

_DISABLED_ROUTES = tuple(
    f"/gradio_api/{name}" for name in ("file", "proxy", "process_recording", "deep_link")
)
_MAX_CALL_BYTES = 2_000_000


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


class RequestFilterMiddleware:
    """Rejects Gradio's file routes, oversized bodies, and requests from other sites or hosts."""

    def __init__(self, app: ASGIApp, *, same_origin_only: bool, loopback_only: bool) -> None:
        self._app = app
        self._same_origin_only = same_origin_only
        self._loopback_only = loopback_only

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_frame_options(message: Message) -> None:
            if message["type"] == "http.response.start" and self._same_origin_only:
                MutableHeaders(scope=message)["X-Frame-Options"] = "SAMEORIGIN"
            await send(message)

        app = self._app
        if scope["type"] == "http" and (reason := self._get_rejection_reason(scope)):
            app = PlainTextResponse(reason, 403)
        elif scope["type"] == "http":
            app = RequestBodyLimitMiddleware(app, _get_max_body_bytes(scope))
        await app(scope, receive, send_with_frame_options)

    def _get_rejection_reason(self, scope: Scope) -> str | None:
        headers = Headers(scope=scope)
        if any(route in scope["path"] for route in _DISABLED_ROUTES):
            return "This route is disabled."
        # With DNS rebinding, another site's host name resolves to 127.0.0.1 and is same-origin.
        hostname = urlsplit(f"//{headers.get('host', '')}").hostname or ""
        if self._loopback_only and not is_loopback(hostname):
            return "Open the app at 127.0.0.1 or localhost."
        if self._same_origin_only and _is_cross_site(scope["method"], headers):
            return "Cross-site requests are not allowed."
        return None


class BearerLoginMiddleware:
    """Treats `Authorization: Bearer PASSWORD` as a Gradio login session."""

    def __init__(self, app: ASGIApp, username: str, password: str) -> None:
        self._app = app
        self._username = username
        self._expected_header = f"Bearer {password}".encode()
        self._session_token = secrets.token_urlsafe(32)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        header = dict(scope.get("headers", ())).get(b"authorization", b"")
        if hmac.compare_digest(header, self._expected_header):
            gradio_app = scope["app"]
            gradio_app.tokens[self._session_token] = self._username
            cookie = f"access-token-{gradio_app.cookie_id}={self._session_token}"
            MutableHeaders(scope=scope)["cookie"] = cookie
        await self._app(scope, receive, send)


def _get_max_body_bytes(scope: Scope) -> int:
    if f"/{PREFIX}/upload/" in scope["path"]:  # The route validates the declared length.
        return int(Headers(scope=scope).get("content-length", _MAX_CALL_BYTES))
    is_api_upload = scope["path"].endswith("/gradio_api/upload")
    return _MAX_CALL_BYTES + (limits.MAX_PHOTO_BYTES if is_api_upload else 0)


def _is_cross_site(method: str, headers: Headers) -> bool:
    if site := headers.get("sec-fetch-site"):
        is_navigation = method == "GET" and headers.get("sec-fetch-mode") == "navigate"
        return site not in ("same-origin", "none") and not is_navigation
    origin = headers.get("origin")
    return origin is not None and urlsplit(origin).netloc != headers.get("host")
