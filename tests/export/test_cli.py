import json

import pytest
from typer.testing import CliRunner

from storybook import StorybookError
from storybook.cli import app
from storybook.export.archive import build_zip
from tests.export.export_parsers import get_only_file, read_zip
from tests.support.processes import run_storybook


def test_export_command_writes_print_set_and_prints_preflight(create_book, tmp_path):
    result = run_storybook("export", create_book().id, "--format", "lulu", "-o", tmp_path / "set")
    names = {path.name for path in (tmp_path / "set").iterdir()}
    assert names == {"interior.pdf", "cover.pdf", "print-settings.txt"}
    assert "dpi" in result.stdout


def test_export_command_replaces_photo_only_with_force(create_book, tmp_path):
    photo_path = tmp_path / "photo.jpg"
    photo_path.write_bytes(b"photo")
    arguments = ["export", create_book().id, "--format", "share", "-o", photo_path]
    assert run_storybook(*arguments).returncode == 1
    assert photo_path.read_bytes() == b"photo"
    assert run_storybook(*arguments, "--force").returncode == 0
    assert "storybook.json" in read_zip(photo_path.read_bytes())


def test_import_command_names_omitted_picture_once(create_book, run_export, tmp_path):
    files = read_zip(get_only_file(run_export(create_book(), "project")))
    files.popitem()
    (tmp_path / "book.zip").write_bytes(build_zip(files))
    result = run_storybook("import", tmp_path / "book.zip")
    assert result.returncode == 0
    assert result.stderr.count("picture on page 3 is missing or damaged") == 1


def run_in_process(*arguments):
    return CliRunner().invoke(app, list(arguments), catch_exceptions=False).stdout


def test_design_command_saves_all_options_as_one_undo_step(create_book, library):
    book = create_book()
    options = ["--dedication", "auto", "--cover-picture", "2", "--cover-crop", "0.3,0.4"]
    output = run_in_process("design", book.id, *options, "--fillers", "gallery,drawing", "--json")
    design = library.get(book.id).design
    assert json.loads(output) == design.model_dump(mode="json")
    assert (design.dedication, design.fillers) == ("auto", ("gallery", "drawing"))
    assert design.cover_crop.picture_id == book.pages[1].picture.id
    assert library.undo(book.id).design == book.design


def test_design_page_command_sets_and_clears_choices(create_book):
    arguments = ["design-page", create_book().id, "--page", "2"]
    output = run_in_process(*arguments, "--layout", "across", "--crop", "0.1,0.2,2")
    assert output == "layout: across\ntext-size: medium\ncrop: 0.1,0.2,2\n"
    output = run_in_process(*arguments, "--layout", "auto", "--crop", "auto")
    assert output == "layout: auto\ntext-size: medium\ncrop: auto\n"


@pytest.mark.parametrize("crop", ["", "left", "0.5", "2,0.5", "nan,0.5", "0.5,0.5,9"])
def test_design_page_command_rejects_invalid_crop(create_book, crop):
    with pytest.raises(StorybookError):
        run_in_process("design-page", create_book().id, "--page", "1", "--crop", crop)
