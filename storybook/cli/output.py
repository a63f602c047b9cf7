"""JSON, progress and error output for all commands."""

import io
import json
import sys
from collections.abc import Iterator
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as ProgressDisplay

from storybook import serialization
from storybook.book import Book
from storybook.errors import StorybookError, format_error
from storybook.events import Event, Notice, Progress, Saved, Words
from storybook.jobs.job import Job
from storybook.library import Library

AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON value.")]


def run_app(app: typer.Typer, program_name: str) -> None:
    """Run `app` and exit. A user error prints one line, with no traceback."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        exit_status = app(prog_name=program_name, standalone_mode=False)
    except typer.TyperException as error:
        print_status(error.format_message())
        sys.exit(error.exit_code)
    except (StorybookError, OSError, MemoryError) as error:
        print_status(format_error(error))
        sys.exit(1)
    sys.exit(exit_status)


def print_status(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def serialize_book(book: Book, library: Library) -> dict[str, Any]:
    """Return the JSON object of `book`, with its pictures as paths in `library`."""
    return serialization.serialize_book(book, library.pictures.get_path)


def iterate_with_progress(job: Job[Any], *, streams_text: bool = False) -> Iterator[Event]:
    """Yield the events of `job`, and print its progress and notices to standard error.

    With `streams_text`, the caller prints page text, so progress never interrupts a page.
    """
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn()
    display = ProgressDisplay(*columns, console=console)
    task_id = display.add_task("")
    previous_key = ""
    is_inside_page = False
    try:
        for event in job:
            match event:
                case Words() | Saved():
                    is_inside_page = streams_text and isinstance(event, Words)
                case Progress() if is_inside_page or (streams_text and event.phase == "text"):
                    pass
                case Progress(unit="bytes") if console.is_terminal:
                    display.start()
                    display.update(
                        task_id, description=event.label, completed=event.done, total=event.total
                    )
                case Progress() | Notice():
                    if display.live.is_started:
                        display.stop()
                    key = event.message
                    if isinstance(event, Progress) and event.unit == "bytes":
                        key += str(10 * event.done // max(event.total, 1))  # One line per 10%.
                    if key != previous_key:
                        print_status(event.label if isinstance(event, Progress) else event.message)
                    previous_key = key
            yield event
    finally:
        if display.live.is_started:
            display.stop()
