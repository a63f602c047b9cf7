"""Runs the app's book generation on a Record."""

from pathlib import Path

from storybook.events import Noted
from storybook.writer.book_generation import SceneResult, TextResult, write_book
from storybook.writer.engine import Engine

from ..data.preference_pairs import replace_page_text
from ..data.records import Record, record_to_book


def generate_record(
    engine: Engine, record: Record, image_directory: Path, visible_count: int | None, seed: int
) -> Record:
    """Fill the empty title, notes and texts. Pages after `visible_count` images are predicted."""
    book, get_image_path = record_to_book(record, image_directory, visible_count)
    book = book.but(request=book.request.but(seed=seed))
    page_numbers = {
        item.id: page_number
        for page_number, page in enumerate(book.pages, start=1)
        for item in (page, page.picture or page)
    }
    for event in write_book(engine, book, get_image_path):
        match event:
            case TextResult(page_id=None, text=title):
                record = record.model_copy(update={"title": title})
            case TextResult(page_id=str(page_id), text=text):
                record = replace_page_text(record, page_numbers[page_id], text=text)
            case SceneResult(page_id=page_id, scene=scene):
                record = replace_page_text(record, page_numbers[page_id], note=scene)
            case Noted(picture):
                record = replace_page_text(
                    record, page_numbers[picture.id], note=picture.description
                )
    return record
