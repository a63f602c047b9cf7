import shutil
import sqlite3
from contextlib import closing

import pytest

from storybook import StorybookError
from storybook.library import Library
from storybook.library.database import MIGRATIONS_DIRECTORY, Database


def open_with_migration(library, tmp_path, script):
    directory = shutil.copytree(MIGRATIONS_DIRECTORY, tmp_path / "migrations")
    (directory / "9999_next.sql").write_text(script)
    with Database(library.database.path, directory).read_transaction() as connection:
        return [row[0] for row in connection.execute("SELECT name FROM sqlite_schema")]


def test_migration_saves_backup(library, book, tmp_path):
    assert "added" in open_with_migration(library, tmp_path, "CREATE TABLE added (x);")
    with closing(sqlite3.connect(next(library.directory.glob("*.backup")))) as backup:
        assert backup.execute("SELECT id FROM books").fetchall() == [(book.id,)]


def test_database_rejects_newer_schema(library, book, tmp_path):
    open_with_migration(library, tmp_path, "CREATE TABLE added (x);")
    with pytest.raises(StorybookError, match="newer Storybook"):
        Library(library.directory).get(book.id)


def test_failed_migration_rolls_back(library, book, tmp_path):
    with pytest.raises(StorybookError):
        open_with_migration(library, tmp_path, "DELETE FROM books; CREATE TABLE books (x);")
    assert Library(library.directory).get(book.id) == book


def test_corrupt_database_error_names_restore_command(library, book):
    library.database.path.write_bytes(b"not a database" * 100)
    with pytest.raises(StorybookError, match="restore-database"):
        Library(library.directory).get(book.id)
