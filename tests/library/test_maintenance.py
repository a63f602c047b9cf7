import os
import shutil
import time

import pytest

from storybook import Book, Character, Page, StorybookError
from storybook.errors import NotFoundError
from storybook.library import Library, maintenance, snapshots
from storybook.library.picture_files import iterate_picture_files, iterate_quarantined_files


def age_files(directory, days):
    for path in directory.rglob("*"):
        mtime = path.stat().st_mtime - days * 86400
        os.utime(path, (mtime, mtime))


def collect_after(library, days, **options):
    age_files(library.directory, days)
    maintenance.collect_garbage(Library(library.directory), **options)


def list_stored_ids(library):
    return {file.stem for file in iterate_picture_files(library.directory)}


def list_quarantined_ids(library):
    return {file.stem for file in iterate_quarantined_files(library.directory)}


@pytest.fixture
def unreferenced_picture(library, book, make_photos):
    return library.pictures.add_photo(make_photos(3)[2])


def test_collect_garbage_preserves_files_outside_naming_scheme(library, book):
    names = [
        "pictures/wedding/001.jpg",
        "pictures/wedding/speech.docx",
        f"pictures/wedding/{'a' * 64}.jpg",
        f"pictures/ab/{'c' * 64}.jpg",
        "pictures/ab/holiday.jpg",
        "pictures/ab/.notes.partial",
        "quarantine/2020.jpg",
        "snapshots/library-of-mine.sqlite",
        f"previews/{book.cover.id}/mine.txt",
    ]
    files = [library.directory / name for name in names]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("mine")
    assert maintenance.check_integrity(library) == maintenance.IntegrityReport([], [], [], [])
    library.delete(book.id)
    maintenance.purge_deleted_books(library)
    for _ in range(2):
        collect_after(library, days=40)
    assert all(file.read_text() == "mine" for file in files)


def test_unreferenced_picture_is_quarantined_then_deleted(library, unreferenced_picture):
    collect_after(library, days=0.5)
    assert unreferenced_picture.id in list_stored_ids(library)
    collect_after(library, days=100)
    collect_after(library, days=29)
    assert list_quarantined_ids(library) == {unreferenced_picture.id}
    collect_after(library, days=2)
    assert not library.pictures.contains(unreferenced_picture)


def test_visitor_library_has_no_quarantine_or_snapshot(library, unreferenced_picture):
    collect_after(library, days=2, is_visitor=True)
    assert not library.pictures.contains(unreferenced_picture)
    assert not snapshots.list_snapshots(library.database)


@pytest.mark.parametrize("restorer", ["get_path", "collect_garbage"])
def test_quarantined_picture_returns_with_newer_database(
    library, unreferenced_picture, tmp_path, restorer
):
    older = shutil.copy(library.database.path, tmp_path / "older")
    library.add(Book(pages=(Page(picture=unreferenced_picture),)))
    newer = shutil.copy(library.database.path, tmp_path / "newer")
    shutil.copy(older, library.database.path)
    collect_after(library, days=2)
    assert list_quarantined_ids(library) == {unreferenced_picture.id}
    shutil.copy(newer, library.database.path)
    assert maintenance.check_integrity(library).is_valid
    if restorer == "get_path":
        assert library.pictures.get_path(unreferenced_picture).is_file()
    else:
        collect_after(library, days=40)
    assert unreferenced_picture.id in list_stored_ids(library)


@pytest.fixture(params=["moved", "truncated", "rows deleted"])
def library_without_database(request, library, book):
    maintenance.collect_garbage(library)
    if request.param == "moved":
        library.database.path.unlink()
    elif request.param == "truncated":
        library.database.path.write_bytes(b"")
    else:
        with library.database.write_transaction() as connection:
            connection.execute("DELETE FROM books")
    return Library(library.directory)


def test_lost_database_fails_check_and_collects_nothing(library_without_database):
    library = library_without_database
    for _ in range(2):
        collect_after(library, days=40)
    assert len(list_stored_ids(library)) == 2
    report = maintenance.check_integrity(library)
    assert not report.is_valid
    assert "is new or empty, but 2 pictures" in report.damaged[0]


def test_lost_database_warning_outlasts_new_books(library, book, make_photos):
    library.database.path.unlink()
    library = Library(library.directory)
    library.add(Book(pages=(Page(picture=library.pictures.add_photo(make_photos(3)[2])),)))
    assert "2 pictures" in maintenance.get_library_warning(library)


