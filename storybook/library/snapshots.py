"""Rotating copies of the library's database, and restoring one."""

import datetime as dt
import os
import shutil
import sqlite3
import time
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path

from storybook.errors import NotFoundError, StorybookError
from storybook.files import atomic_output
from storybook.library.database import Database, connect

SNAPSHOT_COUNT = 7
SNAPSHOT_INTERVAL_SECONDS = 24 * 60 * 60
_NAME_PATTERN = f"library-{'[0-9]' * 8}-{'[0-9]' * 6}.sqlite"


def list_snapshots(database: Database) -> list[Path]:
    """Return the snapshot files, oldest first."""
    return sorted(database.path.with_name("snapshots").glob(_NAME_PATTERN))


def create_snapshot_if_due(database: Database) -> None:
    """Copy `database` if it has books and has changed, and the last copy is over a day old."""
    snapshots = list_snapshots(database)
    if snapshots:
        last_time = snapshots[-1].stat().st_mtime
        is_recent = abs(time.time() - last_time) < SNAPSHOT_INTERVAL_SECONDS
        if is_recent or database.path.stat().st_mtime <= last_time:
            return
    with database.read_transaction() as connection:
        # An empty or corrupt database must not displace a good snapshot.
        if not connection.execute("SELECT 1 FROM books").fetchone() or not _is_intact(connection):
            return
        path = database.path.with_name("snapshots") / f"library-{_format_now()}.sqlite"
        with atomic_output(path) as temporary_path, closing(connect(temporary_path)) as copy:
            connection.backup(copy)
    for snapshot in list_snapshots(database)[:-SNAPSHOT_COUNT]:
        snapshot.unlink(missing_ok=True)


def restore_snapshot(database: Database, snapshot: Path | None = None) -> tuple[Path, Path | None]:
    """Replace `database` with `snapshot`, by default the latest one.

    Return the snapshot's path, and the path at which the replaced database is kept.
    """
    snapshot = snapshot or next(reversed(list_snapshots(database)), None)
    if snapshot is None or not snapshot.is_file():
        raise NotFoundError(f"There is no snapshot at {snapshot or database.path.parent}.")
    replaced_path = None
    with atomic_output(database.path) as temporary_path:
        shutil.copyfile(snapshot, temporary_path)
        try:
            with closing(connect(temporary_path)) as connection:
                connection.execute("SELECT id, document FROM books").close()
                if not _is_intact(connection):
                    raise sqlite3.DatabaseError("it fails SQLite's integrity check")
        except sqlite3.DatabaseError as error:
            raise StorybookError(f"{snapshot} is not a library database: {error}.") from None
        if database.path.exists():
            replaced_path = database.path.with_name(f"library-replaced-{time.time_ns()}.sqlite")
            shutil.copy2(database.path, replaced_path)
        # SQLite would roll a leftover journal back into the restored file.
        with suppress(FileNotFoundError):
            Path(f"{database.path}-journal").replace(f"{replaced_path or snapshot}.journal")
    return snapshot, replaced_path


def read_snapshot_picture_ids(database: Database) -> set[str]:
    """Return the ids of the pictures that books in the latest snapshot reference."""
    for snapshot in reversed(list_snapshots(database)):
        with suppress(sqlite3.DatabaseError), closing(connect(snapshot)) as connection:
            return {row[0] for row in connection.execute("SELECT picture_id FROM book_pictures")}
    return set()


def erase_from_snapshots(
    database: Database, book_ids: Collection[str], picture_ids: Collection[str]
) -> None:
    """Delete books and captions from every snapshot, so that emptying the bin erases them."""
    for snapshot in list_snapshots(database) if book_ids else []:
        status = snapshot.stat()
        with suppress(sqlite3.DatabaseError), closing(connect(snapshot)) as connection:
            connection.execute("BEGIN IMMEDIATE")
            connection.executemany("DELETE FROM books WHERE id = ?", zip(book_ids))
            connection.executemany("DELETE FROM notes WHERE picture_id = ?", zip(picture_ids))
            connection.execute("COMMIT")
        os.utime(snapshot, (status.st_atime, status.st_mtime))


def _is_intact(connection: sqlite3.Connection) -> bool:
    return bool(connection.execute("PRAGMA quick_check").fetchone()[0] == "ok")


def _format_now() -> str:
    return f"{dt.datetime.now(dt.UTC):%Y%m%d-%H%M%S}"
