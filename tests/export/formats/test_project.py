import json

import pytest

from storybook import Character, Request, StorybookError, edits
from storybook.export.archive import build_zip
from storybook.export.formats.project import MAX_MANIFEST_VALUES
from storybook.export.importing import import_file
from tests.export.export_parsers import get_only_file, read_zip

MANIFEST = "storybook.json"


@pytest.fixture
def book(create_book, library, album):
    """A book with an earlier text, a replaced picture, a hint, a cast and capture times."""
    book = create_book(request=Request(hint="SECRET"), date="2019-03-04", writer="/SECRET/model")
    replacement, portrait = map(library.pictures.add_photo, album[3:5])
    book = edits.set_picture(book, book.pages[1].id, replacement.but(taken_at="2019-03-04T05:06"))
    book = book.replace_page(book.pages[0].but(earlier_texts=[{"text": "SECRET draft."}]))
    book = edits.set_scene(book, book.pages[2].id, "SECRET scene")
    return edits.set_cast(book, [Character(name="Nia", who="SECRET", picture=portrait)])


@pytest.fixture
def project_files(book, run_export):
    return read_zip(get_only_file(run_export(book, "project")))


def test_backup_round_trip_preserves_book_and_cast(book, run_export, other_library, tmp_path):
    (imported,) = import_file(*run_export(book, "project").save(tmp_path), other_library)
    assert imported.but(revision=0) == book.but(revision=0)
    assert all(map(other_library.pictures.contains, book.iterate_pictures()))
    assert [character.name for character in other_library.characters()] == ["Nia"]


def test_backup_lists_its_private_data(book, run_export):
    export = run_export(book, "project")
    assert list(export.files) == ["The-Feather.backup.storybook.zip"]
    assert "replaced pictures, earlier texts, your hint or note, the cast" in export.notes[0]


def test_backup_omits_and_names_damaged_earlier_and_cast_pictures(
    book, run_export, damage_picture, other_library, tmp_path
):
    damage_picture(book.pages[1].earlier_pictures[0])
    damage_picture(book.request.cast[0].picture)
    export = run_export(book, "project")
    assert "earlier picture of page 2" in export.notes[0] and "picture of Nia" in export.notes[1]
    (imported,) = import_file(*export.save(tmp_path), other_library)
    assert list(imported.iterate_pictures()) == [page.picture for page in book.pages]


def test_shared_copy_omits_private_data(book, run_export):
    files = read_zip(get_only_file(run_export(book, "share")))
    assert set(files) == {MANIFEST, *(f"pictures/{page.picture.id}.jpg" for page in book.pages)}
    assert b"SECRET" not in files[MANIFEST] and b"2019-03-04" not in files[MANIFEST]
    assert json.loads(files[MANIFEST])["version"] == 2


def test_shared_copy_renders_same_reader(book, run_export, library, tmp_path):
    (imported,) = import_file(*run_export(book, "share").save(tmp_path), library)
    assert run_export(imported, "html") == run_export(book, "html")


def test_import_adds_copy_if_id_exists(book, run_export, library, tmp_path):
    (imported,) = import_file(*run_export(book, "project").save(tmp_path), library)
    assert imported.id != book.id


@pytest.mark.parametrize("is_missing", [True, False])
def test_import_omits_and_names_damaged_picture(
    book, project_files, other_library, tmp_path, caplog, is_missing
):
    name = f"pictures/{book.cover.id}.jpg"
    jpeg = project_files.pop(name)
    files = project_files if is_missing else {**project_files, name: jpeg[:-100]}
    (tmp_path / "book.zip").write_bytes(build_zip(files))
    (imported,) = import_file(tmp_path / "book.zip", other_library)
    first_page = book.pages[0].but(picture=None, scene="View 1.")
    assert imported.pages == (first_page, *book.pages[1:])
    assert "book.zip: The picture on page 1 is missing or damaged" in caplog.text
    assert len(list(other_library.directory.rglob("*.jpg"))) == 4


@pytest.mark.parametrize(
    ("build_invalid_zip", "expected_reason"),
    [
        (lambda files: build_zip(files)[:-200], "damaged"),
        (lambda files: build_zip({**files, "../escape.txt": b"x"}), "points outside"),
        (lambda files: build_zip({"zeros": bytes(101_000_000)}), "the limit is 100 MB"),
        (lambda files: build_zip({**files, MANIFEST: b"{"}), "cannot be read"),
        (lambda files: build_zip({**files, MANIFEST: b"\xe9"}), "not valid JSON"),
        (lambda files: build_zip({MANIFEST: b"[" + b"{}," * MAX_MANIFEST_VALUES}), "JSON values"),
        (
            lambda files: build_zip({MANIFEST: b'{"format": "storybook-project", "version": 3}'}),
            "newer Storybook",
        ),
    ],
)
def test_import_rejects_invalid_project_without_changes(
    project_files, other_library, tmp_path, build_invalid_zip, expected_reason
):
    (tmp_path / "invalid.zip").write_bytes(build_invalid_zip(project_files))
    with pytest.raises(StorybookError, match=f"invalid.zip: .*{expected_reason}"):
        import_file(tmp_path / "invalid.zip", other_library)
    assert not other_library.list_summaries()
    assert not list(other_library.directory.rglob("*.jpg"))
