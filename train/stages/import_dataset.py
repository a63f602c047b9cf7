"""Stage `import`: converts a dataset, a directory of albums or the user's library to records."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal

from pydantic import Field

from storybook.errors import StorybookError
from storybook.settings import read_settings

from ..data.datasets import albums, flintstones, lcs, library, pororo, vist, vwp
from ..data.datasets.dataset_source import DatasetSource, Split
from ..data.image_validation import validate_images
from ..data.records import Record
from ..data.results import RecordResult, save_results
from ..options import StageOptions

_LOADERS = {
    "vist": vist.load_records,
    "vwp": vwp.load_records,
    "pororo": pororo.load_records,
    "flintstones": flintstones.load_records,
    "lcs": lcs.load_records,
    "albums": albums.load_records,
    "library": library.load_records,
}


class Options(StageOptions):
    dataset: Literal["vist", "vwp", "pororo", "flintstones", "lcs", "albums", "library"]
    """The format of --source."""
    source: Path | None = None
    """The annotation file (vist, vwp, lcs) or directory. Default for `library`: STORYBOOK_HOME."""
    images: Path | None = None
    """The image directory, if it differs from the dataset's standard layout."""
    split: Split = "train"
    """The split to import from a source that contains all three (vwp, pororo, flintstones)."""
    only: list[str] = Field(default=["*"])
    """Import only records whose id matches one of these glob patterns."""
    exclude: list[str] = Field(default=[])
    """Skip records whose id matches one of these glob patterns, such as evaluation albums."""
    limit: int | None = Field(default=None, ge=1)
    """The maximum number of valid records to import."""


def run(options: Options) -> None:
    if options.source is None and options.dataset != "library":
        raise StorybookError(f"--source is required for --dataset {options.dataset}.")
    source = DatasetSource(
        path=(options.source or read_settings().home).expanduser().resolve(),
        image_directory_override=options.images and options.images.expanduser().resolve(),
        split=options.split,
        frame_directory=options.output.resolve().with_suffix(".frames"),
        seed=options.seed,
    )
    results = (
        result
        for result in _LOADERS[options.dataset](source)
        if _matches_any(result.id, options.only) and not _matches_any(result.id, options.exclude)
    )
    save_results(_limit_records(validate_images(results, Path()), options.limit), options.output)


def _matches_any(record_id: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(record_id, pattern) for pattern in patterns)


def _limit_records(results: Iterable[RecordResult], limit: int | None) -> Iterator[RecordResult]:
    record_count = 0
    for result in results:
        yield result
        record_count += isinstance(result, Record)
        if record_count == limit:
            return
