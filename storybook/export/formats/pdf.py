"""PDFs for screens and home printers: single pages, or a booklet imposed for folding."""

from storybook.book import Book
from storybook.design_values import PrintFormat
from storybook.export.formats.preflight import report_padding
from storybook.export.formats.print_plan import create_print_plan
from storybook.export.layout.fonts import check_font_coverage
from storybook.export.layout.images import prepare_print_images
from storybook.export.layout.placement import list_crop_warnings
from storybook.export.layout.typst import compile_template
from storybook.export.options import ExportOptions
from storybook.export.result import Export, build_file_name
from storybook.library.picture_store import PictureStore

MIN_DPI = 170


def render_pdf(
    book: Book, pictures: PictureStore, format: PrintFormat, options: ExportOptions
) -> Export:
    plan = create_print_plan(book, pictures, format, options)
    document = plan.document
    images = prepare_print_images(plan.placements.values(), pictures, MIN_DPI)
    use_system_fonts, font_warnings = check_font_coverage(document.all_text)
    query = "<counts>" if format == "booklet" else ""
    data = plan.build_book_data()
    pdf, counts = compile_template("book", data, images, use_system_fonts, query=query)
    notes = [*document.warnings, *font_warnings, *list_crop_warnings(plan.page_images.values())]
    if format != "booklet":
        return Export({build_file_name(book.title, ".pdf"): pdf}, notes)

    sides = impose_pages(counts["page_count"], document.is_right_to_left)
    pdf, _ = compile_template(
        "booklet", data | {"sides": sides}, {}, False, files={"pages.pdf": pdf}
    )
    notes += report_padding(format, counts["page_count"], counts["padding_count"])
    notes.append(
        f"Print on both sides, flipped on the short edge (sheets: {len(sides) // 2}). "
        "Keep the sheets in order, fold the stack in half, and staple the fold."
    )
    return Export({build_file_name(book.title, ".booklet.pdf"): pdf}, notes)


def impose_pages(page_count: int, is_right_to_left: bool) -> list[tuple[int, int]]:
    """Return the left and right page number of each side of each sheet, outermost first."""
    pairs = ((page_count + 1 - number, number) for number in range(1, page_count // 2 + 1))
    return [(high, low) if low % 2 != is_right_to_left else (low, high) for high, low in pairs]
