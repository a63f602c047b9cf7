"""An input file of an import, on disk or in an archive."""

from dataclasses import dataclass
from pathlib import Path

from storybook.export.archive import Archive


@dataclass(frozen=True)
class SourceFile:
    """A file on disk, or the entry `member` of `archive`."""

    path: Path
    archive: Archive | None = None
    member: str = ""

    @property
    def name(self) -> str:
        return self.path.name.encode(errors="replace").decode()

    @property
    def full_path(self) -> str:
        path = self.archive.path / self.member if self.archive else self.path
        return str(path).encode(errors="replace").decode()

    def read_member(self) -> bytes | None:
        """Return an archive member's content. It is never extracted, as it may have GPS data."""
        return self.archive.read(self.member) if self.archive else None

    def read_bytes(self, max_bytes: int) -> bytes:
        if self.archive:
            return self.archive.read(self.member, max_bytes)
        with self.path.open("rb") as file:
            return file.read(min(max_bytes, self.path.stat().st_size))
