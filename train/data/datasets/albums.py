"""Albums: each directory of images under the source, with optional text in `story.json`."""

from collections.abc import Iterator
from pathlib import Path

from natsort import natsorted, ns
from pydantic import BaseModel, Field

from storybook import limits
from storybook.book import Ages, Character, Kind, ShortText
from storybook.errors import StorybookError
from storybook.photos import has_photo_extension

from ..records import Record, RecordPage
from ..results import MALFORMED, RecordResult, SkippedRecord
from .dataset_source import DatasetSource, read_json_items

_KINDS: dict[str, Kind] = {"picture-book": "picture-book", "diary": "diary"}


class _StoryFile(BaseModel):
    title: ShortText = ""
    passages: list[str] = []
    kind: str = "story"
    ages: Ages | None = None
    hint: str = Field(default="", max_length=limits.MAX_HINT_CHARACTERS)
    cast: tuple[Character, ...] = Field(default=(), max_length=limits.MAX_CAST)
    credit: str = ""
    licence: str = ""


class _IndexEntry(BaseModel):
    album_id: str = Field(alias="folder")
    group: int | str


def load_records(source: DatasetSource) -> Iterator[RecordResult]:
    root = source.path
    if not root.is_dir():
        raise StorybookError(f"{root} is not a directory.")
    index_path = root / "index.json"
    entries = read_json_items(index_path, "item", _IndexEntry) if index_path.is_file() else ()
    groups = {entry.album_id: f"{root.name}-{entry.group}" for entry in entries}
    for directory, subdirectories, file_names in root.walk():
        subdirectories[:] = natsorted(name for name in subdirectories if not name.startswith("."))
        paths = (directory / name for name in natsorted(file_names, alg=ns.IGNORECASE | ns.PATH))
        images = [path for path in paths if has_photo_extension(path)]
        if images or "story.json" in file_names:
            album_id = root.name if directory == root else directory.relative_to(root).as_posix()
            yield _load_album(album_id, groups.get(album_id, album_id), directory, images)


def _load_album(album_id: str, group: str, directory: Path, images: list[Path]) -> RecordResult:
    path = directory / "story.json"
    try:
        (story,) = read_json_items(path, "", _StoryFile) if path.is_file() else (_StoryFile(),)
    except StorybookError as error:
        return SkippedRecord(album_id, MALFORMED, str(error))
    texts = story.passages or [""] * len(images)
    if len(texts) != len(images):
        return SkippedRecord(album_id, MALFORMED, f"{len(texts)} passages, {len(images)} images.")
    if not 1 <= len(images) <= limits.MAX_PAGES:
        detail = f"{len(images)} images; expected 1 to {limits.MAX_PAGES}."
        return SkippedRecord(album_id, MALFORMED, detail)
    if any("\ud800" <= character <= "\udfff" for image in images for character in str(image)):
        return SkippedRecord(album_id, MALFORMED, "A file or directory name is not UTF-8.")
    pages = zip(images, texts, strict=True)
    return Record(
        id=album_id,
        group=group,
        kind=_KINDS.get(story.kind, "story"),
        ages=story.ages,
        hint=story.hint,
        cast=story.cast,
        title=story.title,
        pages=tuple(RecordPage(image=str(image), text=text.strip()) for image, text in pages),
        written_by="person",
        credit=" ".join(filter(None, (story.credit, story.licence))),
    )
