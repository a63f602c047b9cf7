"""Signed tokens and URLs. A client can reach a file only through a URL that it was given."""

import secrets

from itsdangerous import BadData, URLSafeSerializer

PREFIX = "storybook"
STATIC_URL = f"{PREFIX}/static"
SIGN_OUT_URL = f"{PREFIX}/sign-out"


class UrlSigner:
    """A token is valid for one `route`, until the process exits."""

    def __init__(self) -> None:
        self._serializer = URLSafeSerializer(secrets.token_bytes(32))

    def create_token(self, route: str, *claims: str | int) -> str:
        return self._serializer.dumps(list(map(str, claims)), salt=route)

    def sign_url(self, route: str, *claims: str | int) -> str:
        """Return a relative URL for `route` that carries `claims`."""
        return f"{PREFIX}/{route}/{self.create_token(route, *claims)}"

    def verify_token(self, route: str, token: str) -> list[str] | None:
        """Return the claims in `token`, or None if it was not signed for `route`."""
        try:
            return list(self._serializer.loads(token, salt=route))
        except BadData:
            return None
