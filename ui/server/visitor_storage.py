"""The per-visitor libraries of hosted mode, with their quota and expiry."""

import hashlib
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path

from storybook.errors import StorybookError
from storybook.library import Library, maintenance
from storybook.settings import Settings

from .temporary_files import TemporaryFileStore, select_evictions

VISITOR_KEY_PATTERN = re.compile(r"[0-9a-f]{32,64}")

_DIRECTORY_NAME_GLOB = "[0-9a-f]" * 64
_LAST_VISIT_FILE = "last-visit"


class VisitorStorage:
    """A visitor is identified by a random key, whose SHA-256 names their library directory."""

    def __init__(self, settings: Settings) -> None:
        self.root_directory = settings.home / "visitors"
        self._lifetime_seconds = settings.visitor_hours * 60 * 60
        self._quota_bytes = settings.visitor_megabytes * 10**6

    def open_directory(self, visitor_key: str) -> Path:
        """Return the visitor's library directory, and record the visit."""
        if not VISITOR_KEY_PATTERN.fullmatch(visitor_key):
            raise StorybookError("The request has no valid visitor key. Reload the page.")
        directory = self.root_directory / hashlib.sha256(visitor_key.encode()).hexdigest()
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        (directory / _LAST_VISIT_FILE).touch()
        TemporaryFileStore(directory).evict_oldest("download", self._quota_bytes)
        return directory

    def list_directories(self) -> list[Path]:
        return list(self.root_directory.glob(_DIRECTORY_NAME_GLOB))

    def check_quota(self, directory: Path, added_bytes: int) -> None:
        """Raise StorybookError if the books in `directory` plus `added_bytes` exceed the quota."""
        used_bytes = maintenance.measure_library_bytes(Library(directory))
        if used_bytes + added_bytes > self._quota_bytes:
            raise StorybookError(
                f"Your books would use {(used_bytes + added_bytes) / 1e6:,.1f} MB, and the limit "
                f"is {self._quota_bytes / 1e6:,.0f} MB. "
                "Download your books, delete some, and empty the bin."
            )

    def evict_unused_files(self, directory: Path, upload_bytes: int = 0) -> None:
        """Limit each kind of file that the quota does not count to the quota's size."""
        TemporaryFileStore(directory).evict_oldest("upload", self._quota_bytes - upload_bytes)
        maintenance.delete_unreferenced_pictures(Library(directory), self._quota_bytes)
        for path in select_evictions(directory.glob("narration/*.recording"), self._quota_bytes):
            path.unlink(missing_ok=True)

    def delete_expired(self) -> None:
        for directory in self.list_directories():
            with suppress(FileNotFoundError):  # Another process may delete it first.
                marker = directory / _LAST_VISIT_FILE
                visited_at = (marker if marker.exists() else directory).stat().st_mtime
                if visited_at < time.time() - self._lifetime_seconds:
                    shutil.rmtree(directory, ignore_errors=True)
