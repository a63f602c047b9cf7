"""Commands that delete, restore and check library data."""

from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from storybook.cli.books import BookId
from storybook.cli.output import AsJson, print_json, print_status
from storybook.errors import StorybookError
from storybook.library import maintenance, snapshots
from storybook.studio import Studio

app = typer.Typer()


@app.command("delete")
def delete_book(book_id: BookId) -> None:
    """Move a book to the bin."""
    library = Studio().library
    library.delete(book_id)
    maintenance.collect_garbage(library)
    days = maintenance.DELETED_BOOK_RETENTION_DAYS
    print_status(f"Deleted. For {days} days, `storybook restore {book_id}` restores it.")


@app.command("restore")
def restore_book(book_id: BookId) -> None:
    """Restore a book from the bin."""
    print_status(f"Restored {Studio().library.restore(book_id).title}.")


@app.command("check")
def check_library(as_json: AsJson = False) -> None:
    """Report damaged records and missing, altered and stray files. Changes no book or picture."""
    report = maintenance.check_integrity(Studio().library)
    findings = {kind: list(map(str, items)) for kind, items in asdict(report).items()}
    if as_json:
        print_json(findings)
    else:
        for kind, items in findings.items():
            for item in items:
                print(f"{kind}: {item}")
    if not report.is_valid:
        print_status("The library is damaged. Import the originals again, or restore a backup.")
        raise typer.Exit(1)
    if report.stray:
        days = maintenance.QUARANTINE_DAYS
        print_status(f"Stray pictures belong to no book. The app quarantines them for {days} days.")
    print_status("Every book is intact.")


@app.command("restore-database")
def restore_database(
    snapshot: Annotated[Path | None, typer.Argument(help="By default the latest snapshot.")] = None,
    keep_current: Annotated[
        bool, typer.Option("--keep-current", help="Go on without the lost database's books.")
    ] = False,
) -> None:
    """Replace a lost or damaged database with a snapshot. The replaced file is kept."""
    library = Studio().library
    if keep_current:
        count, days = maintenance.accept_current_database(library), maintenance.QUARANTINE_DAYS
        print_status(f"Quarantined {count:,} pictures. They are deleted after {days} days.")
        return
    snapshot, replaced_path = snapshots.restore_snapshot(library.database, snapshot)
    print_status(f"Restored {len(library.list_summaries()):,} books from {snapshot}.")
    if replaced_path:
        print_status(f"The replaced database is kept as {replaced_path}.")


def protect_database(context: typer.Context) -> None:
    """When the command ends, report a lost database, or else take the daily snapshot."""

    def report_or_snapshot() -> None:
        # The command itself reports an unusable library, and a read-only one has no snapshots.
        with suppress(StorybookError, OSError):
            library = Studio().library
            if not library.database.path.exists():
                return
            if warning := maintenance.get_library_warning(library):
                print_status(warning)
            else:
                snapshots.create_snapshot_if_due(library.database)

    if context.invoked_subcommand not in ("check", "photos"):
        context.call_on_close(report_or_snapshot)
