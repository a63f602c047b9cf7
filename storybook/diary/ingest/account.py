"""The outcome of each input file of an import."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable, Sequence
from enum import StrEnum
from pathlib import PurePath
from typing import Literal, NamedTuple

_MAX_NAMED_FILES = 5
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")

FileStatus = Literal["added", "duplicate", "skipped"]


class SkipReason(StrEnum):
    VIDEO = "video"
    RAW = "camera RAW, which is not read (export it as JPEG)"
    SYSTEM = "hidden or system file"
    DELETED = "deleted, or in a recycle bin"
    PREVIEW = "a photo library's preview or database"
    METADATA = "metadata, which only dates photos"
    ARCHIVE = "archive that was not opened (import it by itself)"
    JOURNEY = "Journey entry, whose text was not imported"
    DOCUMENT = "document or another journal's entry, whose text was not imported"
    LINK = "link to a directory, which was not followed"
    UNUSED = "damaged, or in no imported Day One entry"
    UNSUPPORTED = "not a supported picture format"


class FileOutcome(NamedTuple):
    path: str
    """The file's path, which for an archive member starts with the archive's."""
    status: FileStatus
    reason: SkipReason | str = ""
    """Why the file was skipped: a SkipReason, or the error message if it is unreadable."""


def format_skipped_files(outcomes: Iterable[FileOutcome]) -> list[str]:
    """Return a line for each SkipReason in `outcomes`, with the count and the first file names."""
    names_by_reason = defaultdict(list)
    for path, _, reason in outcomes:
        if isinstance(reason, SkipReason) and reason is not SkipReason.METADATA:
            names_by_reason[reason].append(PurePath(path).name)
    lines = []
    for reason, names in names_by_reason.items():
        omitted_count = len(names) - _MAX_NAMED_FILES
        suffix = f" and {omitted_count:,} more" if omitted_count > 0 else ""
        lines.append(f"Skipped {', '.join(names[:_MAX_NAMED_FILES])}{suffix}: {reason}.")
    return lines


def format_csv(outcomes: Sequence[FileOutcome]) -> str:
    """Return `outcomes` as CSV, sorted by path. No cell starts a spreadsheet formula."""
    output = io.StringIO()
    rows = ([f"'{c}" if c.startswith(_FORMULA_PREFIXES) else c for c in row] for row in outcomes)
    csv.writer(output).writerows([FileOutcome._fields, *sorted(rows)])
    return output.getvalue()
