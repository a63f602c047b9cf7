"""Stage `evaluate`: generates or loads a story for each album, and computes metrics."""

import logging
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import Field

from storybook.book import Ages, Kind
from storybook.errors import StorybookError
from storybook.limits import MAX_PAGES
from storybook.settings import Quantization, Settings, read_settings
from storybook.writer.engine import Engine

from ..data.image_validation import validate_images
from ..data.records import Record, replace_story
from ..data.results import SkippedRecord, process_or_skip, save_results
from ..evaluation.albums import (
    REFERENCE_WRITER,
    Album,
    add_stories,
    group_into_albums,
    mask_for_prediction,
)
from ..evaluation.evaluator import Evaluator
from ..evaluation.metrics.grounding import read_concreteness
from ..evaluation.metrics.reference_overlap import require_java
from ..evaluation.rating_sheets import write_rating_sheet
from ..evaluation.report import format_markdown_table, write_report
from ..inference.cached_engine import load_cached_engine
from ..inference.record_generation import generate_record
from ..options import CacheOptions, DataOptions

Metric = Literal[
    "text", "page-match", "cider", "rouge-l", "meteor", "rovist-c", "groovist", "judge"
]
_STORIES_FILE_NAME = "stories.jsonl"

logger = logging.getLogger(__name__)


class Options(DataOptions, CacheOptions):
    write: bool = True
    """Generate a story for each album. If off, only existing stories are evaluated."""
    writer: str | None = None
    """A preset, Hub id or directory; with --writer-url, a model on that server."""
    writer_url: str | None = None
    adapter: str = "auto"
    """A directory, a Hub id, `none`, or `auto` for the app's bundled adapter."""
    quantization: Quantization | None = None
    """Default: STORYBOOK_QUANTIZATION."""
    kind: Kind | None = None
    """Override the records' kind."""
    ages: Ages | None = None
    shown: int | None = Field(default=None, ge=1)
    """The number of visible images per album. The remaining pages are predicted."""
    pages: int | None = Field(default=None, ge=1, le=MAX_PAGES)
    """The number of pages per story. Default: the album's."""
    keep_notes: bool = False
    """Use the records' notes instead of generating them."""
    compare: list[Path] = Field(default=[])
    """Other writers' stories for these albums: record files or earlier output directories."""

    metrics: list[Metric] = Field(default=["text", "page-match"], min_length=1)
    """Any of text, page-match, cider, rouge-l, meteor, rovist-c, groovist and judge."""
    encoder: str = "google/siglip-base-patch16-224"
    """The image-text model for page-match and groovist."""
    groovist_threshold: float | None = None
    """Default: the mean score of all phrases in this run."""
    concreteness: Path | None = None
    """GROOViST's concreteness_ratings.csv. By default all phrases have equal weight."""
    coherence_model: str | None = None
    """Default: bert-base-uncased or, with --rovist-checkpoint, albert-large-v1."""
    rovist_checkpoint: Path | None = None
    """The RoViST authors' sop_model_epoch4.pth.tar."""
    judge: str | None = None
    """A preset, Hub id or directory; with --judge-url, a model on that server."""
    judge_url: str | None = None
    judge_sees: Literal["pictures", "captions"] = "pictures"
    scores: list[Path] = Field(default=[])
    """Completed rating sheets, which replace the judge."""
    sheet: bool = True
    """Write a blind, shuffled rating sheet."""
    samples: int = Field(default=3, ge=0)
    """The number of albums whose stories the report shows."""


def run(options: Options) -> None:
    _validate_options(options)
    settings = read_settings()
    concreteness = read_concreteness(options.concreteness) if options.concreteness else {}
    notes: list[str] = []
    albums = group_into_albums(_read_valid_records(options, notes), options.images)
    for writer, path in _resolve_compared_files(options).items():
        add_stories(albums, writer, path)
    if options.write and albums:
        notes.append(_generate_stories(albums, options, settings))
    if not (evaluated_albums := [album for album in albums.values() if album.stories]):
        raise StorybookError(f"{options.data[0]} has no story to evaluate.")
    if options.sheet:
        sheet_path = write_rating_sheet(evaluated_albums, options.output / "sheet")
        logger.info("To judge blind, fill in %s.", sheet_path)
    evaluator = Evaluator(evaluated_albums, settings.device, notes)
    _compute_metrics(evaluator, options, settings, concreteness)
    report = evaluator.build_report()
    write_report(report, evaluated_albums[: options.samples], options.output)
    print(format_markdown_table(report["figures"]), "", *report["remarks"], sep="\n")
    logger.info("The report is %s.", options.output / "report.html")


