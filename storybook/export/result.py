"""The result of an export, and saving it without destroying existing files."""

import itertools
import os
import re
import tempfile
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from storybook.errors import StorybookError
from storybook.files import PARTIAL_SUFFIX, write_atomically

_MAX_STEM_BYTES = 120
_WINDOWS_DEVICE_NAME = re.compile(r"con|prn|aux|nul|com\d|lpt\d", re.IGNORECASE)


@dataclass(frozen=True)
class Export:
    files: dict[str, bytes] = field(repr=False)
    """File contents by relative path."""
    notes: list[str] = field(default_factory=list)
    """Warnings and preflight results for the user, one line each."""
    is_directory: bool = False
    merges_files: bool = False
    """If true, each file is numbered separately, and an identical existing file is reused."""
    archive_name: str = ""
    """The name for a zip of `files`, if it is not only the title."""

    def save(self, path: Path | str, force: bool = False) -> list[Path]:
        """Write the export to the file or into the directory `path`. Return the saved paths.

        In a directory, a name that exists is numbered, as in `name (2).pdf`. A file at `path`
        is replaced only if it has this format's extension or `force` is true.
        """
        has_trailing_separator = os.fspath(path).endswith(("/", os.sep))
        path = Path(path).expanduser()
        if self.is_directory or has_trailing_separator or path.is_dir():
            if not self.merges_files:
                return _save_numbered(self.files, path)
            return [_save_or_reuse(name, content, path) for name, content in self.files.items()]
        ((name, content),) = self.files.items()
        check_output_path(path, [Path(name).suffix], force)
        write_atomically(path, content)
        return [path]


def check_output_path(path: Path, suffixes: Collection[str], force: bool = False) -> None:
    """Raise StorybookError unless an output file may be written to the user-supplied `path`.

    An existing file needs one of the lowercase `suffixes`, such as ".pdf", or `force`.
    """
    if path.is_dir():
        raise StorybookError(f"{path}: this is a directory, and the export needs a file name.")
    if os.path.lexists(path) and path.suffix.lower() not in suffixes and not force:
        raise StorybookError(
            f"{path}: this file exists and its extension is not {' or '.join(suffixes)}. "
            "Choose another name, or pass --force to replace it."
        )


def merge_into_directory(files: Iterable[tuple[str, bytes]], directory: Path) -> list[str]:
    """Add `files` to `directory`, replacing nothing. Return a warning for each numbered name."""
    return [
        f"{name} was there already, so the new one is {path.name}."
        for name, content in files
        if (path := _save_or_reuse(name, content, directory)) != directory / name
    ]


def build_file_name(title: str, suffix: str) -> str:
    """Return a portable file name from the letters and digits of `title`, in any script."""
    letters = (c if unicodedata.category(c)[0] in "LMN" else " " for c in re.sub("['’]", "", title))
    stem = "-".join("".join(letters).split())
    stem = stem.encode()[:_MAX_STEM_BYTES].decode(errors="ignore").strip("-") or "book"
    return f"{stem}-book{suffix}" if _WINDOWS_DEVICE_NAME.fullmatch(stem) else stem + suffix


def _iterate_candidate_paths(path: Path) -> Iterator[Path]:
    """Yield `path`, then `name (2).ext`, `name (3).ext` and so on."""
    yield path
    stem, _, extension = path.name.partition(".")
    yield from (path.with_name(f"{stem} ({number}).{extension}") for number in itertools.count(2))


def _save_or_reuse(name: str, content: bytes, directory: Path) -> Path:
    for path in itertools.takewhile(os.path.lexists, _iterate_candidate_paths(directory / name)):
        if path.is_file() and path.read_bytes() == content:
            return path
    return _save_numbered({name: content}, directory)[0]


def _save_numbered(files: Mapping[str, bytes], directory: Path) -> list[Path]:
    """Save `files` in `directory`, with the lowest number that is unused for all of them."""
    if directory.is_file():
        raise StorybookError(f"{directory}: this is a file, and the export needs a directory.")
    for name in files:
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
    # Content is staged before a name is reserved, so an interrupted write leaves no empty file.
    with tempfile.TemporaryDirectory(PARTIAL_SUFFIX, ".", directory) as staging_directory:
        staged_paths = [Path(staging_directory, name) for name in files]
        for staged_path, content in zip(staged_paths, files.values(), strict=True):
            write_atomically(staged_path, content)
        candidates = (_iterate_candidate_paths(directory / name) for name in files)
        paths = next(filter(_reserve_paths, zip(*candidates, strict=True)))
        return list(map(Path.replace, staged_paths, paths))


def _reserve_paths(paths: Sequence[Path]) -> bool:
    """Create all of `paths` exclusively, or none if one exists. Return whether they were."""
    for index, path in enumerate(paths):
        try:
            path.touch(exist_ok=False)
        except FileExistsError:
            for reserved_path in paths[:index]:
                reserved_path.unlink()
            return False
    return True
