"""The location of a dataset, and a streaming reader for its JSON files."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import ijson
from pydantic import BaseModel, ValidationError

from storybook.errors import StorybookError, format_validation_error

Split = Literal["train", "val", "test"]


@dataclass(frozen=True)
class DatasetSource:
    path: Path
    image_directory_override: Path | None
    split: Split
    frame_directory: Path
    """The output directory for frames extracted from clips."""
    seed: int

    @property
    def image_directory(self) -> Path:
        return self.image_directory_override or self.path.parent / "images"


def read_json_items[Item: BaseModel](path: Path, prefix: str, schema: type[Item]) -> Iterator[Item]:
    """Lazily yield the values at the ijson `prefix`, validated by `schema`."""
    item_count = 0
    with path.open("rb") as stream:
        stream.seek(len(BOM_UTF8) if stream.peek().startswith(BOM_UTF8) else 0)
        try:
            for item in ijson.items(stream, prefix):
                item_count += 1
                yield schema.model_validate(item)
        except (ijson.JSONError, UnicodeDecodeError):
            raise StorybookError(f"{path} is truncated, or is not UTF-8 JSON.") from None
        except ValidationError as error:
            message = format_validation_error(error)
            raise StorybookError(f"{path}, entry {item_count}: {message}") from None
    if not item_count:
        raise StorybookError(f"{path} has no entries in this dataset's format.")
