import pytest

from storybook.files import atomic_output


def test_atomic_output_isolates_concurrent_writers(tmp_path):
    path = tmp_path / "book.pdf"
    with atomic_output(path) as first, atomic_output(path) as second:
        first.write_text("first")
        second.write_text("second")
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "first")


def test_atomic_output_keeps_original_on_error(tmp_path):
    path = tmp_path / "book.pdf"
    path.write_text("original")
    with pytest.raises(ZeroDivisionError), atomic_output(path) as temporary_path:
        temporary_path.write_text("partial")
        raise ZeroDivisionError
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "original")


def test_atomic_output_accepts_directory(tmp_path):
    with atomic_output(tmp_path / "model") as temporary_path:
        temporary_path.mkdir()
        (temporary_path / "weights").write_text("data")
    assert (tmp_path / "model" / "weights").read_text() == "data"