def test_first_upload_gives_no_warning(library, make_photos):
    library.pictures.add_photo(make_photos(1)[0])
    assert maintenance.get_library_warning(library) is None


def test_restore_snapshot_recovers_lost_database(library_without_database, book):
    library = library_without_database
    collect_after(library, days=2)
    _, replaced_path = snapshots.restore_snapshot(library.database)
    assert library.get(book.id) == book
    assert replaced_path.is_file()
    assert maintenance.check_integrity(library).is_valid


def test_restore_snapshot_rejects_other_files(library, book, tmp_path):
    (tmp_path / "notes.txt").write_text("not a database" * 100)
    with pytest.raises(StorybookError, match=r"notes\.txt is not a library database"):
        snapshots.restore_snapshot(library.database, tmp_path / "notes.txt")
    assert library.get(book.id) == book


def test_accept_current_database_quarantines_orphans(library_without_database):
    assert maintenance.accept_current_database(library_without_database) == 2
    assert len(list_quarantined_ids(library_without_database)) == 2
    assert maintenance.check_integrity(library_without_database).is_valid


def test_snapshots_are_daily_and_rotate(library, book):
    directory = library.directory / "snapshots"
    directory.mkdir()
    for day in range(1, 8):
        (directory / f"library-2020010{day}-000000.sqlite").touch()
    maintenance.collect_garbage(library)
    assert snapshots.list_snapshots(library.database)[0].name.startswith("library-20200101")
    age_files(directory, days=2)
    maintenance.collect_garbage(library)
    oldest, *_, latest = files = snapshots.list_snapshots(library.database)
    assert (len(files), oldest.name) == (7, "library-20200102-000000.sqlite")
    assert book.id.encode() in latest.read_bytes()


def test_expired_book_is_purged_and_its_pictures_quarantined(library, book):
    library.delete(book.id)
    maintenance.collect_garbage(library)
    assert library.restore(book.id) == book
    library.delete(book.id)
    with library.database.write_transaction() as connection:
        connection.execute("UPDATE books SET deleted_at = ?", [time.time() - 8 * 86400])
    maintenance.collect_garbage(library)
    with pytest.raises(NotFoundError):
        library.restore(book.id)
    assert len(list_quarantined_ids(library)) == 2
    assert maintenance.get_library_warning(library) is None


def test_purge_deleted_books_erases_text_and_unshared_pictures(library, book):
    shared_picture, unshared_picture = (page.picture for page in book.pages)
    library.save_character(Character(name="Pim", picture=shared_picture))
    library.pictures.get_preview_path(unshared_picture, 320)
    maintenance.collect_garbage(library)
    library.delete(book.id)
    maintenance.purge_deleted_books(library)
    assert [file.stem for file in library.directory.rglob("*.jpg")] == [shared_picture.id]
    databases = list(library.directory.rglob("*.sqlite"))
    assert len(databases) == 2
    assert not any(b"Hello." in file.read_bytes() for file in databases)


def test_check_integrity_reports_missing_altered_and_stray(library, book, unreferenced_picture):
    missing, altered = (library.pictures.get_path(page.picture) for page in book.pages)
    missing.unlink()
    altered.write_bytes(b"corrupt")
    stray = library.pictures.get_path(unreferenced_picture)
    expected = maintenance.IntegrityReport([], [missing], [altered], [stray])
    assert maintenance.check_integrity(library) == expected


def test_measure_library_bytes_excludes_free_pages(library, book):
    initial_bytes = maintenance.measure_library_bytes(library)
    large_book = library.add(Book(pages=tuple(Page(text="x" * 50_000) for _ in range(20))))
    assert maintenance.measure_library_bytes(library) > initial_bytes + 900_000
    library.delete(large_book.id)
    maintenance.purge_deleted_books(library)
    assert maintenance.measure_library_bytes(library) < initial_bytes + 50_000


def test_delete_unreferenced_pictures_keeps_newest(library, unreferenced_picture, make_photos):
    age_files(library.directory, days=0.1)
    newest = library.pictures.get_path(library.pictures.add_photo(make_photos(4)[3]))
    maintenance.delete_unreferenced_pictures(library, keep_bytes=newest.stat().st_size)
    report = maintenance.check_integrity(library)
    assert (report.is_valid, report.stray) == (True, [newest])
