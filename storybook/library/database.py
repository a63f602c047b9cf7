"""The library's SQLite file: connections, transactions and numbered migrations."""

import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock

from storybook.errors import StorybookError
from storybook.library.picture_files import iterate_picture_files

DATABASE_FILE_NAME = "library.sqlite"
MIGRATIONS_DIRECTORY = Path(__file__).with_name("migrations")
_BUSY_TIMEOUT_SECONDS = 30


def connect(path: Path) -> sqlite3.Connection:
    """Open `path` in autocommit mode, with foreign keys and secure deletion enabled."""
    connection = sqlite3.connect(path, timeout=_BUSY_TIMEOUT_SECONDS, isolation_level=None)
    connection.row_factory = sqlite3.Row
    connection.execute("PRAGMA foreign_keys = ON")
    connection.execute("PRAGMA secure_delete = ON")
    return connection


class Database:
    """Safe across threads and processes. Creates or migrates the schema on first use."""

    def __init__(self, path: Path, migrations_directory: Path = MIGRATIONS_DIRECTORY) -> None:
        self.path = path
        self._migrations_directory = migrations_directory
        self._is_migrated = False
        self._thread_state = threading.local()

    @contextmanager
    def read_transaction(self) -> Iterator[sqlite3.Connection]:
        with self._open_transaction("BEGIN") as connection:
            yield connection

    @contextmanager
    def write_transaction(self) -> Iterator[sqlite3.Connection]:
        """Commit when the block succeeds. Nested transactions on this thread join this one."""
        with self._open_transaction("BEGIN IMMEDIATE") as connection:
            yield connection

    @contextmanager
    def _open_transaction(self, begin_statement: str) -> Iterator[sqlite3.Connection]:
        if outer_connection := getattr(self._thread_state, "connection", None):
            yield outer_connection
            return
        try:
            if not self._is_migrated:
                self._migrate()
            with closing(connect(self.path)) as connection:
                self._thread_state.connection = connection
                connection.execute(begin_statement)
                yield connection
                connection.execute("COMMIT")
        except sqlite3.DatabaseError as error:
            message = f"The library {self.path} cannot be used: {error}."
            error_code = getattr(error, "sqlite_errorcode", None)
            if error_code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                message += " `storybook restore-database` restores its latest snapshot."
            raise StorybookError(message) from error
        finally:
            self._thread_state.connection = None

    def _migrate(self) -> None:
        scripts = sorted(self._migrations_directory.glob("*.sql"))
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with closing(connect(self.path)) as connection:
            if self._read_version(connection, len(scripts)) < len(scripts):
                with FileLock(self.path.with_suffix(".lock")):
                    self._apply_migrations(connection, scripts)
        self._is_migrated = True

    def _apply_migrations(self, connection: sqlite3.Connection, scripts: list[Path]) -> None:
        # Read again under the lock: another process may have migrated first.
        version = self._read_version(connection, len(scripts))
        if version == len(scripts):
            return
        if version:
            with closing(sqlite3.connect(self.path.with_suffix(f".v{version}.backup"))) as backup:
                connection.backup(backup)
        statements = "\n".join(script.read_text(encoding="utf-8") for script in scripts[version:])
        connection.executescript(f"BEGIN IMMEDIATE;\n{statements}")
        if not version:
            # Pictures that predate a new database belong to a database that was lost or moved.
            connection.executemany(
                "INSERT INTO inherited_pictures VALUES (?)",
                [(file.stem,) for file in iterate_picture_files(self.path.parent)],
            )
        connection.execute(f"PRAGMA user_version = {len(scripts)}")
        connection.execute("COMMIT")

    def _read_version(self, connection: sqlite3.Connection, latest_version: int) -> int:
        version: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > latest_version:
            raise StorybookError(
                f"The library {self.path} was saved by a newer Storybook (schema {version}; this "
                f"version reads up to {latest_version}). Update to open it."
            )
        return version
