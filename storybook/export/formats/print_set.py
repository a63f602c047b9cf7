"""The interior PDF, wraparound cover PDF and order settings for a print-on-demand service."""

from storybook.book import Book
from storybook.design_values import PRINT_FORMATS, PrintFormat
from storybook.export.formats import preflight
from storybook.export.formats.print_plan import create_print_plan
from storybook.export.formats.print_specs import DPI
from storybook.export.layout.flattening import flatten_transparency, reverse_pages
from storybook.export.layout.fonts import check_font_coverage
from storybook.export.layout.images import prepare_print_images
from storybook.export.layout.placement import list_crop_warnings
from storybook.export.layout.typst import compile_template
from storybook.export.layout.upscaling import upscale_pictures
from storybook.export.options import ExportOptions
from storybook.export.result import Export, build_file_name
from storybook.library.picture_store import PictureStore
from storybook.settings import read_settings

SETTINGS_FILE_NAME = "print-settings.txt"


def render_print_set(
    book: Book, pictures: PictureStore, format: PrintFormat, options: ExportOptions
) -> Export:
    plan = create_print_plan(book, pictures, format, options)
    document, placements = plan.document, plan.placements
    preflight.check_page_limit(format, plan.sequence.page_count)
    upscaled_paths = (
        upscale_pictures(placements.values(), pictures, DPI, read_settings())
        if options.upscale
        else {}
    )
    images = prepare_print_images(
        placements.values(), pictures, DPI, upscale=True, source_paths=upscaled_paths
    )
    use_system_fonts, font_warnings = check_font_coverage(document.all_text)

    interior_pdf, counts = compile_template(
        "book", plan.build_book_data(), images, use_system_fonts, query="<counts>"
    )
    preflight.check_page_limit(format, page_count := counts["page_count"])
    cover_ids = [p.picture.id for p in (plan.front_image, plan.back_image) if p]
    cover_images = {picture_id: images[picture_id] for picture_id in cover_ids}
    cover_data = plan.build_cover_data(page_count)
    cover_pdf, _ = compile_template("cover", cover_data, cover_images, use_system_fonts)

    files = {"interior.pdf": interior_pdf, "cover.pdf": cover_pdf}
    # Only a system font, such as a color emoji font, can introduce transparency.
    for name in files if use_system_fonts else ():
        files[name], page_numbers = flatten_transparency(files[name], DPI)
        font_warnings += preflight.report_flattening(name, page_numbers)
    # Reversed pages give a right-bound book from a service that binds on the left.
    is_reversed = document.is_right_to_left and format != "kdp"
    if is_reversed:
        files["interior.pdf"] = reverse_pages(files["interior.pdf"])

    report = [
        *preflight.report_dimensions(plan, page_count),
        *([preflight.report_right_binding(is_reversed)] if document.is_right_to_left else []),
        *preflight.report_padding(format, page_count, counts["padding_count"]),
        *document.warnings,
        *font_warnings,
        *list_crop_warnings(plan.page_images.values()),
        *preflight.report_resolutions(placements, upscaled_paths),
        preflight.report_word_count(document, book.request.ages),
        *preflight.report_ai_provenance(
            book, "KDP's AI declaration" if format == "kdp" else "AI content"
        ),
    ]
    label = PRINT_FORMATS[format]
    heading = [
        document.title,
        document.byline,
        label,
        book.design.isbn and f"ISBN {book.design.isbn}",
    ]
    settings = "\n".join([*filter(None, heading), "", *report, ""])
    archive_name = build_file_name(book.title, f"-{build_file_name(label, '.zip')}")
    files[SETTINGS_FILE_NAME] = settings.encode()
    return Export(files, report, is_directory=True, archive_name=archive_name)