def _compute_metrics(
    evaluator: Evaluator, options: Options, settings: Settings, concreteness: dict[str, float]
) -> None:
    if options.scores:
        evaluator.add_sheet_ratings(options.scores)
    for metric in dict.fromkeys(options.metrics):
        match metric:
            case "text":
                evaluator.add_text_metrics()
            case "page-match":
                evaluator.add_page_match(options.encoder)
            case "cider" | "meteor":
                evaluator.add_overlap(metric)
            case "rouge-l":
                evaluator.add_overlap("rouge_l")
            case "groovist":
                evaluator.add_grounding(options.encoder, options.groovist_threshold, concreteness)
            case "rovist-c":
                path = options.rovist_checkpoint
                default_id = "albert/albert-large-v1" if path else "google-bert/bert-base-uncased"
                evaluator.add_coherence(options.coherence_model or default_id, path)
            case "judge":
                judge = load_cached_engine(settings, options, options.judge, options.judge_url)
                evaluator.add_model_ratings(judge, use_images=options.judge_sees == "pictures")


def _validate_options(options: Options) -> None:
    """Reject inconsistent options before any model is loaded."""
    has_judge = bool(options.judge or options.judge_url)
    if has_judge != ("judge" in options.metrics):
        raise StorybookError("--metrics judge must be used together with --judge or --judge-url.")
    if has_judge and options.scores:
        raise StorybookError("--scores cannot be combined with --judge or --judge-url.")
    if "meteor" in options.metrics:
        require_java()


def _read_valid_records(options: Options, notes: list[str]) -> Iterator[Record]:
    """Yield the masked records with readable images, and append a note for each other one."""
    overrides = options.model_dump(include={"kind", "ages"}, exclude_none=True)
    records = (
        mask_for_prediction(record, options.shown, options.pages).model_copy(update=overrides)
        for record in options.read_records()
    )
    for result in validate_images(records, options.images):
        if isinstance(result, SkippedRecord):
            notes.append(f"Left out {result.id}: {result.detail}")
            logger.warning("%s", notes[-1])
        else:
            yield result


def _resolve_compared_files(options: Options) -> dict[str, Path]:
    """Key each `--compare` file by writer name: its stem, or an earlier output's directory name."""
    paths: dict[str, Path] = {}
    reserved_names = {REFERENCE_WRITER, *([_get_writer_name(options)] if options.write else [])}
    for argument in options.compare:
        path = argument / _STORIES_FILE_NAME if argument.is_dir() else argument
        name = path.resolve().parent.name if path.name == _STORIES_FILE_NAME else path.stem
        if name in reserved_names or name in paths:
            raise StorybookError(f"{argument}: the writer name {name!r} is already in use.")
        paths[name] = path
    return paths


def _get_writer_name(options: Options) -> str:
    name = options.output.resolve().name
    return "writer" if name == REFERENCE_WRITER else name


def _generate_stories(albums: dict[str, Album], options: Options, settings: Settings) -> str:
    """Add a generated story to each album, and return a note that identifies the writer."""
    variant = options.model_dump(include={"adapter", "quantization"})
    engine = load_cached_engine(settings, options, options.writer, options.writer_url, **variant)
    generate = partial(process_or_skip, partial(_generate_story, engine, options))
    name, path = _get_writer_name(options), options.output / _STORIES_FILE_NAME
    save_results(engine.map(generate, (album.record for album in albums.values())), path)
    add_stories(albums, name, path)
    failure_count = sum(name not in album.stories for album in albums.values())
    return (
        f"{name}: {engine.info.name}, {engine.info.detail}, seed {options.seed}. "
        f"Albums that it failed on: {failure_count}."
    )


def _generate_story(engine: Engine, options: Options, record: Record) -> Record:
    """Generate from the images and the request fields only, as the app does."""
    pages = []
    for page in record.pages:
        note = page.note if options.keep_notes or not page.image else ""
        pages.append(page.model_copy(update={"text": "", "note": note}))
    visible_count = max((n for n, p in enumerate(pages, 1) if p.image or p.note), default=0)
    empty_record = replace_story(record, "", pages)
    return generate_record(engine, empty_record, options.images, visible_count, options.seed)
