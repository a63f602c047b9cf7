"""The reader: a self-contained HTML file that makes no network requests."""

import base64
import hashlib

from storybook.book import Book
from storybook.design import get_page_size
from storybook.export.layout import placement
from storybook.export.layout.document import build_document, list_sentences
from storybook.export.layout.fonts import FONT_DIRECTORY, FONTS, measure_width_ems
from storybook.export.layout.geometry import PageGeometry
from storybook.export.layout.images import prepare_screen_images
from storybook.export.layout.templates import TEMPLATE_DIRECTORY, render_template
from storybook.export.narration import Narrator, narrate_passages
from storybook.export.result import Export, build_file_name
from storybook.library.picture_store import PictureStore


def render_html(book: Book, pictures: PictureStore, narrator: Narrator | None) -> Export:
    document = build_document(book)
    design = document.design
    geometry = PageGeometry(*get_page_size(design.print_format, design.trim))
    shown_pictures = [page.picture for page in document.pages]
    images = prepare_screen_images(
        [document.cover_picture, *shown_pictures, design.author_picture], pictures
    )
    theme, palettes = placement.list_palettes(document, pictures)
    sentences = [list_sentences(page.text) for page in document.pages]
    # One passage for each section of the template, in order.
    passages = [
        [document.title],
        *([list_sentences(design.dedication)] if design.dedication else []),
        *sentences,
        [document.translations.the_end],
    ]
    recordings, warnings = narrate_passages(passages, narrator, document.translations.language_code)
    script = (TEMPLATE_DIRECTORY / "reader" / "reader.js").read_text(encoding="utf-8")
    html = render_template(
        "reader/reader.html",
        document=document,
        list_sentences=list_sentences,
        measure_line_ems=lambda text: max(
            measure_width_ems(line, design.typeface) for line in text.splitlines()
        ),
        geometry=geometry,
        theme=theme,
        palettes=palettes,
        cover=placement.place_cover_image(document, geometry, pictures),
        author_image=placement.place_author_image(document, geometry),
        placements=placement.place_page_images(document, geometry, pictures),
        image_urls={id: _build_data_url("image/jpeg", jpeg.content) for id, jpeg in images.items()},
        font_urls={
            name: _build_data_url("font/woff2", (FONT_DIRECTORY / f"{stem}.woff2").read_bytes())
            for name, stem in {"text": FONTS[design.typeface].file_stem, "title": "title"}.items()
        },
        recordings=[
            r and {"url": _build_data_url("audio/mpeg", r.mp3), "timestamps": r.timestamps}
            for r in recordings
        ],
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return Export({build_file_name(book.title, ".html"): html}, [*document.warnings, *warnings])


def _build_data_url(media_type: str, content: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"
