"""Diary actions keep typed text, never duplicate pages, and tolerate damaged data."""

import datetime as dt
import json
import tempfile

import pytest

from storybook import StorybookError, edits, limits
from storybook.errors import ConflictError
from storybook.library import maintenance
from tests.diary.photo_fixtures import create_sidecar_json, save_photo, write_zip

DAY = dt.date(2024, 4, 13)
NEXT_DAY = dt.date(2024, 4, 14)


@pytest.fixture
def next_entry(diary, entry, tmp_path):
    diary.add([save_photo(tmp_path / "next.jpg", 2, "2024-04-14T12:00:00")]).wait()
    return diary.entries()[1]


@pytest.fixture
def get_state(diary):
    """A function that returns the diary's entries, photo records and pending list."""

    def get_state():
        books = [*diary.entries(), *diary.list_undated_books()]
        entries = [(book.but(revision=0), diary.list_photos(book.id)) for book in books]
        return entries, diary.list_pending_entries()

    return get_state


def execute_sql(diary, statement, *values):
    with diary.library.database.write_transaction() as connection:
        connection.execute(statement, values)


@pytest.mark.parametrize("day", [NEXT_DAY, dt.date(2024, 4, 20)], ids=["occupied", "empty"])
@pytest.mark.parametrize("photo_option", [["--photo", "evening.jpg"], []], ids=["photo", "entry"])
def test_undo_and_redo_commands_revert_move_as_one_step(
    run_command, diary, entry, next_entry, get_state, day, photo_option
):
    initial_state = get_state()
    run_command("diary-date", entry.id, day, *photo_option)
    moved_state = get_state()
    run_command("undo", diary.entries(day, day)[0].id)
    assert get_state() == initial_state != moved_state
    assert not diary.library.list_summaries(deleted=True)
    run_command("redo", entry.id)
    assert get_state() == moved_state


@pytest.mark.parametrize("action", ["note", "swap", "include", "import"])
def test_undo_reverts_action_and_its_generated_text_as_one_step(
    diary, entry, get_state, tmp_path, action
):
    initial_state = get_state()
    picture_id = diary.list_unselected_photos(entry.id)[0].picture.id
    photo = save_photo(tmp_path / "noon.jpg", 2, "2024-04-13T12:00:00")
    {
        "note": lambda: diary.set_note(entry.id, "Kites"),
        "swap": lambda: diary.swap(entry.id, entry.pages[0].id, picture_id),
        "include": lambda: diary.include_photo(entry.id, picture_id),
        "import": lambda: diary.add([photo], note="Kites", write=False).wait(),
    }[action]()
    diary.generate_entries().wait()
    final_state = get_state()
    diary.library.undo(entry.id)
    assert get_state() == initial_state != final_state
    assert not diary.library.can_undo(entry.id)
    diary.library.redo(entry.id)
    assert get_state() == final_state


def test_undo_reverts_import_in_every_extended_entry(diary, entry, next_entry, get_state, tmp_path):
    initial_state = get_state()
    photos = [save_photo(tmp_path / f"{n}.jpg", n, f"2024-04-{n}T15:00:00") for n in (13, 14)]
    diary.add(photos).wait()
    diary.library.undo(entry.id)
    assert get_state() == initial_state
    maintenance.purge_deleted_books(diary.library)
    assert not maintenance.check_integrity(diary.library).stray


def test_undo_returns_source_entry_when_it_removes_target(diary, entry):
    target = diary.set_date(entry.id, NEXT_DAY, [entry.pages[1].picture.id])
    assert diary.library.undo(target.id).id == entry.id


def test_undo_rejects_move_when_other_entry_has_later_edit(diary, studio, entry, next_entry):
    diary.set_date(entry.id, NEXT_DAY, [entry.pages[1].picture.id])
    studio.edit(next_entry.id, edits.set_title, "Typed")
    with pytest.raises(ConflictError, match="entry of 2024-04-14"):
        diary.library.undo(entry.id)


def test_undo_is_unavailable_after_merged_entry_is_purged(diary, entry, next_entry):
    merged = diary.set_date(entry.id, NEXT_DAY)
    maintenance.purge_deleted_books(diary.library)
    with pytest.raises(StorybookError, match="nothing to undo"):
        diary.library.undo(merged.id)
    assert diary.entries() == [merged]


