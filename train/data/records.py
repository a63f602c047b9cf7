"""The Record schema (one story per JSON line), and its conversion to a Book."""

import datetime as dt
import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from pydantic import Field

from storybook.book import Ages, Book, Character, Kind, Page, Picture, Request, Tone
from storybook.limits import MAX_SCENE_CHARACTERS
from storybook.text import sanitize_prompt_text
from storybook.writer.prompts import ImagePathResolver, get_word_count_range

from .jsonl import JsonlModel

TimeOfDay = Literal["early morning", "morning", "midday", "afternoon", "evening", "night"]

DEFAULT_AGES: Ages = "2-5"
_HOUR_BY_TIME_OF_DAY: dict[TimeOfDay, int] = {
    "early morning": 6,
    "morning": 9,
    "midday": 12,
    "afternoon": 15,
    "evening": 19,
    "night": 23,
}


class RecordPage(JsonlModel):
    image: str | None = None
    """An absolute path, or one relative to `--images`. If None, prompts use only `note`."""
    note: str = ""
    """A one-sentence caption, as used in the app's prompts."""
    caption: str = ""
    """A detailed caption, for the teacher."""
    scene: str = ""
    """If set, the page has no picture, and the writer learns to generate this scene for it."""
    plan: str = ""
    """The page's plan line, for templates that use one."""
    text: str = ""
    when: TimeOfDay | None = None


class Rewrite(JsonlModel):
    page: int = Field(ge=1)
    instruction: str
    text: str


class Record(JsonlModel):
    id: str
    group: str = ""
    """Records with the same group share images, so they must be in the same split."""
    kind: Kind = "story"
    ages: Ages | None = None
    hint: str = ""
    cast: tuple[Character, ...] = ()
    tone: Tone | None = None
    place: str = ""
    topic: str = ""
    title: str = ""
    pages: tuple[RecordPage, ...] = Field(min_length=1)
    rewrites: tuple[Rewrite, ...] = ()
    written_by: Literal["model", "person"] = "model"
    credit: str = ""


def read_records(paths: Iterable[Path]) -> Iterator[Record]:
    return Record.read(paths)


def join_page_texts(record: Record) -> str:
    return " ".join(page.text for page in record.pages)


def get_scene_text(page: RecordPage) -> str:
    """Return the illustrator's prompt text. The app prompts with a caption, so `text` is last."""
    return sanitize_prompt_text(page.scene or page.note or page.caption or page.text)


def get_page_word_range(record: Record) -> tuple[int, int]:
    """Return the app's (minimum, maximum) words per page for the record's kind and ages."""
    return get_word_count_range(Request(kind=record.kind, ages=record.ages or DEFAULT_AGES))


def replace_story(record: Record, title: str, pages: Iterable[RecordPage]) -> Record:
    """Return `record` as a model-written story, without the rewrites of its previous text."""
    changes = {"title": title, "pages": tuple(pages), "rewrites": (), "written_by": "model"}
    return record.model_copy(update=changes)


def record_to_book(
    record: Record, image_directory: Path, visible_image_count: int | None = None
) -> tuple[Book, ImagePathResolver]:
    """Convert `record` for the app's prompts. Pages after `visible_image_count` are predicted."""
    image_paths: dict[str, Path] = {}
    pages = []
    for index, page in enumerate(record.pages):
        caption = (page.scene or page.note)[:MAX_SCENE_CHARACTERS]
        book_page = Page.from_input(text=page.text, plan=page.plan)
        if page.scene or (visible_image_count is not None and index >= visible_image_count):
            pages.append(book_page.but(scene=caption, predicted=True))
            continue
        picture = Picture(
            id=hashlib.sha256(f"{record.id}/{index}".encode()).hexdigest(),
            width=1,
            height=1,
            description=caption,
            taken_at=page.when and dt.datetime(2000, 1, 1, _HOUR_BY_TIME_OF_DAY[page.when]),
        )
        if page.image:
            image_paths[picture.id] = image_directory / page.image
        pages.append(book_page.but(picture=picture))
    ages = record.ages or DEFAULT_AGES
    request = Request.from_input(kind=record.kind, ages=ages, hint=record.hint, seed=0)
    request = request.but(cast=record.cast, tone=record.tone, place=record.place)
    book = Book.from_input(title=record.title, request=request, pages=tuple(pages))
    return book, lambda picture: image_paths.get(picture.id)
