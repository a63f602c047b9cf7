"""The failures of a request to a model server."""

from storybook.errors import StorybookError


class ServerError(StorybookError):
    """A request to a model server failed. `status_code` is None without an HTTP error status."""

    def __init__(self, message: str, status_code: int | None = None, detail: str = "") -> None:
        super().__init__(message)
        self.status_code = status_code
        self.detail = detail
        """The server's own message, with the API key redacted."""


class RequestRejectedError(ServerError):
    """The server rejects this request's content (HTTP 400, 413 or 422). Others may succeed."""


class ContextOverflowError(RequestRejectedError):
    """The prompt and the reply's token limit exceed the model's context length."""


class ServerSettingsError(ServerError):
    """The URL, model, key or account is wrong, so every request will fail."""


class ImagesUnsupportedError(ServerSettingsError):
    """The model accepts only text."""


class TransientServerError(ServerError):
    """A connection error, a truncated stream or any other HTTP status. A retry may succeed."""
