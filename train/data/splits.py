"""A run's snapshot of its data, split by group, with random access from disk.

The snapshot lets a run resume after its source files have changed.
"""

import zlib
from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path

from pydantic import BaseModel

from storybook.errors import StorybookError

from .jsonl import serialize_line
from .records import Record

_TRAIN_FILE_NAME = "train.jsonl"
_HELD_OUT_FILE_NAME = "held-out.jsonl"


class JsonlDataset[Example: BaseModel]:
    """Holds only line offsets in memory, and parses an example on access."""

    def __init__(self, path: Path, example_class: type[Example]) -> None:
        self._path, self._example_class = path, example_class
        with path.open("rb") as stream:
            self._offsets = array("q", accumulate(map(len, stream), initial=0))

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, index: int) -> Example:
        with self._path.open("rb") as stream:
            stream.seek(self._offsets[index])
            return self._example_class.model_validate_json(stream.readline())


@dataclass(frozen=True)
class Splits[Example: BaseModel]:
    train: JsonlDataset[Example]
    held_out: JsonlDataset[Example]


def write_splits(
    examples: Iterable[tuple[Record, BaseModel]], directory: Path, held_out_fraction: float
) -> None:
    """Write each example to the split of the record that it came from."""
    directory.mkdir(parents=True, exist_ok=True)
    train_path, held_out_path = directory / _TRAIN_FILE_NAME, directory / _HELD_OUT_FILE_NAME
    with train_path.open("wb") as train_stream, held_out_path.open("wb") as held_out_stream:
        for record, example in examples:
            stream = held_out_stream if is_held_out(record, held_out_fraction) else train_stream
            stream.write(serialize_line(example))
        if not train_stream.tell():
            raise StorybookError(f"The training split is empty (held_out={held_out_fraction}).")


def read_splits[Example: BaseModel](
    directory: Path, example_class: type[Example]
) -> Splits[Example]:
    names = _TRAIN_FILE_NAME, _HELD_OUT_FILE_NAME
    return Splits(*(JsonlDataset(directory / name, example_class) for name in names))


def is_held_out(record: Record, held_out_fraction: float) -> bool:
    """Decide by a hash of the group name, so that every stage and run splits identically."""
    return zlib.crc32((record.group or record.id).encode()) < held_out_fraction * 2**32
