"""The documentation matches the program."""

import re
import shutil

import pytest
import typer

from storybook import Settings
from storybook.cli import app
from tests.support.processes import ROOT
from train.stages import STAGES

DOC_FILES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("assets/**/*.md")]


def read_doc(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def test_docs_list_every_setting_command_and_stage():
    listed = set(re.findall(r"^\| `STORYBOOK_(\w+)`", read_doc("settings.md"), re.MULTILINE))
    assert listed == {name.upper() for name in Settings.model_fields}
    for command in typer.main.get_command(app).commands:
        assert re.search(f"`{command}[ `]", read_doc("command-line.md")), command
    assert all(f"`{stage}`" in read_doc("training.md") for stage in STAGES)


@pytest.mark.parametrize("file", DOC_FILES, ids=lambda file: str(file.relative_to(ROOT)))
def test_relative_links_resolve(file):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", file.read_text(encoding="utf-8"))
    assert not [target for target in targets if not (file.parent / target).exists()]


def test_api_examples_run(studio, album, tmp_path, monkeypatch, engine):
    shutil.copytree(album[0].parent, tmp_path / "photos")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("storybook.Studio", lambda: studio)
    exec("\n".join(re.findall(r"```python\n(.*?)```", read_doc("api.md"), re.DOTALL)), {})
    assert (tmp_path / "book.pdf").read_bytes().startswith(b"%PDF")
    assert "Nia Shares" in [summary.title for summary in studio.library.list_summaries()]
