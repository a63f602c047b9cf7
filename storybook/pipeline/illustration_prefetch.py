"""Embeds a book's photos for the illustrator while the models would otherwise be idle."""

from collections.abc import Sequence

from storybook.book import Picture, Request
from storybook.illustrator.model_files import is_ip_adapter_downloaded
from storybook.library.picture_store import PictureStore
from storybook.settings import Settings


def should_prefetch_embeddings(settings: Settings, request: Request) -> bool:
    """Return whether a downloaded, local illustrator will draw pages for `request`.

    False with a writer on a server, because the illustrator then runs during the text anyway.
    """
    if settings.illustrator == "none" or settings.uses_image_server or settings.server_url:
        return False
    has_drawn_pages = request.illustrate and request.mode == "predict"
    return has_drawn_pages and is_ip_adapter_downloaded(settings.ip_adapter)


def prefetch_photo_embeddings(
    settings: Settings, pictures: PictureStore, photos: Sequence[Picture]
) -> None:
    from storybook.illustrator.loader import prefetch_image_embeddings

    prefetch_image_embeddings(settings, [*map(pictures.get_path, photos)])
