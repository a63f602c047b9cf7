"""`Photo Details.csv`, which holds the capture times in Apple's export of iCloud Photos."""

import csv
import datetime as dt
import io
import re
from contextlib import suppress
from typing import NamedTuple

DETAILS_FILE_NAME = re.compile(r"Photo Details.*\.csv", re.IGNORECASE)
MAX_DETAILS_BYTES = 50_000_000

_NAME_COLUMN, _DATE_COLUMN = "imgName", "originalCreationDate"
_DATE_FORMATS = ("%A %B %d,%Y %I:%M %p GMT", "%A %B %d, %Y %I:%M %p GMT")


class PhotoDetails(NamedTuple):
    name: str
    utc_time: dt.datetime | None
    """None if the row's date is not in Apple's format."""
    is_deleted: bool


def parse_photo_details(content: bytes) -> list[PhotoDetails]:
    """Return the rows of `content`. Raise ValueError if it is not CSV with Apple's columns."""
    reader = csv.DictReader(io.StringIO(content.decode("utf-8-sig"), newline=""), restval="")
    try:
        if not {_NAME_COLUMN, _DATE_COLUMN} <= set(reader.fieldnames or ()):
            raise ValueError(f"line 1 lacks the column {_NAME_COLUMN} or {_DATE_COLUMN}")
        return [
            PhotoDetails(
                name,
                _parse_time(row[_DATE_COLUMN]),
                row.get("deleted", "").strip().lower() == "yes",
            )
            for row in reader
            if (name := row[_NAME_COLUMN].strip())
        ]
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num}: {error}") from None


def _parse_time(text: str) -> dt.datetime | None:
    for date_format in _DATE_FORMATS:
        with suppress(ValueError):
            return dt.datetime.strptime(text.strip(), date_format).replace(tzinfo=dt.UTC)
    return None
