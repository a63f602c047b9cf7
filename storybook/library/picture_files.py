"""The naming scheme of picture files. No file outside it is ever moved or deleted."""

import re
from collections.abc import Iterator
from pathlib import Path

from storybook.files import PARTIAL_SUFFIX

PICTURES_DIRECTORY_NAME = "pictures"
QUARANTINE_DIRECTORY_NAME = "quarantine"

_PICTURE_NAME = re.compile(r"[0-9a-f]{64}\.jpg")
_PARTIAL_NAME = re.compile(r"\.[0-9a-f]{16}" + re.escape(PARTIAL_SUFFIX))
_SHARD_PATTERN = "[0-9a-f][0-9a-f]"


def iterate_picture_files(library_directory: Path) -> Iterator[Path]:
    """Yield each `pictures/<first two digits>/<SHA-256>.jpg`."""
    for file in (library_directory / PICTURES_DIRECTORY_NAME).glob(f"{_SHARD_PATTERN}/*.jpg"):
        if _PICTURE_NAME.fullmatch(file.name) and file.name.startswith(file.parent.name):
            yield file


def iterate_quarantined_files(library_directory: Path) -> Iterator[Path]:
    files = (library_directory / QUARANTINE_DIRECTORY_NAME).glob("*.jpg")
    return (file for file in files if _PICTURE_NAME.fullmatch(file.name))


def iterate_partial_files(library_directory: Path) -> Iterator[Path]:
    """Yield the temporary files of picture writes that are in progress or were interrupted."""
    files = (library_directory / PICTURES_DIRECTORY_NAME).glob(f"{_SHARD_PATTERN}/.*")
    return (file for file in files if _PARTIAL_NAME.fullmatch(file.name))
