from concurrent.futures import ThreadPoolExecutor

import pytest

from storybook import StorybookError
from storybook.export import Export, build_file_name
from storybook.export.result import merge_into_directory


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "output").mkdir()
    return tmp_path / "output"


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir()}


def test_save_numbers_existing_name_before_compound_extension(directory):
    for content in (b"1", b"2"):
        Export({"Goat.dayone.zip": content}).save(directory, force=True)
    assert read_directory(directory) == {"Goat.dayone.zip": b"1", "Goat (2).dayone.zip": b"2"}


def test_save_gives_print_set_files_same_number(directory):
    (directory / "cover.pdf").write_bytes(b"old")
    Export({"interior.pdf": b"1", "cover.pdf": b"2"}, is_directory=True).save(directory)
    expected = {"cover.pdf": b"old", "interior (2).pdf": b"1", "cover (2).pdf": b"2"}
    assert read_directory(directory) == expected


def test_concurrent_saves_to_directory_keep_every_export(directory):
    contents = [b"%d" % index for index in range(16)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda content: Export({"Goat.pdf": content}).save(directory), contents))
    assert sorted(read_directory(directory).values()) == sorted(contents)


def test_concurrent_saves_to_one_path_leave_one_complete_export(directory):
    contents = [b"%d" % index * 100_000 for index in range(8)]
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda c: Export({"Goat.pdf": c}).save(directory / "a.pdf"), contents))
    (saved_content,) = read_directory(directory).values()
    assert saved_content in contents


def test_save_treats_trailing_separator_as_directory(directory):
    assert Export({"Goat.pdf": b""}).save(f"{directory}/new/") == [directory / "new" / "Goat.pdf"]


@pytest.mark.parametrize("name", ["photo.jpg", "notes"])
def test_save_rejects_existing_file_with_other_extension(directory, name):
    (directory / name).write_bytes(b"old")
    with pytest.raises(StorybookError, match=r"extension is not \.pdf.*--force"):
        Export({"Goat.pdf": b"new"}).save(directory / name)
    assert read_directory(directory) == {name: b"old"}


@pytest.mark.parametrize(("name", "force"), [("a.pdf", False), ("a.PDF", False), ("a.jpg", True)])
def test_save_replaces_file_with_matching_extension_or_force(directory, name, force):
    (directory / name).write_bytes(b"old")
    Export({"Goat.pdf": b"new"}).save(directory / name, force)
    assert read_directory(directory) == {name: b"new"}


def test_save_rejects_file_as_output_directory(directory):
    (directory / "a.pdf").write_bytes(b"old")
    with pytest.raises(StorybookError, match="needs a directory"):
        Export({"cover.pdf": b""}, is_directory=True).save(directory / "a.pdf", force=True)


def test_merge_into_directory_reuses_identical_file_and_numbers_different_one(directory):
    (directory / "a.md").write_bytes(b"old")
    for _ in range(2):
        warnings = merge_into_directory([("a.md", b"new"), ("b.md", b"same")], directory)
    assert warnings == ["a.md was there already, so the new one is a (2).md."]
    assert read_directory(directory) == {"a.md": b"old", "a (2).md": b"new", "b.md": b"same"}


@pytest.mark.parametrize(
    ("title", "expected"), [("../../etc", "etc.pdf"), ("CON", "CON-book.pdf"), ("?", "book.pdf")]
)
def test_build_file_name_returns_portable_name(title, expected):
    assert build_file_name(title, ".pdf") == expected