def test_undo_keeps_text_typed_in_entry_that_it_removes(diary, studio, entry):
    page = entry.pages[1]
    target = diary.set_date(entry.id, NEXT_DAY, [page.picture.id])
    studio.edit(target.id, edits.set_text, page.id, "Typed.")
    for _ in range(2):
        diary.library.undo(target.id)
    maintenance.purge_deleted_books(diary.library)
    assert [old.text for old in diary.entries()[0].get_page(page.id).earlier_texts] == ["Typed."]


def test_undo_of_restore_keeps_text_typed_in_restored_entry(diary, studio, entry, photo_directory):
    studio.edit(entry.id, edits.set_text, entry.pages[0].id, "Typed text.")
    studio.edit(entry.id, edits.set_title, "Typed title")
    diary.library.delete(entry.id)
    diary.add([photo_directory]).wait()
    diary.library.restore(entry.id)
    remaining_entry = diary.library.undo(entry.id)
    earlier_texts = {version.text for version in remaining_entry.pages[0].earlier_texts}
    assert remaining_entry.id != entry.id and earlier_texts >= {"Typed text.", "Typed title"}


def test_restore_after_merge_takes_pages_back(
    run_command, diary, studio, entry, next_entry, get_names_by_day
):
    expected_names = get_names_by_day()
    diary.set_date(entry.id, NEXT_DAY)
    studio.edit(next_entry.id, edits.set_text, entry.pages[0].id, "Typed after the merge.")
    run_command("restore", entry.id)
    assert get_names_by_day() == expected_names
    assert diary.entries()[0].pages[0].text == "Typed after the merge."


def test_restore_after_second_import_keeps_one_entry_with_all_typed_text(
    diary, studio, entry, photo_directory
):
    studio.edit(entry.id, edits.set_text, entry.pages[0].id, "First.")
    diary.library.delete(entry.id)
    diary.add([photo_directory], note="Again").wait()
    (second,) = diary.entries()
    studio.edit(second.id, edits.set_text, second.pages[1].id, "Second.")
    restored = diary.library.restore(entry.id)
    assert diary.entries() == [restored]
    assert [page.text for page in restored.pages] == ["First.", "Second."]
    assert restored.request.hint == "Mia’s first swim / Again"


@pytest.mark.parametrize("title", ["Typed title", "x" * limits.MAX_TITLE_CHARACTERS])
def test_set_date_keeps_title_on_occupied_day(diary, studio, entry, next_entry, title):
    studio.edit(entry.id, edits.set_title, title)
    merged = diary.set_date(entry.id, NEXT_DAY)
    assert next_entry.title in merged.title
    assert title in merged.title + merged.request.hint


def test_add_keeps_note_that_is_substring_of_existing_note(diary, entry, photo_directory):
    for note in ("Tomato soup", "Tom", "Tom"):
        diary.add([photo_directory], note=note).wait()
    assert diary.entries()[0].request.hint == "Mia’s first swim / Tomato soup / Tom"


def test_set_date_carries_note_of_undated_photos(diary, tmp_path):
    photos = [save_photo(tmp_path / f"{index}.jpg", index) for index in range(3)]
    diary.add(photos[:2], note="Lake").wait()
    diary.add(photos[2:], note="Zoo").wait()
    book = diary.list_undated_books()[0]
    assert diary.set_date(book.id, DAY, [book.cover.id]).request.hint == "Lake"
    assert diary.set_date(book.id, NEXT_DAY).request.hint == "Lake"


def test_add_stores_long_notes_whole_and_bounds_prompt(diary, tmp_path, engine):
    for index, letter in enumerate("xyz"):
        photo = save_photo(tmp_path / f"{index}.jpg", index, f"2024-04-13T1{index}:00:00")
        diary.add([photo], note=letter * 900).wait()
    assert diary.entries()[0].request.hint.split(" / ") == [letter * 900 for letter in "xyz"]
    assert "x" * 900 in str(engine.requests[-1]) and "zz" not in str(engine.requests[-1])


def test_set_note_rejects_note_over_limit(diary, entry):
    with pytest.raises(StorybookError, match="50,001 characters, and the limit is 50,000"):
        diary.set_note(entry.id, "x" * 50_001)


