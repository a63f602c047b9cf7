import pytest

from storybook import cli
from storybook.cli.output import run_app
from storybook.diary import Diary
from tests.diary.photo_fixtures import create_scene_image, save_photo, shift_image


@pytest.fixture
def diary(studio):
    return Diary(studio)


@pytest.fixture
def photo_directory(tmp_path):
    (tmp_path / "photos").mkdir()
    return tmp_path / "photos"


@pytest.fixture
def entry(diary, photo_directory):
    """A generated entry for 2024-04-13, with two pages and one unselected burst frame."""
    save_photo(photo_directory / "morning.jpg", 0, "2024-04-13T09:00:00", has_gps=True)
    burst_frame = shift_image(create_scene_image(0), 4)
    save_photo(photo_directory / "morning2.jpg", burst_frame, "2024-04-13T09:00:01")
    save_photo(photo_directory / "evening.jpg", 1, "2024-04-13T19:00:00")
    diary.add([photo_directory], note="Mia’s first swim").wait()
    return diary.entries()[0]


@pytest.fixture
def get_names_by_day(diary):
    """A function that returns the file names on each day's pages, in page order."""

    def get_names_by_day():
        names_by_day = {}
        for book in [*diary.entries(), *diary.list_undated_books()]:
            names = {photo.picture.id: photo.name for photo in reversed(diary.list_photos(book.id))}
            page_names = [names[page.picture.id] for page in book.pages]
            names_by_day.setdefault(book.date and str(book.date), []).extend(page_names)
        return names_by_day

    return get_names_by_day


@pytest.fixture
def run_command(studio, monkeypatch, capsys):
    """A function that runs `storybook` in this process, with fake models for diary commands."""
    monkeypatch.setattr("storybook.cli.diary.Studio", lambda: studio)

    def run_command(*arguments, expected_status=0):
        monkeypatch.setattr("sys.argv", ["storybook", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            run_app(cli.app, "storybook")
        output = capsys.readouterr()
        assert (exit_info.value.code or 0) == expected_status, output.err
        return output

    return run_command
