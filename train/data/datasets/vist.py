"""VIST (Huang et al. 2016): an official `<split>.story-in-sequence.json` and its photos."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from pydantic import BaseModel, Field

from ..records import Record, RecordPage
from ..results import MALFORMED, RecordResult, SkippedRecord
from .dataset_source import DatasetSource, read_json_items

CREDIT = "VIST (Huang et al. 2016): stories by crowd workers, photos by Flickr users"
_PAGE_COUNT = 5


class _Sentence(BaseModel):
    story_id: str
    album_id: str
    photo_flickr_id: str
    page_index: int = Field(alias="worker_arranged_photo_order")
    original_text: str


def load_records(source: DatasetSource) -> Iterator[RecordResult]:
    split_name = source.path.name.partition(".")[0]
    directory = source.image_directory_override or source.image_directory / split_name
    # Each annotation is a list of one sentence, and a story's sentences are contiguous.
    annotations = read_json_items(source.path, "annotations.item.item", _Sentence)
    for story_id, group in groupby(annotations, lambda sentence: sentence.story_id):
        sentences = sorted(group, key=lambda sentence: sentence.page_index)
        if (indices := [sentence.page_index for sentence in sentences]) != [*range(_PAGE_COUNT)]:
            detail = f"The photo indices are {indices}; expected 0 to {_PAGE_COUNT - 1}."
            yield SkippedRecord(f"vist-{story_id}", MALFORMED, detail)
            continue
        yield Record(
            id=f"vist-{story_id}",
            group=f"vist-{sentences[0].album_id}",
            pages=tuple(_convert_sentence(sentence, directory) for sentence in sentences),
            written_by="person",
            credit=CREDIT,
        )


def _convert_sentence(sentence: _Sentence, directory: Path) -> RecordPage:
    paths = [directory / f"{sentence.photo_flickr_id}.{suffix}" for suffix in ("jpg", "png", "gif")]
    image_path = next(filter(Path.is_file, paths), paths[0])
    return RecordPage(image=str(image_path), text=sentence.original_text.strip())
