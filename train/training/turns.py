"""Converts a record to the prompts that the app would send, each with its target reply."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from storybook.text import sanitize_prompt_text
from storybook.writer import prompts
from storybook.writer.engine import Message
from storybook.writer.prompt_template import FORMAT_1

from ..data.records import Record, record_to_book


class Turn(NamedTuple):
    request: list[Message]
    reply: str


def iterate_story_turns(
    record: Record,
    image_directory: Path,
    visible_image_count: int | None = None,
    page_number: int | None = None,
    template_name: str = FORMAT_1,
) -> Iterator[Turn]:
    """Yield the title, scene and page turns, or only those of the 1-based `page_number`.

    Pages after the first `visible_image_count` are predicted without their images.
    """
    book, get_image_path = record_to_book(record, image_directory, visible_image_count)
    builder = prompts.PromptBuilder(book, get_image_path, template_name)
    if book.title and page_number is None:
        yield _build_turn(builder.build_title_prompt(), book.title)
    for index, page in enumerate(book.pages):
        if not page.text or page_number not in (None, index + 1):
            continue
        if page.predicted and page.scene:
            yield _build_turn(builder.build_scene_prompt(index), page.scene)
        yield _build_turn(builder.build_page_prompt(index), page.text)


def iterate_rewrite_turns(
    record: Record,
    image_directory: Path,
    visible_image_count: int | None = None,
    template_name: str = FORMAT_1,
) -> Iterator[Turn]:
    book, get_image_path = record_to_book(record, image_directory, visible_image_count)
    builder = prompts.PromptBuilder(book, get_image_path, template_name)
    for rewrite in record.rewrites:
        index = rewrite.page - 1
        request = builder.build_rewrite_prompt(index, rewrite.instruction)
        yield _build_turn(request, rewrite.text)


def build_caption_turn(image_path: Path, caption: str) -> Turn:
    return _build_turn(prompts.build_caption_prompt(image_path), caption)


def _build_turn(request: list[Message], reply: str) -> Turn:
    return Turn(request, sanitize_prompt_text(reply))
