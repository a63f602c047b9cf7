"""The output of a data stage: its records, its skipped records and a report."""

import json
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tqdm import tqdm

from storybook.errors import StorybookError, UnavailableError
from storybook.files import write_atomically

from .jsonl import write_jsonl
from .records import Record

MALFORMED = "malformed"

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class SkippedRecord:
    """One line of `NAME.left-out.jsonl`."""

    id: str
    reason: str
    detail: str = ""


RecordResult = Record | SkippedRecord


def save_results(
    results: Iterable[RecordResult],
    output_path: Path,
    get_statistics: Callable[[], dict[str, Any]] = dict,
) -> None:
    """Write the three output files. `get_statistics` runs last, and extends the report."""
    if output_path.is_dir():
        raise StorybookError(f"{output_path} is a directory. Pass a file, such as records.jsonl.")
    skipped_path = output_path.with_suffix(".left-out.jsonl")
    reason_counts: Counter[str] = Counter()

    def iterate_records() -> Iterator[Record]:
        has_records, cause = False, "The input is empty."
        with skipped_path.open("w", encoding="utf-8") as stream:
            for result in tqdm(results, unit=" records", disable=None):
                if isinstance(result, Record):
                    has_records = True
                    yield result
                else:
                    reason_counts[result.reason] += 1
                    stream.write(f"{json.dumps(asdict(result))}\n")
                    cause = f"The last, {result.id}: {result.reason}. {result.detail}"
        if not has_records:
            raise StorybookError(f"{output_path}: no record was usable. {cause}".strip())

    record_count = write_jsonl(iterate_records(), output_path)
    report = {"records": record_count, "left_out": dict(reason_counts), **get_statistics()}
    write_json(output_path.with_suffix(".report.json"), report)
    logger.info("Wrote %d records to %s.", record_count, output_path)
    for reason, count in reason_counts.most_common():
        logger.warning("Left out %d (%s): see %s.", count, reason, skipped_path)


def process_or_skip(
    process: Callable[[Record], RecordResult], record: RecordResult
) -> RecordResult:
    """Return `process(record)`. Any StorybookError but UnavailableError skips only this record."""
    try:
        return process(record) if isinstance(record, Record) else record
    except UnavailableError:
        raise
    except StorybookError as error:
        return SkippedRecord(record.id, "failed", str(error))


def write_json(path: Path, value: object) -> None:
    write_atomically(path, f"{json.dumps(value, indent=2)}\n".encode())
