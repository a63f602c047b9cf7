"""Stage `captions`: fills each page's `note` (one sentence) and `caption` (detailed)."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Literal

from pydantic import Field

from storybook.settings import read_settings
from storybook.text import split_sentences
from storybook.writer.book_generation import generate_caption
from storybook.writer.engine import Engine, SamplingParams, create_user_message, generate_text

from ..data.image_validation import validate_images
from ..data.records import Record, RecordPage
from ..data.results import RecordResult, SkippedRecord, process_or_skip, save_results
from ..inference.cached_engine import load_cached_engine
from ..options import DataOptions, TeacherOptions

_PROMPT = (
    "Describe this picture in one detailed paragraph: the place, the people, animals and things, "
    "how they look and what they are doing. Say only what you are sure of."
)

Captioner = Callable[[Path], str]


class Options(DataOptions, TeacherOptions):
    method: Literal["writer", "florence", "notes"] = "writer"
    """The source of detailed captions. writer: the teacher (LLaMS). florence: Florence-2 and SAM
    (StoryLLaVA). notes: none. The teacher always generates the notes."""
    max_tokens: int = Field(default=200, ge=8)
    """The maximum length of a whole-image caption."""
    florence_model: str = "florence-community/Florence-2-large"
    sam_model: str = "facebook/sam-vit-base"
    regions: int = Field(default=5, ge=0)
    """The maximum number of regions per image for Florence-2 to caption."""
    overwrite: bool = False
    """Replace existing notes and captions."""


def run(options: Options) -> None:
    settings = read_settings()
    teacher = load_cached_engine(settings, options, options.teacher, options.teacher_url)
    captioner = _create_captioner(options, teacher, settings.device)

    def caption_page(page: RecordPage) -> RecordPage:
        if not page.image:
            return page
        image_path = options.images / page.image
        note, caption = ("", "") if options.overwrite else (page.note, page.caption)
        note = note or generate_caption(teacher, image_path)
        caption = (caption or captioner(image_path)) if captioner else page.caption
        return page.model_copy(update={"note": note, "caption": caption})

    def caption_record(record: Record) -> RecordResult:
        pages = tuple(map(caption_page, record.pages))
        for page in pages:
            if page.image and not (page.note and (page.caption or not captioner)):
                return SkippedRecord(record.id, "no description", page.image)
        return record.model_copy(update={"pages": pages})

    records = validate_images(options.read_records(), options.images)
    save_results(teacher.map(partial(process_or_skip, caption_record), records), options.output)


def _create_captioner(options: Options, teacher: Engine, device_name: str) -> Captioner | None:
    if options.method == "writer":
        return partial(_generate_detailed_caption, teacher, options.max_tokens)
    if options.method == "notes":
        return None
    from ..inference.florence_captioner import FlorenceCaptioner

    florence = FlorenceCaptioner(
        options.florence_model, options.sam_model, options.regions, options.max_tokens, device_name
    )
    return partial(florence.get_caption, options.cache_directory)


def _generate_detailed_caption(teacher: Engine, max_tokens: int, image_path: Path) -> str:
    prompt = [create_user_message(image_path, _PROMPT)]
    reply = generate_text(teacher, prompt, SamplingParams(max_tokens, avoid=""))
    sentences, remainder = split_sentences(" ".join(reply.split()))
    return "".join(sentences) or remainder
