"""Exception types, and their formatting as one line for the user."""

import reprlib
import sys
from collections.abc import Callable, Sized

from pydantic import ValidationError


class StorybookError(Exception):
    """An error that the user can usually correct. Displayed as one line, with no traceback."""


class PhotoError(StorybookError):
    """A file cannot be decoded as a photo or exceeds a limit."""


class NotFoundError(StorybookError):
    """A book, page or file does not exist in this library."""


class ConflictError(StorybookError):
    """An edit was based on a revision that has since changed."""


class UnavailableError(StorybookError):
    """A model cannot be downloaded, loaded or reached."""


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error` is a host or GPU allocation failure, without importing torch."""
    torch_error = getattr(sys.modules.get("torch"), "OutOfMemoryError", MemoryError)
    return isinstance(error, (MemoryError, torch_error))


def format_error(error: BaseException) -> str:
    """Return a one-line description of `error` for the user."""
    if isinstance(error, StorybookError):
        return str(error)
    if isinstance(error, ValidationError):
        return format_validation_error(error)
    if is_out_of_memory(error):
        return "The computer ran out of memory. Close other programs or choose a smaller model."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    first_line = next(iter(str(error).strip().splitlines()), "")
    return f"{type(error).__name__}: {first_line}"


_VALIDATION_MESSAGES = {
    "string_too_long": "has {length:,} characters, and the limit is {max_length:,}",
    "string_too_short": "has {length} characters, and the minimum is {min_length}",
    "too_long": "has {length:,} items, and the limit is {max_length:,}",
    "too_short": "has {length} items, and the minimum is {min_length}",
    "less_than_equal": "is {value}, and the maximum is {le}",
    "less_than": "is {value}, and must be less than {lt}",
    "greater_than_equal": "is {value}, and the minimum is {ge}",
    "greater_than": "is {value}, and must be greater than {gt}",
    "literal_error": "is {value}, and must be {expected}",
    "json_invalid": "is not valid JSON: {error}",
    "missing": "is required",
    "missing_argument": "is required",
    "extra_forbidden": "is not a known name",
}


def format_validation_error(
    error: ValidationError, format_field: Callable[[str], str] = str
) -> str:
    """Return one sentence with the field, value and limit of the first failure in `error`.

    `format_field` converts a dotted field path to the name that the user knows.
    """
    failure = error.errors()[0]
    field = format_field(".".join(map(str, failure["loc"])))
    value, parameters = failure["input"], failure.get("ctx", {})
    if template := _VALIDATION_MESSAGES.get(failure["type"]):
        length = len(value) if isinstance(value, Sized) else 0
        message = template.format(value=reprlib.repr(value), length=length, **parameters)
        return f"{field or 'The value'} {message}."
    message = str(parameters.get("error", failure["msg"])).rstrip(".")
    if field and isinstance(value, str | int | float):
        return f"{field} is {reprlib.repr(value)}: {message}."
    return f"{field}: {message}." if field else f"{message}."
