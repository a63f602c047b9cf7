"""JSON Lines reading and writing, validated by pydantic models."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ConfigDict, ValidationError

from storybook.errors import StorybookError, format_validation_error
from storybook.files import atomic_output


class JsonlModel(BaseModel):
    """Base class for the schema of one line. Immutable, and rejects unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    @classmethod
    def read(cls, paths: Iterable[Path]) -> Iterator[Self]:
        """Lazily yield one instance per non-blank line of `paths`."""
        for path in paths:
            with path.open("rb") as stream:
                for line_number, line in enumerate(stream, start=1):
                    try:
                        if text := line.decode("utf-8-sig").strip():
                            yield cls.model_validate_json(text)
                    except UnicodeDecodeError:
                        raise StorybookError(f"{path}, line {line_number}: not UTF-8.") from None
                    except ValidationError as error:
                        message = format_validation_error(error)
                        raise StorybookError(f"{path}, line {line_number}: {message}") from None


def serialize_line(value: BaseModel) -> bytes:
    """Return `value` as one newline-terminated JSON line, without fields at their defaults."""
    return f"{value.model_dump_json(exclude_defaults=True)}\n".encode()


def write_jsonl(values: Iterable[BaseModel], path: Path) -> int:
    """Atomically replace `path` with one line per value, and return the line count."""
    line_count = 0
    with atomic_output(path) as temporary_path, temporary_path.open("wb") as stream:
        for value in values:
            stream.write(serialize_line(value))
            line_count += 1
    return line_count
