"""Kills, full disks and concurrent processes lose no data."""

import multiprocessing
import os
import random
import shutil
import signal
import sqlite3
import tempfile
import time
from contextlib import closing
from itertools import count
from pathlib import Path

import pytest
from PIL import Image

from storybook import Book, Page, StorybookError, edits
from storybook.errors import format_error
from storybook.export import export_book
from storybook.export.importing import import_file
from storybook.library import Library, maintenance
from storybook.library.database import MIGRATIONS_DIRECTORY, Database

resource = pytest.importorskip("resource")
FORK = multiprocessing.get_context("fork")
KILLS_PER_TEST = 50


def kill_at_random(task, generator):
    """Run `task(acknowledge)` in a process, kill it, and return the acknowledged values."""
    receiver, sender = FORK.Pipe(duplex=False)

    def run_child():
        sender.send("started")
        task(sender.send)

    process = FORK.Process(target=run_child)
    process.start()
    sender.close()
    receiver.recv()
    if generator.random() < 0.1:  # Some operations must complete, however slow the machine is.
        receiver.poll(timeout=30)
    time.sleep(generator.uniform(0, 0.04))
    process.kill()
    process.join()
    assert process.exitcode == -signal.SIGKILL
    acknowledged = []
    while True:
        try:
            acknowledged.append(receiver.recv())
        except EOFError:
            return acknowledged


def add_noise_picture(library, size_pixels=48):
    return library.pictures.add_image(
        Image.frombytes("RGB", (size_pixels, size_pixels), os.urandom(size_pixels**2 * 3))
    )


@pytest.fixture
def book(library):
    pages = tuple(Page(text="0", picture=add_noise_picture(library)) for _ in range(3))
    return library.add(Book(title="0", pages=pages))


@pytest.mark.parametrize("activity", ["saving", "importing"])
def test_add_survives_kill(library, book, tmp_path, activity):
    (project,) = export_book(book, library.pictures, "project").save(tmp_path)
    generator, acknowledged = random.Random(0), set()

    def task(acknowledge):
        while True:
            if activity == "importing":
                acknowledge(import_file(project, library)[0].id)
            else:
                pages = tuple(Page(text="0", picture=add_noise_picture(library)) for _ in range(3))
                acknowledge(library.add(Book(pages=pages)).id)

    for _ in range(KILLS_PER_TEST):
        acknowledged.update(kill_at_random(task, generator))
        if activity == "importing":  # So that the next import has something to add.
            for summary in library.list_summaries():
                assert library.get(summary.id).pages == book.pages
                library.delete(summary.id)
            assert maintenance.check_integrity(library).is_valid
            maintenance.purge_deleted_books(library)
    assert acknowledged
    assert maintenance.check_integrity(library).is_valid
    if activity == "saving":
        assert acknowledged <= {
            stored_book.id for stored_book in library.books() if len(stored_book.pages) == 3
        }


def test_update_survives_kill(library, book):
    def increment_all_texts(book):
        number = str(int(book.title) + 1)
        for page in book.pages:
            book = edits.set_text(book, page.id, number)
        return edits.set_title(book, number)

    def task(acknowledge):
        while True:
            acknowledge(int(library.update(book.id, increment_all_texts).title))

    generator, last_number = random.Random(1), 0
    for _ in range(KILLS_PER_TEST):
        last_number = max([last_number, *kill_at_random(task, generator)])
        stored_book = Library(library.directory).get(book.id)
        assert int(stored_book.title) - last_number in (0, 1)
        assert {page.text for page in stored_book.pages} == {stored_book.title}
        last_number = int(stored_book.title)
    assert last_number > 0


def test_migration_survives_kill(library, book, tmp_path):
    migrations = shutil.copytree(MIGRATIONS_DIRECTORY, tmp_path / "migrations")
    migration_template = "UPDATE books SET page_count = page_count + 1; CREATE TABLE t{} (x);"
    initial_version = len(list(migrations.iterdir()))

    def task(acknowledge):
        for number in count(len(list(migrations.glob("*.sql"))) + 1):
            (migrations / "next").write_text(migration_template.format(number))
            (migrations / "next").rename(migrations / f"{number:04}.sql")
            with Database(library.database.path, migrations).read_transaction():
                acknowledge(number)

    generator = random.Random(2)
    for _ in range(KILLS_PER_TEST):
        acknowledged = kill_at_random(task, generator)
        with closing(sqlite3.connect(library.database.path)) as connection:
            (version,) = connection.execute("PRAGMA user_version").fetchone()
            document, pages = connection.execute(
                "SELECT document, page_count FROM books"
            ).fetchone()
        assert version >= max(acknowledged, default=initial_version)
        assert (Book.model_validate_json(document), pages) == (book, 3 + version - initial_version)
    assert version > initial_version


def collect_child_errors(restrict, *operations):
    receiver, sender = FORK.Pipe(duplex=False)

    def run_child():
        restrict()
        for operation in operations:
            try:
                operation()
                sender.send("no error")
            except (StorybookError, OSError) as error:
                sender.send(format_error(error))

    process = FORK.Process(target=run_child)
    process.start()
    sender.close()
    messages = [receiver.recv() for _ in operations]
    process.join()
    return messages


def test_full_disk_raises_and_preserves_library(library, book):
    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        size = library.database.path.stat().st_size
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    text, picture = collect_child_errors(
        fill_disk,
        lambda: library.update(book.id, lambda b: edits.set_text(b, b.pages[0].id, "x " * 20_000)),
        lambda: add_noise_picture(library, 900),
    )
    assert "library.sqlite cannot be used" in text
    assert "File too large" in picture
    assert library.get(book.id) == book
    assert maintenance.check_integrity(library) == maintenance.IntegrityReport([], [], [], [])


def test_read_only_library_allows_reads_and_rejects_writes(library, book):
    def drop_privileges():
        if os.geteuid() == 0:  # Root may write anywhere.
            os.setuid(65534)

    with tempfile.TemporaryDirectory() as directory:
        copy = Library(shutil.copytree(library.directory, Path(directory), dirs_exist_ok=True))
        for path in [copy.directory, *copy.directory.rglob("*")]:
            path.chmod(0o555 if path.is_dir() else 0o444)
        copy.get(book.id)
        read, change = collect_child_errors(
            drop_privileges, lambda: copy.get(book.id), lambda: copy.update(book.id, edits.add_page)
        )
        assert (read, copy.get(book.id)) == ("no error", book)
    assert "readonly" in change


def test_concurrent_processes_preserve_all_edits(library, book):
    def add_pages():
        for _ in range(30):
            Library(library.directory).update(book.id, edits.add_page)

    process = FORK.Process(target=add_pages)
    process.start()
    add_pages()
    process.join()
    assert len(library.get(book.id).pages) == 63
