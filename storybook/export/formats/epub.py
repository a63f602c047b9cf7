"""Fixed-layout EPUB 3, with media overlays when narrated."""

import datetime as dt
import io
import uuid

from PIL import Image

from storybook.book import Book
from storybook.design import get_page_size
from storybook.export.archive import build_zip
from storybook.export.formats.epub_pages import LINE_HEIGHT, PANEL_INSET, Paginator
from storybook.export.layout.document import Document, build_document, sanitize_text
from storybook.export.layout.fonts import FONT_DIRECTORY, FONTS, check_font_coverage
from storybook.export.layout.geometry import PageGeometry
from storybook.export.layout.images import JPEG_QUALITY, prepare_print_images, prepare_screen_images
from storybook.export.layout.placement import build_common_data, list_palettes, place_cover_image
from storybook.export.layout.templates import render_template
from storybook.export.layout.typst import compile_template
from storybook.export.narration import Narrator, narrate_passages
from storybook.export.result import Export, build_file_name
from storybook.library.picture_store import PictureStore
from storybook.photos import encode_jpeg

PIXELS_PER_INCH = 144


def render_epub(book: Book, pictures: PictureStore, narrator: Narrator | None) -> Export:
    document = build_document(book)
    geometry = PageGeometry(*get_page_size(book.design.print_format, book.design.trim))
    pages = list(Paginator(document, geometry, pictures).iterate_pages())
    images = prepare_screen_images((p.placement.picture for p in pages if p.placement), pictures)
    page_recordings, voice_warnings = narrate_passages(
        [[] if page.name.startswith("copyright") else page.sentences for page in pages],
        narrator,
        document.translations.language_code,
    )
    recordings = {page.name: r for page, r in zip(pages, page_recordings, strict=True) if r}
    cover_jpeg, font_warnings = _render_cover(document, geometry, pictures)

    context = {
        "document": document,
        "author": sanitize_text(book.byline),
        "pages": pages,
        "images": images,
        "recordings": recordings,
        "duration_seconds": sum(recording.timestamps[-1] for recording in recordings.values()),
        "identifier": uuid.uuid5(uuid.NAMESPACE_URL, f"storybook:{book.id}").urn,
        "modified_at": f"{dt.datetime.now(dt.UTC):%Y-%m-%dT%H:%M:%SZ}",
        "width_pixels": round(geometry.width * PIXELS_PER_INCH),
        "height_pixels": round(geometry.height * PIXELS_PER_INCH),
        "panel_inset": PANEL_INSET,
        "ppi": PIXELS_PER_INCH,
        "line_height": LINE_HEIGHT,
    }
    files = {
        "mimetype": b"application/epub+zip",
        "META-INF/container.xml": render_template("epub/container.xml"),
        "book/cover.jpg": cover_jpeg,
    }
    for name in ("package.opf", "nav.xhtml", "cover.xhtml", "style.css"):
        files[f"book/{name}"] = render_template(f"epub/{name}", **context)
    for name, stem in {"text": FONTS[book.design.typeface].file_stem, "title": "title"}.items():
        files[f"book/{name}.ttf"] = (FONT_DIRECTORY / f"{stem}.ttf").read_bytes()
    files |= {f"book/{picture_id}.jpg": image.content for picture_id, image in images.items()}
    for page in pages:
        files[f"book/{page.name}.xhtml"] = render_template("epub/page.xhtml", page=page, **context)
    for name, recording in recordings.items():
        files[f"book/{name}.smil"] = render_template("epub/page.smil", name=name, **context)
        files[f"book/{name}.mp3"] = recording.mp3
    warnings = [*document.warnings, *font_warnings, *voice_warnings]
    return Export({build_file_name(book.title, ".epub"): build_zip(files)}, warnings)


def _render_cover(
    document: Document, geometry: PageGeometry, pictures: PictureStore
) -> tuple[bytes, list[str]]:
    """Return the PDF cover as a JPEG, which stores and e-readers display, and font warnings."""
    cover = place_cover_image(document, geometry, pictures)
    images = prepare_print_images([cover], pictures, PIXELS_PER_INCH)
    use_system_fonts, warnings = check_font_coverage(document.title + document.byline)
    theme, _ = list_palettes(document, pictures)
    data = build_common_data(document, geometry, theme, cover)
    png, _ = compile_template("front-cover", data, images, use_system_fonts, "png")
    return encode_jpeg(Image.open(io.BytesIO(png)).convert("RGB"), JPEG_QUALITY), warnings