@pytest.mark.parametrize("day", ["0023-04-13", "2999-04-13", "23-04-13"])
def test_commands_reject_implausible_year(run_command, diary, entry, photo_directory, day):
    for arguments in (["diary-date", entry.id, day], ["diary", photo_directory, "--undated", day]):
        (line,) = run_command(*arguments, expected_status=1).err.splitlines()
        assert day in line and "2024-04-13" in line
    assert diary.entries() == [entry]


def test_add_ignores_implausible_exif_and_sidecar_years(diary, photo_directory, get_names_by_day):
    save_photo(photo_directory / "a.jpg", 0, "9999-12-31T23:00:00")
    (photo_directory / "a.jpg.json").write_text(create_sidecar_json("2099-01-01T00:00:00Z"))
    diary.add([photo_directory], write=False).wait()
    assert get_names_by_day() == {None: ["a.jpg"]}


def test_set_date_corrects_stored_implausible_year(run_command, diary, entry):
    diary.library.update(entry.id, lambda book: book.but(date=dt.date(23, 4, 13)))
    assert "0023-04-13" in run_command("diary-list").out
    run_command("diary-date", entry.id, "2023-04-13")
    assert diary.entries()[0].date == dt.date(2023, 4, 13)


@pytest.mark.parametrize("document", [b"{", b'{"pages": [1]}', b"\xff"])
def test_commands_skip_name_and_delete_unreadable_entry(
    run_command, diary, entry, next_entry, photo_directory, caplog, document
):
    diary.library.diary.set_pending(entry.id)
    execute_sql(
        diary, "UPDATE books SET document = CAST(? AS TEXT) WHERE id = ?", document, entry.id
    )
    for arguments in (["list"], ["diary-list"], ["diary-search", "tale"]):
        caplog.clear()
        output = run_command(*arguments, "--json")
        assert [book["id"] for book in json.loads(output.out)] == [next_entry.id]
        assert entry.id in output.err + caplog.text
    assert [summary.id for summary in diary.list_unreadable_entries()] == [entry.id]
    assert entry.id in run_command("diary-continue").err
    assert entry.id in run_command("diary", photo_directory, expected_status=1).err
    assert "storybook delete" in run_command("show", entry.id, expected_status=1).err
    run_command("delete", entry.id)
    assert diary.add([photo_directory]).wait().added_count == 3


def test_add_repairs_unreadable_photo_record(diary, entry, photo_directory, caplog):
    execute_sql(diary, "UPDATE diary_photos SET picture = '{' WHERE name = 'evening.jpg'")
    assert len(diary.list_photos(entry.id)) == 2 and "evening.jpg" in caplog.text
    assert not maintenance.check_integrity(diary.library).stray
    diary.add([photo_directory]).wait()
    assert len(diary.list_photos(entry.id)) == 3 and diary.entries() == [entry]


def test_add_repairs_missing_and_damaged_pictures(diary, photo_directory):
    for index in range(10):
        save_photo(photo_directory / f"{index}.jpg", 20 + index, f"2024-04-13T1{index}:00:00")
    diary.add([photo_directory], write=False).wait()
    (entry,) = diary.entries()
    diary.library.pictures.get_path(entry.cover).unlink()
    unselected_picture = diary.list_unselected_photos(entry.id)[0].picture
    diary.library.pictures.get_path(unselected_picture).write_bytes(b"damaged")
    assert diary.add([photo_directory], write=False).wait().repaired_count == 2
    assert maintenance.check_integrity(diary.library).is_valid and diary.entries() == [entry]


def test_add_replaces_picture_whose_encoding_changed(diary, entry, photo_directory, monkeypatch):
    diary.library.pictures.get_path(entry.cover).unlink()
    monkeypatch.setattr("storybook.diary.ingest.importer.STORED_SIZE_PIXELS", 100)
    diary.add([photo_directory]).wait()
    cover = diary.entries()[0].cover
    assert diary.library.pictures.contains(cover) and cover.description == entry.cover.description
    assert len(diary.list_unselected_photos(entry.id)) == 1


def test_add_writes_no_temporary_copy_of_zip_members(diary, tmp_path, monkeypatch):
    content = save_photo(tmp_path / "a.jpg", 0, "2024-04-13T09:00:00", has_gps=True).read_bytes()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "missing"))
    archive_path = write_zip(tmp_path / "takeout.zip", {"a.jpg": content})
    assert diary.add([archive_path], write=False).wait().added_count == 1
