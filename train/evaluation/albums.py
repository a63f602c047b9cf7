"""The unit of evaluation: an album, with each writer's story for it."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from storybook.errors import StorybookError

from ..data.records import Record, RecordPage, join_page_texts, read_records

REFERENCE_WRITER = "reference"
"""The writer name of the stories in the input records."""


@dataclass
class Album:
    record: Record
    image_paths: dict[int, Path]
    """Keyed by page index."""
    references: list[str] = field(default_factory=list)
    """The text of every input record with these images."""
    stories: dict[str, Record] = field(default_factory=dict)
    """Keyed by writer name."""


def group_into_albums(records: Iterable[Record], image_directory: Path) -> dict[str, Album]:
    """Merge records with the same images, kind, ages and hint, under the first one's id."""
    albums: dict[str, Album] = {}
    albums_by_content: dict[object, Album] = {}
    for record in records:
        paths = {i: image_directory / p.image for i, p in enumerate(record.pages) if p.image}
        content = (tuple(paths.values()) or record.id, record.kind, record.ages, record.hint)
        album = albums_by_content.setdefault(content, Album(record, paths))
        if albums.setdefault(album.record.id, album) is not album:
            raise StorybookError(f"Two different albums have the id {record.id}.")
        if all(page.text for page in record.pages):
            album.references.append(join_page_texts(record))
            album.stories.setdefault(REFERENCE_WRITER, record)
    return albums


def mask_for_prediction(record: Record, visible_count: int | None, length: int | None) -> Record:
    """Pad or truncate to `length` pages. Pages after `visible_count` retain only their text."""
    length = length or len(record.pages)
    pages = [*record.pages, *[RecordPage()] * length][:length]
    masked_pages = [RecordPage(text=page.text) for page in pages[visible_count or length :]]
    return record.model_copy(update={"pages": (*pages[:visible_count], *masked_pages)})


def add_stories(albums: dict[str, Album], writer: str, path: Path) -> None:
    """Add each record in `path` to the album with the same id, as the story of `writer`."""
    records = [record for record in read_records([path]) if record.id in albums]
    if not records:
        raise StorybookError(f"{path}: no record id matches an album in --data.")
    for record in records:
        expected_count = len(albums[record.id].record.pages)
        if len(record.pages) != expected_count or not all(page.text for page in record.pages):
            raise StorybookError(f"{path}: {record.id} must have {expected_count} pages with text.")
        if albums[record.id].stories.setdefault(writer, record) != record:
            raise StorybookError(f"{path} has two different stories with the id {record.id}.")
