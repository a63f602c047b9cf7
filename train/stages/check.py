"""Stage `check`: reports the coverage and the defects of a set of records."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from storybook.errors import StorybookError
from storybook.text import split_words

from ..data.image_validation import ImageValidator
from ..data.records import Record, get_page_word_range, join_page_texts, record_to_book
from ..data.results import SkippedRecord, write_json
from ..evaluation.metrics import text_checks
from ..options import DataOptions

Defect = tuple[str, str]
"""A category, which is a key under `faults` in the report, and a detail."""

_OPENING_WORD_COUNT = 3
_MAX_REPORTED_OPENINGS = 10
_MIN_DUPLICATE_PAGE_WORDS = 8  # A shorter page may be an intentional refrain.

logger = logging.getLogger(__name__)


class Options(DataOptions):
    pictures: bool = True
    """Decode every image."""
    strict: bool = False
    """Exit with an error if there is any defect."""


def run(options: Options) -> None:
    report = build_report(options)
    write_json(options.output, report)
    logger.info("%d records, %d pages.", report["records"], report["pages"])
    for feature, counts in report["coverage"].items():
        logger.info("%s: %s", feature, ", ".join(f"{value} ({n})" for value, n in counts.items()))
    for category, locations in report["faults"].items():
        logger.info("%s: %d, such as %s", category, len(locations), locations[0])
    defect_count = sum(map(len, report["faults"].values()))
    if defect_count and options.strict:
        raise StorybookError(f"{defect_count} faults are listed in {options.output}.")
    logger.info("%d faults. The report is in %s.", defect_count, options.output)


def build_report(options: Options) -> dict[str, Any]:
    coverage: defaultdict[str, Counter[Any]] = defaultdict(Counter)
    locations: defaultdict[str, list[str]] = defaultdict(list)
    openings: Counter[str] = Counter()
    first_id_by_hash: dict[int, str] = {}
    record_count = page_count = 0
    validator = ImageValidator(options.images)
    for record in options.read_records():
        record_count, page_count = record_count + 1, page_count + len(record.pages)
        for feature, value in _extract_features(record):
            coverage[feature][value] += 1
        openings[" ".join(split_words(record.pages[0].text)[:_OPENING_WORD_COUNT])] += 1
        defects = [*_check_record(record), *_check_pages(record)]
        defects += _find_duplicates(record, first_id_by_hash)
        if options.pictures and isinstance(result := validator.validate(record), SkippedRecord):
            defects.append((result.reason, result.detail))
        for category, detail in defects:
            locations[category].append(f"{record.id}: {detail}" if detail else record.id)
    if not record_count:
        raise StorybookError(f"{options.data[0]} contains no records.")
    return {
        "records": record_count,
        "pages": page_count,
        "coverage": {name: dict(sorted(counts.items())) for name, counts in coverage.items()},
        "commonest_openings": dict(openings.most_common(_MAX_REPORTED_OPENINGS)),
        "faults": dict(locations),
    }


def _extract_features(record: Record) -> Iterator[tuple[str, str | int]]:
    yield "kind", record.kind
    if record.kind == "picture-book":
        yield "ages", record.ages or "not given"
    yield "length", len(record.pages)
    yield "written_by", record.written_by
    optional_fields = {
        "hint": record.hint,
        "cast": record.cast,
        "tone": record.tone,
        "plan": any(page.plan for page in record.pages),
        "rewrites": record.rewrites,
        "pictures": any(page.image for page in record.pages),
        "times": any(page.when for page in record.pages),
    }
    yield from (("with", name) for name, is_present in optional_fields.items() if is_present)


def _check_record(record: Record) -> Iterator[Defect]:
    try:
        record_to_book(record, Path())
    except StorybookError as error:
        yield "past the app's limits", str(error)
    if not record.title.strip():
        yield "no title", ""
    story, names = join_page_texts(record), [character.name for character in record.cast]
    yield from (("unused name", name) for name in names if name.lower() not in story.lower())
    for spellings in text_checks.find_misspelled_names(story, names):
        yield "respelt name", ", ".join(spellings)


def _check_pages(record: Record) -> Iterator[Defect]:
    min_words, max_words = get_page_word_range(record)
    for page_number, page in enumerate(record.pages, start=1):
        location = f"page {page_number}"
        if not (page.note or page.scene).strip():
            yield "no note", location
        if not min_words <= (word_count := len(split_words(page.text))) <= max_words:
            category = "too short" if word_count < min_words else "too long"
            yield category, f"{location} has {word_count} words, not {min_words} to {max_words}"
        yield from _check_text(page.text, location)
    for rewrite in record.rewrites:
        location = f"the rewrite of page {rewrite.page}"
        if rewrite.page > len(record.pages):
            yield "no such page", location
        elif rewrite.text == record.pages[rewrite.page - 1].text:
            yield "unchanged rewrite", location
        yield from _check_text(rewrite.text, location)


def _check_text(text: str, location: str) -> Iterator[Defect]:
    if phrase := text_checks.find_caption_language(text):
        yield "caption language", f'{location} says "{phrase}"'
    if not text_checks.has_complete_ending(text):
        yield "unfinished sentence", location


def _find_duplicates(record: Record, first_id_by_hash: dict[int, str]) -> Iterator[Defect]:
    """Look up the record's id, story and pages in `first_id_by_hash`, and add them to it."""
    pages = [split_words(page.text) for page in record.pages]
    keys = [("id", record.id), ("story", repr(pages))]
    keys += [("page", " ".join(page)) for page in pages if len(page) >= _MIN_DUPLICATE_PAGE_WORDS]
    for scope, content in keys:
        if first_id := first_id_by_hash.get(hash((scope, content))):
            yield f"duplicate {scope}", f"as in {first_id}"
            if scope == "story":
                return
        first_id_by_hash.setdefault(hash((scope, content)), record.id)
