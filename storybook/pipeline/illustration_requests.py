"""Builds the illustrator's request for a page."""

import zlib

from storybook.book import Book, Page, Style
from storybook.characters import resolve_page_characters
from storybook.design import get_frame_aspect_ratio
from storybook.illustrator.interface import CharacterReference, IllustrationRequest
from storybook.library.picture_store import PictureStore
from storybook.limits import MAX_SCENE_CHARACTERS

FALLBACK_STYLE: Style = "watercolour"
"""Replaces the style "photos" while a book has no picture to imitate."""


def needs_picture(page: Page) -> bool:
    return page.picture is None and page.design.layout != "text" and bool(page.text or page.scene)


def find_user_picture_id(page: Page) -> str | None:
    """Return the id of the latest photo on `page`, even if an illustration has replaced it."""
    pictures = filter(None, (page.picture, *reversed(page.earlier_pictures)))
    return next((picture.id for picture in pictures if picture.source == "photo"), None)


def build_illustration_request(
    book: Book, page: Page, pictures: PictureStore, style: Style
) -> IllustrationRequest:
    """Take the style from the photos, else the first approved picture, else the other pictures."""
    photo_ids = list(filter(None, map(find_user_picture_id, book.pages)))
    other_ids = [other.picture.id for other in book.pages if other.picture and other.id != page.id]
    approved_ids = [p.picture.id for p in book.pages if p.picture and p.is_picture_approved]
    reference_ids = photo_ids or approved_ids[:1] or other_ids
    scene = page.scene or page.description or page.text[:MAX_SCENE_CHARACTERS]
    original_id = None if page.predicted else find_user_picture_id(page)
    version_count = len(page.earlier_pictures) + bool(page.picture)
    seed_key = (book.request.seed, book.get_page_index(page.id), version_count)
    seed = zlib.crc32(repr(seed_key).encode()) // 2
    cast = _select_characters(book, page, pictures)
    context_paths = list(map(pictures.get_path, approved_ids))
    context_paths += [member.picture for member in cast if member.picture]
    return IllustrationRequest(
        page_id=page.id,
        scene=scene,
        style=FALLBACK_STYLE if style == "photos" and not reference_ids else style,
        seed=seed + bool(page.problem) * book.revision,
        references=tuple(map(pictures.get_path, reference_ids)),
        cast=cast,
        original=pictures.get_path(original_id) if original_id else None,
        extra_context=tuple(context_paths),
        aspect_ratio=get_frame_aspect_ratio(book, page),
    )


def _select_characters(
    book: Book, page: Page, pictures: PictureStore
) -> tuple[CharacterReference, ...]:
    return tuple(
        CharacterReference(
            member.name,
            member.look or member.who,
            pictures.get_path(member.picture) if member.picture else None,
        )
        for member in resolve_page_characters(book)[page.id]
    )
