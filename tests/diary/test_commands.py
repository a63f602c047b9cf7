import json

from tests.diary.photo_fixtures import (
    MIXED_DAYS,
    create_mixed_camera_roll,
    create_scene_image,
    save_photo,
    shift_image,
)


def test_diary_command_prints_entries_by_day(run_command, shared_data, photo_directory):
    output = run_command("diary", create_mixed_camera_roll(shared_data, photo_directory), "--json")
    books = json.loads(output.out)
    assert {b["date"]: [photo["name"] for photo in b["photos"]] for b in books} == MIXED_DAYS
    assert all(page["text"] and not page["predicted"] for b in books[:-1] for page in b["pages"])
    assert "1 video skipped, 1 other file skipped, 1 unreadable file." in output.err
    assert "When were these taken? olympus-d320l.jpg" in output.err
    assert json.loads(run_command("diary", photo_directory, "--json").out) == books


def test_diary_commands_import_edit_and_export_entry(run_command, diary, photo_directory, tmp_path):
    save_photo(photo_directory / "a.jpg", 0, "2024-04-13T09:00:00")
    save_photo(
        photo_directory / "b.jpg", shift_image(create_scene_image(0), 4), "2024-04-13T09:00:01"
    )
    save_photo(photo_directory / "c.jpg", 1)
    run_command("diary", photo_directory, "--no-write")
    assert "Saturday 13 April 2024: Tale" in run_command("diary-continue").out
    (entry,), (undated,) = diary.entries(), diary.list_undated_books()
    run_command("diary-date", undated.id, "2024-05-01", "--photo", "c.jpg")
    run_command("diary-note", entry.id, "Kites")
    run_command("diary-swap", entry.id, "--photo", diary.list_unselected_photos(entry.id)[0].name)
    assert run_command("diary-photos", entry.id).out.count("(date from the camera)") == 2
    assert [len(book.pages) for book in diary.entries() if book.finished] == [2, 1]
    assert run_command("diary-search", "kite").out.startswith(f"{entry.id}  2024-04-13")
    assert len(json.loads(run_command("diary-list", "--from", "2024-05-01", "--json").out)) == 1
    assert "3 of the 3 pages" in run_command("diary-gather", "2024-01-01", "2024-12-31").err
    run_command("diary-export", "--format", "pdf", "-o", tmp_path / "d.pdf")
    assert (tmp_path / "d.pdf").read_bytes().startswith(b"%PDF")


def test_diary_commands_print_one_line_for_invalid_input(run_command, tmp_path):
    for arguments, expected_message in (
        (["diary", tmp_path / "gone"], "gone: there is no such file or directory."),
        (["diary-gather", "13/04/2024", "2024-04-14"], "Write it like 2024-04-13."),
        (["diary-export", "--format", "dayone", "-o", "x.zip"], "no entries for those days."),
    ):
        (line,) = run_command(*arguments, expected_status=1).err.splitlines()
        assert line.endswith(expected_message)
