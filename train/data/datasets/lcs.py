"""LCS-558K (Liu et al. 2023): `blip_laion_cc_sbu_558k.json`, with one captioned image per entry."""

from collections.abc import Iterator

from pydantic import BaseModel, Field

from ..records import Record, RecordPage
from ..results import MALFORMED, RecordResult, SkippedRecord
from .dataset_source import DatasetSource, read_json_items

CREDIT = "LCS-558K (Liu et al. 2023): pictures from LAION, CC and SBU, captions by BLIP"


class _Turn(BaseModel):
    role: str = Field(alias="from")
    value: str


class _Entry(BaseModel):
    id: str
    image: str
    conversations: list[_Turn]


def load_records(source: DatasetSource) -> Iterator[RecordResult]:
    for entry in read_json_items(source.path, "item", _Entry):
        record_id = f"lcs-{entry.id}"
        replies = (turn.value.strip() for turn in entry.conversations if turn.role == "gpt")
        if caption := next(replies, ""):
            page = RecordPage(image=str(source.image_directory / entry.image), note=caption)
            yield Record(id=record_id, pages=(page,), credit=CREDIT)
        else:
            yield SkippedRecord(record_id, MALFORMED, "The entry has no caption.")
