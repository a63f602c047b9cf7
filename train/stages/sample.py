"""Several versions of each story, or of single pages, written by the app's own page loop."""

from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Literal

from pydantic import Field
from tqdm import tqdm

from storybook.cli.output import print_status
from storybook.errors import StorybookError, UnavailableError
from storybook.settings import Quantization, read_settings
from storybook.writer import book_generation
from storybook.writer.engine import Engine
from storybook.writer.loader import load_local_engine

from ..data.image_validation import ImageValidator
from ..data.jsonl import serialize_line
from ..data.preference_pairs import SampleSet, replace_page_text
from ..data.records import Record, record_to_book
from ..data.results import DataOptions
from ..inference.decoding import DecodingOptions, SamplingOverrideEngine


class Options(DataOptions):
    model: str = "compact"
    """The base model: a preset, a Hub id or a folder."""
    adapter: str = "none"
    """The adapter to sample from: a folder, a Hub id, auto or none."""
    quantization: Quantization = "auto"
    """As in the app. Beams need none or nf4."""
    samples: int = Field(default=6, ge=1)
    """Versions in a set. Identical ones are kept once."""
    level: Literal["story", "page"] = "story"
    """Whether a set holds whole stories, or one page after the same story so far."""
    pages: int = Field(default=2, ge=1)
    """At page level, how many pages of each story get a set."""
    reordered: float = Field(default=0, ge=0, le=1)
    """The share of records that are also told with their pictures shuffled. Never diaries."""
    predicted: float = Field(default=0, ge=0, le=1)
    """The share of records that are told from their first pictures alone. Never diaries."""
    own_notes: bool = False
    """Have the model write every picture's note, as in the app, and not just missing ones."""
    notes_stand_in: bool = False
    """Keep a record whose pictures cannot be read, and go by its notes alone."""
    temperature: float | None = Field(default=None, gt=0)
    """For pages. By default the app's."""
    top_p: float | None = Field(default=None, gt=0, le=1)
    """For pages. By default the app's."""
    beams: int = Field(default=1, ge=1)
    """Above 1, each page is a sampled beam search."""


def run(options: Options) -> None:
    if options.beams > 1 and options.quantization in ("auto", "int4"):
        raise StorybookError("Beams need a quantization of none or nf4.")
    total = sum(1 for _ in options.records())
    choices = {"writer": options.model, "adapter": options.adapter}
    settings = read_settings().model_copy(update={**choices, "quantization": options.quantization})
    decoding = DecodingOptions(options.temperature, options.top_p, options.beams)
    engine = SamplingOverrideEngine(load_local_engine(settings, fall_back=False), decoding)
    done = _finished_sets(options.output)
    records = ImageValidator(options.images).filter_records(
        tqdm(options.records(), total=total), fall_back_to_notes=options.notes_stand_in
    )
    with options.output.open("ab") as file:
        for record in records:
            for sample_set in sample_sets(engine, record, options, done):
                file.write(serialize_line(sample_set))
                file.flush()
                done.add(sample_set.id)
    print_status(f"{options.output} holds {len(done)} sets.")


def sample_sets(
    engine: Engine, record: Record, options: Options, done: set[str]
) -> Iterator[SampleSet]:
    """The record's sets that are not yet `done`."""
    random = Random(f"{options.seed}/{record.id}")
    size = len(record.pages)
    may_vary = record.kind != "diary" and size > 1
    is_predicted = random.random() < options.predicted and may_vary
    shown = random.randrange(1, size) if is_predicted else None
    orders = {record.id: list(range(size))}
    if random.random() < options.reordered and may_vary:
        while (order := random.sample(range(size), size)) == orders[record.id]:
            pass
        orders[f"{record.id}/reordered"] = order
    for name, order in orders.items():
        targets: dict[str, int | None] = {name: None}
        if options.level == "page":
            numbers = sorted(random.sample(range(1, size + 1), min(size, options.pages)))
            targets = {f"{name}/page-{number}": number for number in numbers}
        seeds = [random.randrange(2**31) for _ in range(options.samples)]
        if done.issuperset(targets):
            continue
        try:
            blank = _blank(engine, record, order, shown, options)
            draft = _written(engine, blank, shown, seeds[0], options.images)
            for set_id, page in targets.items():
                if set_id in done:
                    continue
                start = replace_page_text(draft, page, text="") if page else blank
                others = [_written(engine, start, shown, s, options.images) for s in seeds[1:]]
                samples = tuple(dict.fromkeys([draft, *others]))
                yield SampleSet(id=set_id, shown=shown, page=page, record=record, samples=samples)
        except UnavailableError:
            raise
        except StorybookError as error:
            print_status(f"Left out {name}: {error}")


def _blank(
    engine: Engine, record: Record, order: list[int], shown: int | None, options: Options
) -> Record:
    """The record's pictures and notes, in `order`, with nothing written."""
    blanks = []
    for place, index in enumerate(order):
        page = record.pages[index]
        note = page.note
        if shown is not None and place >= shown:
            note = ""
        elif page.image and (options.own_notes or not note):
            note = book_generation.generate_caption(engine, options.images / page.image)
        blanks.append(page.model_copy(update={"text": "", "note": note, "caption": ""}))
    changes = {"title": "", "pages": tuple(blanks), "rewrites": (), "written_by": "model"}
    return record.model_copy(update=changes)


def _written(engine: Engine, record: Record, shown: int | None, seed: int, images: Path) -> Record:
    """The record, with whatever it lacks written."""
    book, path_of = record_to_book(record, images, shown)
    book = book.but(request=book.request.but(seed=seed))
    for step in book_generation.write_book(engine, book, path_of):
        if isinstance(step, book_generation.SceneResult):
            record = replace_page_text(
                record, book.get_page_index(step.page_id) + 1, note=step.scene
            )
        elif isinstance(step, book_generation.TextResult) and step.page_id:
            record = replace_page_text(
                record, book.get_page_index(step.page_id) + 1, text=step.text
            )
        elif isinstance(step, book_generation.TextResult):
            record = record.model_copy(update={"title": step.text})
    return record


def _finished_sets(file: Path) -> set[str]:
    """The ids in the file, once a line that a crash left half written is cut off."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with file.open("a+b") as lines:
        lines.seek(0)
        whole = 0
        for line in lines:
            if line.endswith(b"\n") or not line.startswith(b'{"id":'):
                whole += len(line)
        lines.truncate(whole)
    return {sample_set.id for sample_set in SampleSet.read([file])}
