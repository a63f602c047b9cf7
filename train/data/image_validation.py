"""Detection of records whose images are missing or corrupt."""

import logging
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from storybook.errors import PhotoError
from storybook.photos import read_photo

from .records import Record
from .results import RecordResult, SkippedRecord

MISSING_IMAGE = "missing picture"
CORRUPT_IMAGE = "broken picture"
_ERROR_CACHE_SIZE = 4096
_DECODE_SIZE_PIXELS = 64

logger = logging.getLogger(__name__)


class ImageValidator:
    """Decodes each record's images. Relative paths are resolved against `image_directory`."""

    def __init__(self, image_directory: Path) -> None:
        self._image_directory = image_directory
        self._find_error = lru_cache(_ERROR_CACHE_SIZE)(_find_image_error)

    def validate(self, record: RecordResult) -> RecordResult:
        """Return `record`, or a SkippedRecord that names each of its unreadable images."""
        if isinstance(record, SkippedRecord):
            return record
        paths = [self._image_directory / page.image for page in record.pages if page.image]
        if errors := list(filter(None, map(self._find_error, paths))):
            reasons, messages = zip(*errors, strict=True)
            return SkippedRecord(record.id, reasons[0], " ".join(messages))
        return record

    def filter_records(
        self, records: Iterable[Record], *, fall_back_to_notes: bool = False
    ) -> Iterator[Record]:
        """Yield the records whose images are readable, and log the others.

        With `fall_back_to_notes`, an invalid record that has a note on every page is yielded
        without its images.
        """
        if fall_back_to_notes:
            records = self._remove_invalid_images(records)
        return (record for record, _ in self.filter_items((record, None) for record in records))

    def filter_items[Item](
        self, items: Iterable[tuple[Record, Item]]
    ) -> Iterator[tuple[Record, Item]]:
        """Yield each (record, item) pair whose record has readable images, and log the others."""
        skipped_count = 0
        for record, item in items:
            if isinstance(result := self.validate(record), SkippedRecord):
                logger.warning("Left out %s: %s", result.id, result.detail)
                skipped_count += 1
            else:
                yield record, item
        if skipped_count:
            logger.warning("Left out for a missing or broken picture: %d.", skipped_count)

    def _remove_invalid_images(self, records: Iterable[Record]) -> Iterator[Record]:
        count = 0
        for record in records:
            has_notes = all(page.note for page in record.pages)
            if has_notes and isinstance(self.validate(record), SkippedRecord):
                pages = tuple(page.model_copy(update={"image": None}) for page in record.pages)
                record = record.model_copy(update={"pages": pages})
                count += 1
            yield record
        if count:
            logger.warning("Told from notes alone, for a missing or broken picture: %d.", count)


def validate_images(
    results: Iterable[RecordResult], image_directory: Path
) -> Iterator[RecordResult]:
    """Replace each record that has an unreadable image with a SkippedRecord."""
    return map(ImageValidator(image_directory).validate, results)


def _find_image_error(path: Path) -> tuple[str, str] | None:
    """Return (reason, message) if decoding fails. A truncated file still has a valid header."""
    try:
        read_photo(path, _DECODE_SIZE_PIXELS)
    except PhotoError as error:
        return CORRUPT_IMAGE if path.exists() else MISSING_IMAGE, str(error)
    return None
