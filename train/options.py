"""Base classes of stage options. A stage is a module with an `Options` class and `run(options)`."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from .data.records import Record, read_records


class StageOptions(BaseModel):
    """Each field is a command-line flag and a recipe key. Its docstring is the help text."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True)

    output: Path
    """The output path."""
    seed: int = Field(default=0, ge=0)


class DataOptions(StageOptions):
    data: list[Path] = Field(min_length=1)
    """JSON Lines files of records."""
    images: Path = Path()
    """The base directory of the records' relative image paths."""
    limit: int | None = Field(default=None, ge=1)
    """The maximum number of records to read."""

    def read_records(self) -> Iterator[Record]:
        return islice(read_records(self.data), self.limit)


class CacheOptions(StageOptions):
    parallel: int = Field(default=4, ge=1, le=256)
    """The maximum number of concurrent requests to a server."""
    cache: Path | None = None
    """The directory of cached replies. Default: `replies`, beside the output."""

    @property
    def cache_directory(self) -> Path:
        return self.cache or self.output.parent / "replies"


class TeacherOptions(CacheOptions):
    teacher: str | None = None
    """A preset, Hub id or directory; with --teacher-url, a model on that server."""
    teacher_url: str | None = None
    """An OpenAI-compatible server, which receives the data. Key: STORYBOOK_TEACHER_KEY."""
