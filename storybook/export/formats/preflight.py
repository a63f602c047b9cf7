"""The preflight report of a print set: dimensions, resolution, word count and AI provenance."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

from storybook.book import WORDS_PER_PAGE, Ages, Book
from storybook.design import resolve_book_layout
from storybook.design_values import PRINT_FORMATS, PrintFormat
from storybook.errors import StorybookError
from storybook.export.formats.page_sequence import select_page_sequence
from storybook.export.formats.print_plan import PrintPlan
from storybook.export.formats.print_specs import DPI, PRINT_SPECS
from storybook.export.layout.document import Document, build_document
from storybook.export.layout.images import compute_output_width
from storybook.export.layout.placement import ImagePlacement

_MIN_SHARP_DPI = 150


def list_early_warnings(book: Book, format: PrintFormat | None) -> list[str]:
    """Return the warnings that are known before typesetting. None is a format for screens."""
    try:
        document = build_document(book, resolve_book_layout(book, format))
        if format is None:
            return document.warnings
        page_count = select_page_sequence(document, PRINT_SPECS[format]).page_count
        check_page_limit(format, page_count)
    except StorybookError as error:
        return [str(error)]
    padding_count = PRINT_SPECS[format].count_padding(page_count)
    return [*document.warnings, *report_padding(format, page_count + padding_count, padding_count)]


def check_page_limit(format: PrintFormat, page_count: int) -> None:
    if page_count > (max_pages := PRINT_SPECS[format].max_pages):
        raise StorybookError(
            f"The print set has {page_count} pages, and the limit for a "
            f"{PRINT_FORMATS[format]} is {max_pages}."
        )


def report_dimensions(plan: PrintPlan, page_count: int) -> Iterator[str]:
    spec, geometry, panel = plan.spec, plan.geometry, plan.panel
    width, height = plan.page_size
    yield (
        f"Interior: {page_count} pages of {geometry.width:.4g} × {geometry.height:.4g} in. "
        f"At {spec.printer}, choose {spec.binding}, premium colour, "
        f"{width:.4g} × {height:.4g} in, bleed."
    )
    spine_width = spec.get_spine_width(page_count)
    spine = f"a spine of {spine_width:.3f} in" if spine_width else "no spine"
    yield (
        f"Cover: {2 * panel.width + spine_width:.3f} × {panel.height:.4g} in, "
        f"with {spine} and room for the barcode."
    )


def report_right_binding(is_reversed: bool) -> str:
    return "This book reads right to left, so its front cover is left of the spine. " + (
        "The interior is in reverse order, so that a left-bound print opens from the right."
        if is_reversed
        else "Choose the right-to-left reading direction, which KDP offers for some languages."
    )


def report_padding(format: PrintFormat, page_count: int, padding_count: int) -> Iterator[str]:
    """Yield a warning if more than one endpaper is needed, with the bindings that need fewer."""
    if padding_count < 2:
        return
    content_count = page_count - padding_count
    alternatives = [
        f"{PRINT_FORMATS[name]} ({name})"
        for name, spec in PRINT_SPECS.items()
        if name != "pdf" and spec.count_padding(content_count) < 4 <= padding_count
    ]
    yield (
        f"This binding needs {page_count} pages and the book has {content_count}, so it ends with "
        f"{padding_count} patterned endpapers. More scenes, a dedication, an author page or "
        "extra pages would take their place."
    )
    if alternatives:
        yield f"Bindings that suit its length: {', '.join(alternatives)}."


def report_flattening(file_name: str, page_numbers: Sequence[int]) -> Iterator[str]:
    if page_numbers:
        yield (
            f"{file_name}, {_format_page_ranges(page_numbers)}: flattened to a {DPI} dpi image, "
            "because emoji are transparent."
        )


def report_resolutions(
    placements: Mapping[str, ImagePlacement], upscaled_ids: Container[str] = ()
) -> Iterator[str]:
    """Yield each picture's resolution. Those not in `upscaled_ids` are interpolated."""
    for label, placement in placements.items():
        width = compute_output_width(placement, DPI)
        output_dpi = min(DPI, int(width / placement.frame.image_width + 1e-6))
        suffix = f", upscaled to {output_dpi}" if placement.picture.width < width else ""
        if placement.picture.id in upscaled_ids:
            suffix += " by a super-resolution model" if suffix else ""
        yield f"{label}: {int(placement.dpi + 1e-6)} dpi{suffix}."
    if any(
        p.dpi < _MIN_SHARP_DPI and p.picture.id not in upscaled_ids for p in placements.values()
    ):
        yield f"Upscaling adds no detail: pictures under {_MIN_SHARP_DPI} dpi will look soft."
    if upscaled_ids:
        yield "The detail that the model adds is an estimate, so check faces in the proof."


def report_word_count(document: Document, ages: Ages) -> str:
    min_words, max_words = WORDS_PER_PAGE[ages]
    counts = {page.number: page.word_count for page in document.pages if page.text}
    line = f"Words: {sum(counts.values()):,}. Ages {ages} suit {min_words} to {max_words} a scene"
    page_ranges = {
        "more": _format_page_ranges(n for n, count in counts.items() if count > max_words),
        "fewer": _format_page_ranges(n for n, count in counts.items() if count < min_words),
    }
    outliers = [f"{label} on {ranges}" for label, ranges in page_ranges.items() if ranges]
    return f"{line}; there are {' and '.join(outliers)}." if outliers else f"{line}, as here."


def report_ai_provenance(book: Book, heading: str) -> Iterator[str]:
    """Yield the answers for KDP's declaration, which counts edited model output as generated."""
    pages = list(enumerate(book.pages, start=1))
    generated = _format_page_ranges(n for n, page in pages if page.text and page.author == "model")
    edited = _format_page_ranges(n for n, page in pages if page.text and page.author == "edited")
    drawn = _format_page_ranges(n for n, p in pages if p.picture and p.picture.source == "drawn")
    model = book.writer or "a model"
    clauses = [f"{generated} written by {model}"] if generated else []
    clauses += [f"{edited} written by {model} and then edited"] if edited else []
    negative_answer = "no, if the title is yours too." if book.writer else "no."
    yield f"{heading}, text: " + (f"yes; {'; '.join(clauses)}." if clauses else negative_answer)
    design_pictures = {
        "the cover picture": book.design.cover_picture,
        "the author's picture": book.design.author_picture,
    }
    drawn_labels = [label for label, p in design_pictures.items() if p and p.source == "drawn"]
    drawn = " and ".join(filter(None, [drawn, *drawn_labels]))
    negative_answer = "no, unless a picture that you added was made with AI elsewhere."
    yield f"{heading}, images: " + (f"yes; {drawn} drawn by a model." if drawn else negative_answer)


def _format_page_ranges(numbers: Iterable[int]) -> str:
    """Format ascending `numbers` as in `pages 1–3, 7`. Return "" if there are none."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][-1] == number - 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    ranges = ", ".join(f"{run[0]}–{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)
    return ranges and f"{'page' if ranges.isdigit() else 'pages'} {ranges}"
