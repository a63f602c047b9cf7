"""Libraries and project files written by released code open with all of their data."""

import datetime as dt
import json
import zipfile

import pytest

from storybook import Studio
from storybook.diary import Diary
from storybook.export.importing import import_file

from . import scenarios
from .harness import (
    FIXTURE_DIRECTORY,
    REPOSITORY_ROOT,
    assert_contains,
    extract_fixtures,
    load_expected,
    read_json,
    run_storybook,
)

pytestmark = pytest.mark.usefixtures("workspace")

EARLY_BOOK = read_json(FIXTURE_DIRECTORY / "early-book.json")


def assert_library_is_intact():
    check_result = json.loads(run_storybook("check --json"))
    assert_contains(check_result, {"damaged": [], "missing": [], "altered": []})


def test_library_returns_stored_books_and_characters():
    assert_contains(scenarios.read_books(), load_expected("books"))
    assert_library_is_intact()


def test_undo_returns_each_stored_revision():
    assert_contains(scenarios.read_undo_history(), load_expected("undo-history"))


def test_restore_returns_deleted_book():
    extract_fixtures("library")
    expected = load_expected("deleted-book")
    assert_contains(scenarios.dump_book(Studio().library.restore(expected["id"])), expected)


def test_finish_reuses_stored_caption():
    assert scenarios.caption_stored_picture() == load_expected("stored-caption")


def test_diary_queries_return_stored_entries():
    assert scenarios.query_diary() == load_expected("diary-queries")


def test_diary_continue_generates_stored_pending_entry():
    assert scenarios.write_pending_diary_entries() == load_expected("diary-pending")


def test_diary_add_skips_stored_photos():
    extract_fixtures("library", "inputs")
    Diary(Studio()).add(scenarios.PHOTOS, write=False).wait()
    page_counts = {book.id: len(book.pages) for book in Studio().library.books()}
    assert page_counts == {b["id"]: len(b["pages"]) for b in load_expected("books")["books"]}


def test_diary_date_assigns_stored_undated_photo():
    extract_fixtures("library")
    studio, date = Studio(), dt.date(2024, 5, 1)
    (undated_entry,) = (book for book in studio.library.books() if book.date is None)
    Diary(studio).set_date(undated_entry.id, date)
    (entry,) = Diary(studio).entries(date, date)
    assert entry.pages[0].picture.id == undated_entry.pages[0].picture.id


def test_schema_keeps_released_tables_and_columns():
    assert_contains(scenarios.list_sql_columns(), load_expected("sql-columns"))


@pytest.mark.parametrize(
    ("file_name", "expected"),
    [("project.zip", load_expected("project")), ("early-project.zip", EARLY_BOOK)],
    ids=["3f3dd76", "a82a994"],
)
def test_import_file_restores_project(file_name, expected):
    (book,) = import_file(FIXTURE_DIRECTORY / file_name, Studio().library)
    assert_contains(book.model_dump(mode="json"), expected)
    assert_library_is_intact()


def test_early_library_returns_stored_data():
    with zipfile.ZipFile(FIXTURE_DIRECTORY / "early-library.zip") as archive:
        archive.extractall("library")
    studio = Studio()
    library = studio.library
    assert_contains(library.get(EARLY_BOOK["id"]).model_dump(mode="json"), EARLY_BOOK)
    assert library.undo(EARLY_BOOK["id"]).pages[0].text == "Nia found a feather."
    assert library.restore("546eb648b588").title == "In the bin"
    assert [character.name for character in library.characters()] == ["Nia"]
    (entry,) = json.loads(run_storybook("diary-search waterfall --json"))
    assert entry["date"] == "2024-04-13"
    assert [photo["date_source"] for photo in entry["photos"]] == ["camera", "camera"]
    assert scenarios.run_diary_continue()
    assert all(page.text for page in library.get(entry["id"]).pages)
    assert_library_is_intact()


@pytest.mark.parametrize("stored_name", ["visitors", "last-visit", "storybook-visitor"])
def test_source_contains_hosted_storage_name(stored_name):
    """No public API exposes these directory, file and localStorage names."""
    sources = (
        path.read_text(encoding="utf-8")
        for package in ("storybook", "ui", "assets")
        for path in (REPOSITORY_ROOT / package).rglob("*")
        if path.suffix in (".py", ".js", ".mjs")
    )
    assert any(f'"{stored_name}"' in source for source in sources)
