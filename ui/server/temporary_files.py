"""Uploads that wait to be imported, and exports that wait to be downloaded."""

import os
import re
import secrets
import shutil
import time
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Literal

import psutil
from pathvalidate import sanitize_filename
from pydantic import Field

from storybook.errors import NotFoundError
from storybook.export import Export, build_file_name

FileId = Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
Direction = Literal["upload", "download"]

_LIFETIME_SECONDS = 2 * 60 * 60
_MAX_STEM_BYTES = 200
_DIRECTORY_NAME = re.compile(r"[0-9a-f]{32}(\.(?P<pid>\d+)\.(upload|download))?")


class TemporaryFileStore:
    """Keeps each file in its own directory, `transit/FILE_ID.PID.DIRECTION`."""

    def __init__(self, library_directory: Path) -> None:
        self._root_directory = library_directory / "transit"

    def reserve(self, name: str, direction: Direction = "download") -> tuple[str, Path]:
        """Return a new file id, and the path to write the file `name` to."""
        file_id = secrets.token_hex(16)
        directory = self._get_directory(file_id, direction)
        directory.mkdir(mode=0o700, parents=True)
        safe_name = Path(sanitize_filename(name, "_", max_len=4096, platform="universal"))
        stem = safe_name.stem.encode()[:_MAX_STEM_BYTES].decode(errors="ignore").lstrip(".")
        return file_id, directory / f"{stem or 'file'}{safe_name.suffix[:12]}"

    def add_export(self, title: str, export: Export) -> str:
        """Store `export` as a download, zipped if it has several files, and return the file id."""
        if len(export.files) == 1 and not export.is_directory:
            [(name, content)] = export.files.items()
            file_id, path = self.reserve(name)
            path.write_bytes(content)
            return file_id
        file_id, path = self.reserve(export.archive_name or build_file_name(title, ".zip"))
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in export.files.items():
                archive.writestr(name, content)
        return file_id

    def get_path(self, file_id: str, direction: Direction = "download") -> Path:
        if path := next(self._get_directory(file_id, direction).glob("*"), None):
            return path
        raise NotFoundError(f"The {direction} has expired or was replaced by newer ones. Retry it.")

    @contextmanager
    def consume_uploads(self, file_ids: Sequence[str]) -> Iterator[list[Path]]:
        """Yield the uploaded files, then delete them, because they may contain GPS metadata."""
        try:
            yield [self.get_path(file_id, "upload") for file_id in file_ids]
        finally:
            for file_id in file_ids:
                self.discard(file_id)

    def discard(self, file_id: str) -> None:
        shutil.rmtree(self._get_directory(file_id, "upload"), ignore_errors=True)
        shutil.rmtree(self._get_directory(file_id, "download"), ignore_errors=True)

    def evict_oldest(self, direction: Direction, max_bytes: int) -> None:
        """Delete the oldest files of `direction` until the rest total at most `max_bytes`."""
        paths = self._root_directory.glob(f"*.{direction}/*")
        # The newest download is kept even if it exceeds `max_bytes`: it was just requested.
        for path in select_evictions(paths, max_bytes, keep_newest=direction == "download"):
            shutil.rmtree(path.parent, ignore_errors=True)

    def delete_abandoned(self) -> None:
        """Delete the files of processes that have exited. Call before serving any request."""
        for directory, pid in self._iterate_directories():
            # A restarted container reuses its PID.
            if pid in (None, os.getpid()) or not psutil.pid_exists(pid):
                shutil.rmtree(directory, ignore_errors=True)

    def delete_expired(self) -> None:
        for directory, _ in self._iterate_directories():
            with suppress(FileNotFoundError):
                if directory.stat().st_mtime < time.time() - _LIFETIME_SECONDS:
                    shutil.rmtree(directory, ignore_errors=True)

    def _get_directory(self, file_id: str, direction: Direction) -> Path:
        return self._root_directory / f"{file_id}.{os.getpid()}.{direction}"

    def _iterate_directories(self) -> Iterator[tuple[Path, int | None]]:
        """Yield each directory that this class named, with the PID in its name."""
        for directory in self._root_directory.glob("*"):
            if match := _DIRECTORY_NAME.fullmatch(directory.name):
                yield directory, int(match["pid"]) if match["pid"] else None


def select_evictions(
    paths: Iterable[Path], max_bytes: int, *, keep_newest: bool = False
) -> list[Path]:
    """Return the oldest of `paths`, without which the rest total at most `max_bytes`."""
    statuses = {}
    for path in paths:
        with suppress(FileNotFoundError):
            statuses[path] = path.stat()
    newest_first = sorted(statuses, key=lambda path: -statuses[path].st_mtime_ns)
    for index, path in enumerate(newest_first):
        max_bytes -= statuses[path].st_size
        if max_bytes < 0:
            return newest_first[max(index, keep_newest) :]
    return []
