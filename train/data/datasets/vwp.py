"""Visual Writing Prompts (Hong et al. 2023): its CSV file and the linked film stills."""

import csv
from collections.abc import Iterator

from storybook.book import Character
from storybook.errors import StorybookError

from ..records import Record, RecordPage
from ..results import MALFORMED, RecordResult, SkippedRecord
from .dataset_source import DatasetSource

CREDIT = "VWP (Hong et al. 2023): stories by crowd workers, film stills from MovieNet"
_REQUIRED_COLUMNS = ("scene_full_id", "link0", "text0")
_MAX_IMAGES = 10
_MAX_CAST_SIZE = 5


def load_records(source: DatasetSource) -> Iterator[RecordResult]:
    with source.path.open(encoding="utf-8-sig", newline="") as stream:
        rows = csv.DictReader(stream, restval="", strict=True)
        try:
            if missing := [n for n in _REQUIRED_COLUMNS if n not in (rows.fieldnames or ())]:
                raise StorybookError(f"{source.path}: line 1 has no column {missing[0]}.")
            for row_number, row in enumerate(rows, start=1):
                # Only a file that contains every split has a `split` column.
                if row.get("split", source.split) == source.split:
                    yield _convert_row(row, f"vwp-{row['scene_full_id']}-{row_number}", source)
        except (csv.Error, UnicodeDecodeError):
            raise StorybookError(f"{source.path} is truncated, or is not UTF-8 CSV.") from None


def _convert_row(row: dict[str, str], record_id: str, source: DatasetSource) -> RecordResult:
    # Annotators could skip some of a scene's images.
    passages = [
        (row.get(f"link{index}", "").strip(), text)
        for index in range(_MAX_IMAGES)
        if (text := _get_cell(row, f"text{index}"))
    ]
    if not passages or not all(url for url, _ in passages):
        return SkippedRecord(record_id, MALFORMED, "The row has no text, or text without a link.")
    pages = (
        RecordPage(image=str(source.image_directory.joinpath(*url.split("/")[-2:])), text=text)
        for url, text in passages
    )
    story = " ".join(text for _, text in passages)
    names = (_get_cell(row, f"char{index}") for index in range(_MAX_CAST_SIZE))
    return Record(
        id=record_id,
        group=f"vwp-{row['scene_full_id']}",
        cast=tuple(Character.from_input(name=name) for name in names if name and name in story),
        pages=tuple(pages),
        written_by="person",
        credit=CREDIT,
    )


def _get_cell(row: dict[str, str], column: str) -> str:
    text = " ".join(row.get(column, "").split())
    return "" if text == "{}" else text  # Mechanical Turk exports an empty field as "{}".
