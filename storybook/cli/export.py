"""The `export` and `import` commands."""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated

import typer

from storybook.cli.books import BookId
from storybook.cli.output import (
    AsJson,
    iterate_with_progress,
    print_json,
    print_status,
    serialize_book,
)
from storybook.errors import StorybookError
from storybook.export import NARRATED, ExportOptions, Format, Layout, Trim, export_book
from storybook.export.importing import import_file
from storybook.export.options import PRINT_SET_FORMATS
from storybook.jobs.job import Job
from storybook.studio import Studio

app = typer.Typer()

_FORMAT_HELP = (
    "booklet is folded at home. kdp and the lulu formats are print sets. "
    "project is a complete, private backup; share is an editable copy with only what readers see."
)


@app.command()
def export(
    book_id: BookId,
    format: Annotated[Format, typer.Option(help=_FORMAT_HELP)],
    output: Annotated[
        str, typer.Option("--output", "-o", help="A file, or a directory to add the export to.")
    ],
    layout: Annotated[
        Layout | None, typer.Option(help="Overrides the book's layout, when printed.")
    ] = None,
    trim: Annotated[
        Trim | None, typer.Option(help="Overrides the book's page size, in inches.")
    ] = None,
    narrated: Annotated[bool, typer.Option(help="Add a voice to epub or html.")] = False,
    upscale: Annotated[
        bool, typer.Option(help="Enlarge a print set's small pictures with a model. Slow.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Replace the output file whatever its extension.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Save a book as a file to read, print or keep."""
    if narrated and format not in NARRATED:
        raise StorybookError(f"--narrated works with {' and '.join(NARRATED)}, not {format}.")
    if upscale and format not in PRINT_SET_FORMATS:
        raise StorybookError(f"--upscale works with {', '.join(PRINT_SET_FORMATS)}, not {format}.")
    studio = Studio()
    book = studio.library.get(book_id)
    options = ExportOptions(layout=layout, trim=trim, narrated=narrated, upscale=upscale)
    result = _run_with_progress(lambda: export_book(book, studio.library.pictures, format, options))
    files = result.save(output, force)
    if as_json:
        print_json({"files": list(map(str, files)), "notes": result.notes})
    else:
        for note in result.notes:
            print(note)
    print_status(f"Saved {', '.join(str(file) for file in files if file.suffix != '.jpg')}.")


@app.command("import")
def import_books(
    path: Annotated[Path, typer.Argument(help="A project zip or a Day One zip.")],
    as_json: AsJson = False,
) -> None:
    """Add the books in a zip to the library. Existing books are never replaced."""
    library = Studio().library
    books = _run_with_progress(lambda: import_file(path, library))
    if as_json:
        print_json([serialize_book(book, library) for book in books])
    else:
        for book in books:
            print(f"{book.id}  {book.title or 'Untitled'}")
    print_status(f"Imported {len(books)} {'book' if len(books) == 1 else 'books'}.")


def _run_with_progress[Result](task: Callable[[], Result]) -> Result:
    job = Job(task).start_thread("export")
    for _ in iterate_with_progress(job):
        pass
    return job.result()
