"""Conversion of video clips to a Record with one frame per page, for both cartoon datasets."""

import hashlib
import io
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from storybook.errors import PhotoError, format_error
from storybook.files import write_atomically

from ..image_validation import CORRUPT_IMAGE, MISSING_IMAGE
from ..records import Record, RecordPage
from ..results import MALFORMED, RecordResult, SkippedRecord


@dataclass(frozen=True)
class ClipConverter:
    texts: Mapping[Path, str]
    read_frame: Callable[[Path], Image.Image]
    frame_directory: Path
    credit: str

    def convert(self, record_id: str, group: str, clip_paths: Sequence[Path]) -> RecordResult:
        pages = []
        for path in clip_paths:
            if not (text := self.texts.get(path)):
                return SkippedRecord(record_id, MALFORMED, f"{path} has no description.")
            frame = self.frame_directory / f"{hashlib.sha256(bytes(path)).hexdigest()[:24]}.png"
            if not frame.is_file():
                buffer = io.BytesIO()
                try:
                    self.read_frame(path).save(buffer, "PNG")
                except (PhotoError, OSError, EOFError, ValueError, TypeError, IndexError) as error:
                    reason = CORRUPT_IMAGE if path.exists() else MISSING_IMAGE
                    return SkippedRecord(record_id, reason, f"{path}: {format_error(error)}")
                write_atomically(frame, buffer.getvalue())
            pages.append(RecordPage(image=str(frame), text=" ".join(text.split())))
        return Record(
            id=record_id,
            group=group,
            kind="picture-book",
            pages=tuple(pages),
            written_by="person",
            credit=self.credit,
        )
