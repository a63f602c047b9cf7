"""Resolves the photos that a restored diary entry shares with another entry.

They are shared if the entry was merged into the other, or if its photos were imported again.
"""

from dataclasses import replace

from storybook import edits, typed_text
from storybook.book import Book, Page
from storybook.library.diary_store import DiaryStore


def reclaim_photos(store: DiaryStore, book: Book, other: Book) -> tuple[Book, tuple[Page, ...]]:
    """Move the shared photos to `book`. Return it, and the pages that remain in `other`."""
    photos = {photo.fingerprint: photo for photo in store.list_photos(book.id)}
    other_photos = store.list_photos(other.id)
    pages = {page.id: page for page in book.pages}
    page_ids_by_picture = {page.picture.id: page.id for page in book.pages if page.picture}
    # One file has two picture ids if one entry stored it reduced, as an unselected photo.
    own_picture_ids = {
        photo.picture.id: photos.get(photo.fingerprint, photo).picture.id
        for photo in other_photos
        if photo.fingerprint in photos or photo.picture.id in page_ids_by_picture
    }
    remaining_pages = []
    for page in other.pages:
        picture_id = own_picture_ids.get(page.picture.id, "") if page.picture else ""
        if own_page := pages.get(page.id) or pages.get(page_ids_by_picture.get(picture_id, "")):
            pages[own_page.id] = typed_text.merge_pages(own_page, page)
        elif page.picture and picture_id:
            pages[page.id] = page
            for fingerprint, photo in photos.items():
                if photo.picture.id == picture_id:
                    photos[fingerprint] = replace(photo, picture=page.picture)
        else:
            remaining_pages.append(page)
    moved = [p for p in other_photos if p.picture.id in own_picture_ids or not remaining_pages]
    store.save_photos(book.id, [photos.get(photo.fingerprint, photo) for photo in moved])
    book = book.but(pages=tuple(pages.values()))
    if other.id in store.list_pending_ids() and not book.finished:
        store.set_pending(book.id)
    if not remaining_pages:
        return edits.merge_entry_metadata(book, other), ()
    store.remove_photos(other.id, moved)
    return book, tuple(remaining_pages)
