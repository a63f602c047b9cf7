"""Writes and reads the CSV sheets for blind rating."""

import csv
import hashlib
import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from statistics import fmean

from storybook.errors import StorybookError
from storybook.files import write_atomically

from ..data.records import Record
from .albums import Album
from .bootstrap import PRIMARY_CRITERIA
from .llm_judge import MAX_RATINGS, RUBRIC, Ratings
from .report import save_montage, write_html

_REQUIRED_COLUMNS = ("story", *PRIMARY_CRITERIA)


def get_blind_id(story: Record) -> str:
    """Return a content hash, which hides the writer and is stable across runs."""
    content = repr((story.id, [page.text for page in story.pages]))
    return f"s{hashlib.sha256(content.encode()).hexdigest()[:9]}"


def write_rating_sheet(albums: Sequence[Album], directory: Path) -> Path:
    """Return the CSV's path. An existing file may contain ratings, so it is not overwritten."""
    sections = []
    for album_number, album in enumerate(albums, start=1):
        stories = {get_blind_id(story): story for story in album.stories.values()}
        montage = save_montage(album, directory / f"album-{album_number}.jpg")
        sections.append((album.record, montage, dict(sorted(stories.items()))))
    rows = [blind_id + "," * len(RUBRIC) for _, _, stories in sections for blind_id in stories]
    content = "".join(f"{row}\n" for row in [",".join(["story", *RUBRIC]), *rows]).encode()
    path = directory / f"scores-{hashlib.sha256(content).hexdigest()[:6]}.csv"
    if not path.exists():
        write_atomically(path, content)
    write_html(directory / "sheet.html", sections=sections, rubric=RUBRIC, csv_name=path.name)
    return path


def read_ratings(paths: Sequence[Path]) -> dict[str, Ratings]:
    """Return ratings keyed by blind id, averaged over all rows with that id."""
    values: defaultdict[str, defaultdict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for path in paths:
        for blind_id, ratings in _read_rated_rows(path):
            for criterion, rating in ratings.items():
                values[blind_id][criterion].append(rating)
    return {key: {name: fmean(row[name]) for name in row} for key, row in values.items()}


def _read_rated_rows(path: Path) -> Iterator[tuple[str, Ratings]]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        # In locales with decimal commas, spreadsheets delimit with semicolons.
        delimiter = max(",;\t", key=text.partition("\n")[0].count)
        header, *rows = [*csv.reader(io.StringIO(text), delimiter=delimiter)] or [[]]
    except (UnicodeDecodeError, csv.Error):
        raise StorybookError(f"{path}: save it as CSV, in UTF-8.") from None
    columns = [name.strip().lower().replace(" ", "_") for name in header]
    if missing := [name for name in _REQUIRED_COLUMNS if name not in columns]:
        raise StorybookError(f"{path}: line 1 has no column {missing[0]}.")
    if repeated := [name for name in ("story", *RUBRIC) if columns.count(name) > 1]:
        raise StorybookError(f"{path}: line 1 repeats {repeated[0]}. Use one file per judge.")
    for line_number, row in enumerate(rows, start=2):
        location = f"{path}, line {line_number}"
        if "".join(row[len(columns) :]).strip():
            raise StorybookError(f"{location}: {len(row)} cells, but {len(columns)} columns.")
        cells = {
            name: cell for name, cell in zip(columns, map(str.strip, row), strict=False) if cell
        }
        ratings = {n: _parse_rating(cells[n], n, location) for n in MAX_RATINGS if n in cells}
        if ratings and (missing := [name for name in _REQUIRED_COLUMNS if name not in cells]):
            raise StorybookError(f"{location}: {missing[0]} is empty.")
        if ratings:
            yield cells["story"].lower(), ratings


def _parse_rating(cell: str, criterion: str, location: str) -> float:
    maximum = MAX_RATINGS[criterion]
    with suppress(ValueError):
        if 0 <= (rating := float(cell.replace(",", "."))) <= maximum:
            return rating
    raise StorybookError(f"{location}: {criterion} is {cell!r}, not a number from 0 to {maximum}.")
