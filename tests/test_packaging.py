"""An installation from git works outside the checkout."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from tests.support.processes import ROOT

IMPORT_CHECK_SCRIPT = """
import storybook, storybook.train.cli, storybook.ui.blocks as blocks
from storybook.files import ASSETS_DIRECTORY
assert "site" in ASSETS_DIRECTORY.parts and blocks.get_launch_options()["head"]
"""


@pytest.mark.model
@pytest.mark.usefixtures("real_writer")
@pytest.mark.skipif(not shutil.which("git") or not (ROOT / ".git").exists(), reason="needs git")
def test_git_install_generates_and_exports_book(tmp_path, album):
    site = tmp_path / "site"
    install = ["install", "--quiet", "--no-deps", "--target", site, f"git+{ROOT.as_uri()}"]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    assert {path.name for path in site.iterdir() if "dist-info" not in path.name} == {
        "bin",
        "storybook",
    }

    def run_python(*command):
        environment = {**os.environ, "PYTHONPATH": str(site)}
        return subprocess.check_output([sys.executable, *command], cwd=tmp_path, env=environment)

    run_python("-c", IMPORT_CHECK_SCRIPT)
    book = json.loads(run_python(site / "bin/storybook", "tell", album[4], "--json"))
    assert book["pages"][0]["text"]
    run_python(site / "bin/storybook", "export", book["id"], "--format", "pdf", "-o", "book.pdf")
    assert (tmp_path / "book.pdf").read_bytes().startswith(b"%PDF")
