"""The example albums, with the captions that `rebuild_examples` cached for them."""

import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pydantic import BaseModel

from storybook.book import Picture, Request
from storybook.errors import NotFoundError
from storybook.files import ASSETS_DIRECTORY
from storybook.jobs.context import raise_if_cancelled
from storybook.library import Library
from storybook.photos import IMAGE_DECODE_THREADS
from storybook.pipeline.book_tasks import BookTasks
from storybook.pipeline.model_provider import ModelProvider

EXAMPLES_DIRECTORY = ASSETS_DIRECTORY / "examples"
CAPTIONS_PATH = EXAMPLES_DIRECTORY / "captions.json"


class AlbumCaptions(BaseModel):
    caption_key: str
    """The `WriterInfo.caption_key` of the captioner that generated `albums`."""
    albums: dict[str, list[str]]
    """Captions in file order, by album name. A picture's id depends on the JPEG library."""


def read_album_captions() -> AlbumCaptions:
    return AlbumCaptions.model_validate_json(CAPTIONS_PATH.read_bytes())


def list_album_names() -> list[str]:
    return sorted(path.name for path in EXAMPLES_DIRECTORY.iterdir() if path.is_dir())


def list_album_photos(name: str) -> list[Path]:
    if name not in list_album_names():
        raise NotFoundError(f"There is no example album {name!r}.")
    return sorted((EXAMPLES_DIRECTORY / name).glob("*.jpg"))


def add_photo_files(library: Library, paths: Sequence[Path]) -> list[Picture]:
    with ThreadPoolExecutor(IMAGE_DECODE_THREADS) as pool:
        return list(pool.map(library.pictures.add_photo, paths))


def add_album(library: Library, name: str) -> list[Picture]:
    """Store album `name`, and its captions under the key of the captioner that generated them."""
    photos = add_photo_files(library, list_album_photos(name))
    captions = read_album_captions()
    with library.database.write_transaction():
        for photo, caption in zip(photos, captions.albums[name], strict=True):
            library.save_caption(photo.id, captions.caption_key, caption)
    return photos


def prefill_albums(models: ModelProvider) -> None:
    """Cache each album's occasion and first prompt."""
    if read_album_captions().caption_key != models.get_writer().info.caption_key:
        return
    with tempfile.TemporaryDirectory() as directory:
        library = Library(Path(directory))
        for name in list_album_names():
            raise_if_cancelled()
            BookTasks(library, models).prefetch_captions(add_album(library, name), Request())
