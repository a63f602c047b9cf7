"""Content-addressed JPEG files, their previews and their quarantine."""

import datetime as dt
import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import Literal, get_args

from PIL import Image

from storybook.book import Picture
from storybook.files import write_atomically
from storybook.library.database import DATABASE_FILE_NAME, Database
from storybook.library.picture_files import PICTURES_DIRECTORY_NAME, QUARANTINE_DIRECTORY_NAME
from storybook.photos import encode_jpeg, read_photo

PreviewSize = Literal[320, 1280]


class PictureStore:
    def __init__(self, library_directory: Path) -> None:
        self.directory = library_directory / PICTURES_DIRECTORY_NAME
        self._previews_directory = library_directory / "previews"
        self._quarantine_directory = library_directory / QUARANTINE_DIRECTORY_NAME
        self._database_path = library_directory / DATABASE_FILE_NAME

    def get_path(self, picture: Picture | str) -> Path:
        """Return the file of `picture` (or of a picture id), restoring it if it is quarantined."""
        path = self.get_stored_path(picture if isinstance(picture, str) else picture.id)
        if not path.exists() and (quarantined := self._quarantine_directory / path.name).exists():
            with suppress(FileNotFoundError):  # Another thread restored it first.
                _move_file(quarantined, path)
        return path

    def get_stored_path(self, picture_id: str) -> Path:
        """Return where `picture_id` is stored when it is not quarantined. Accesses no file."""
        return self.directory / picture_id[:2] / f"{picture_id}.jpg"

    def contains(self, picture: Picture | str) -> bool:
        return self.get_path(picture).is_file()

    def add_photo(self, file: Path, content: bytes | None = None) -> Picture:
        """Store `file`, or `content` if the original is in memory and `file` is only its name."""
        photo = read_photo(file, content=content)
        return self.add_image(photo.image, taken_at=photo.info.taken_at)

    def add_image(
        self,
        image: Image.Image,
        source: Literal["photo", "drawn"] = "photo",
        taken_at: dt.datetime | None = None,
    ) -> Picture:
        picture_id = self.add_bytes(encode_jpeg(image))
        width, height = image.size
        return Picture(id=picture_id, width=width, height=height, source=source, taken_at=taken_at)

    def add_bytes(self, jpeg: bytes) -> str:
        """Store a JPEG that is already upright, sRGB and free of metadata. Return its id."""
        if not self.directory.exists() or not self._database_path.exists():
            # The database is created first, so that pictures that predate it indicate its loss.
            with Database(self._database_path).read_transaction():
                pass
        picture_id = hashlib.sha256(jpeg).hexdigest()
        # Rewriting an existing file repairs it and restarts its garbage collection grace period.
        write_atomically(self.get_path(picture_id), jpeg)
        return picture_id

    def get_preview_path(self, picture: Picture | str, size_pixels: PreviewSize) -> Path:
        original_path = self.get_path(picture)
        path = self._previews_directory / original_path.stem / f"{size_pixels}.jpg"
        if not path.exists():
            preview = read_photo(original_path, size_pixels).image
            write_atomically(path, encode_jpeg(preview, quality=85))
        return path

    def get_upscaled_path(self, picture_id: str, cache_key: str) -> Path:
        """Return where an upscaled copy is cached. It is deleted with the picture's previews."""
        return self._previews_directory / picture_id / f"upscaled-{cache_key}.jpg"

    def quarantine_picture(self, picture_id: str) -> None:
        """Move a picture to the quarantine, where its mtime is the time of the move."""
        self._delete_previews(picture_id)
        path = self.get_stored_path(picture_id)
        with suppress(FileNotFoundError):
            _move_file(path, self._quarantine_directory / path.name)

    def delete_picture(self, picture_id: str) -> None:
        self._delete_previews(picture_id)
        path = self.get_stored_path(picture_id)
        for file in (path, self._quarantine_directory / path.name):
            file.unlink(missing_ok=True)

    def _delete_previews(self, picture_id: str) -> None:
        directory = self._previews_directory / picture_id
        for size_pixels in get_args(PreviewSize):
            (directory / f"{size_pixels}.jpg").unlink(missing_ok=True)
        for path in directory.glob("upscaled-*.jpg"):
            path.unlink(missing_ok=True)
        with suppress(OSError):
            directory.rmdir()


def _move_file(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    os.utime(source)
    source.replace(destination)
