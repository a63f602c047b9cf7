import json
import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from storybook import Book, edits
from storybook.cli import app
from storybook.cli.output import iterate_with_progress
from storybook.events import Progress, Saved, Words
from storybook.jobs.context import emit_event
from storybook.jobs.job import Job
from tests.support.processes import find_free_port, run_storybook


def test_list_show_edit_and_delete_agree(studio, make_photos):
    book = studio.tell(make_photos(2)).result()
    assert (
        run_storybook("edit", book.id, "--page", 2, "--text", "Ünï <b>[x]</b> 🐻").returncode == 0
    )
    (listed,) = json.loads(run_storybook("list", "--json").stdout)
    assert listed == json.loads(run_storybook("show", book.id, "--json").stdout)
    assert (listed["id"], listed["title"], listed["date"]) == (book.id, book.title, None)
    assert [page["text"] for page in listed["pages"]] == [book.pages[0].text, "Ünï <b>[x]</b> 🐻"]
    assert all(Path(page["picture"]).is_file() for page in listed["pages"])
    assert run_storybook("check").returncode == run_storybook("delete", book.id).returncode == 0
    assert run_storybook("list").stdout == ""


def test_photos_lists_valid_files_and_names_invalid_ones(album, tmp_path):
    (tmp_path / "bad.heic").write_text("no")
    result = run_storybook("photos", album[2], tmp_path / "bad.heic", "--json")
    (row,) = json.loads(result.stdout)
    assert (row["file"], row["width"], row["height"]) == (str(album[2]), 683, 1024)
    assert (result.returncode, result.stderr.split(":")[0]) == (1, "bad.heic")


@pytest.mark.parametrize(
    ("arguments", "environment", "message"),
    [
        (["tell", "absent.jpg"], {}, "absent.jpg: No such file"),
        (["tell", "assets/examples/wildlife-park", "--pages", 2], {}, "one page per photo"),
        (["tell", "assets", "--kind", "saga"], {}, "--kind"),
        (["show", "nothing"], {}, "no book 'nothing'"),
        (["list"], {"STORYBOOK_QUANTIZATION": "3"}, "STORYBOOK_QUANTIZATION"),
        (["list"], {"STORYBOOK_HOME": "LICENSE"}, "LICENSE"),
    ],
)
def test_user_error_prints_one_line(arguments, environment, message):
    result = run_storybook(*arguments, **environment)
    assert result.returncode != 0
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)
    assert message in result.stderr


@pytest.mark.model
@pytest.mark.usefixtures("real_writer")
def test_tell_streams_saved_text_offline(album):
    unreachable = f"http://127.0.0.1:{find_free_port()}"
    result = run_storybook("tell", *album[1:3], "--seed", 1, HF_ENDPOINT=unreachable)
    assert result.returncode == 0, result.stderr
    book = json.loads(
        run_storybook("show", re.search(r"Saved as (\w+)", result.stderr)[1], "--json").stdout
    )
    assert result.stdout.strip().split("\n\n") == [
        book["title"],
        *(p["text"] for p in book["pages"]),
    ]


def test_progress_does_not_interrupt_streamed_page(capsys):
    events = [Words("page", "We", ""), Progress("Drawing 1"), Saved(Book()), Progress("Drawing 2")]
    job = Job(lambda: list(map(emit_event, events)))
    job.run()
    list(iterate_with_progress(job, streams_text=True))
    assert capsys.readouterr().err == "Drawing 2\n"


def test_restore_database_recovers_moved_database(studio, make_photos):
    book = studio.tell(make_photos(2)).result()
    run_storybook("edit", book.id, "--page", 1, "--text", "Mine.")
    studio.library.database.path.unlink()
    assert "is new or empty" in run_storybook("list").stderr
    assert run_storybook("check").returncode == 1
    assert "Restored 1 books" in run_storybook("restore-database").stderr
    assert studio.library.get(book.id).pages[0].text == "Mine."


def test_manuscript_and_whole_book_commands_edit_one_book(tmp_path, studio, monkeypatch):
    def invoke(*arguments):
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout

    for module in ("tell", "books"):
        monkeypatch.setattr(f"storybook.cli.{module}.Studio", lambda: studio)
    (tmp_path / "boat.md").write_text("# Pip\n\nPip *sails*.\n\nHe naps.")
    output = invoke("tell", "--manuscript", tmp_path / "boat.md", "--no-illustrations", "--json")
    book_id = json.loads(output)["id"]
    invoke("cast", book_id, "Pip", "--look", "a hedgehog", "--who", "my pet")
    assert studio.library.get(book_id).request.cast[0].who == "my pet"
    invoke("rename", book_id, "Pip", "Bo")
    invoke("replace", book_id, "naps", "rows")
    assert invoke("characters", book_id, "--page", 2) == "Bo\n"
    invoke("draw", book_id)
    invoke("approve", book_id, "--page", 1)
    studio.edit(book_id, edits.add_page)
    invoke("regenerate", book_id, "--tone", "bedtime")
    book = studio.library.get(book_id)
    assert [book.title, *(page.text for page in book.pages[:2])] == ["Bo", "Bo sails.", "He rows."]
    assert book.finished
    assert book.pages[0].is_picture_approved
    assert book.request.tone == "bedtime"
