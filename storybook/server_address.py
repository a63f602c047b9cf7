"""Parsing of model server URLs."""

import ipaddress
from dataclasses import dataclass
from urllib.parse import urlsplit

from storybook.errors import UnavailableError

_HOSTED_API_PATHS = {"api.openai.com": "/v1", "generativelanguage.googleapis.com": "/v1beta/openai"}
_DEFAULT_PORTS = {"http": 80, "https": 443}
_ENDPOINT_SUFFIXES = ("/chat/completions", "/images/generations", "/images/edits", "/models")


@dataclass(frozen=True)
class ServerAddress:
    base_url: str
    """The API root. Equivalent spellings of an address have the same value."""
    host: str
    """The host and port as the user typed them, without credentials."""
    is_loopback: bool


def parse_server_address(url: str) -> ServerAddress:
    """Complete `url` with a scheme and an API path. Raise UnavailableError if it is invalid."""
    url = url.strip()
    default_scheme = "https" if url.partition("/")[0].lower() in _HOSTED_API_PATHS else "http"
    try:
        parts = urlsplit(url if "://" in url else f"{default_scheme}://{url}")
        hostname, port = parts.hostname, parts.port
        if parts.scheme not in _DEFAULT_PORTS or not hostname or len(url.split()) != 1:
            raise ValueError(url)
    except ValueError:
        # The URL is not quoted, because it may contain credentials.
        raise UnavailableError(
            "The server URL is not an http or https address, such as http://127.0.0.1:11434."
        ) from None
    credentials, separator, host = parts.netloc.rpartition("@")
    canonical_host = host.lower()
    if port == _DEFAULT_PORTS[parts.scheme]:
        canonical_host = canonical_host.rpartition(":")[0]
    path = parts.path.rstrip("/")
    for suffix in _ENDPOINT_SUFFIXES:
        path = path.removesuffix(suffix)
    parts = parts._replace(
        netloc=credentials + separator + canonical_host,
        path=path or _HOSTED_API_PATHS.get(hostname, "/v1"),
        fragment="",
    )
    return ServerAddress(parts.geturl(), host, _is_loopback(hostname))


def _is_loopback(hostname: str) -> bool:
    try:
        return ipaddress.ip_address(hostname).is_loopback
    except ValueError:
        return hostname == "localhost"
