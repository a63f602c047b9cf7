import os
import subprocess
import sys

import pytest

from storybook.errors import NotFoundError
from tests.support.processes import ROOT
from ui.server.temporary_files import TemporaryFileStore

UPLOADER_SCRIPT = """
import pathlib, sys
from ui.server.temporary_files import TemporaryFileStore
_, path = TemporaryFileStore(pathlib.Path(sys.argv[1])).reserve("a.jpg", "upload")
path.touch()
print(flush=True)
input()
"""


@pytest.fixture
def store(library):
    return TemporaryFileStore(library.directory)


def test_start_deletes_uploads_of_killed_process_only(launch_app, library):
    command = [sys.executable, "-c", UPLOADER_SCRIPT, library.directory]
    with subprocess.Popen(
        command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        launch_app()
        (upload,) = library.directory.glob("transit/*/a.jpg")
        process.kill()
    launch_app()
    assert not upload.exists()


def test_delete_abandoned_keeps_foreign_directories(store, library):
    for name in ("wedding", "0" * 32):
        (library.directory / "transit" / name).mkdir(parents=True)
    store.delete_abandoned()
    assert [path.name for path in library.directory.glob("transit/*")] == ["wedding"]


def test_delete_expired_keeps_recent_files(store):
    old_path, recent_path = (store.reserve("a.pdf")[1] for _ in range(2))
    os.utime(old_path.parent, (0, 0))
    store.delete_expired()
    assert (old_path.parent.exists(), recent_path.parent.exists()) == (False, True)


def test_consume_uploads_deletes_files_after_error(store):
    file_id, path = store.reserve("../a.jpg", "upload")
    path.touch()
    with pytest.raises(ValueError, match="failed"), store.consume_uploads([file_id]) as paths:
        raise ValueError("failed")
    assert paths == [path]
    assert not path.exists()


def test_upload_cannot_be_read_as_download(store):
    file_id, path = store.reserve("a.jpg", "upload")
    path.touch()
    with pytest.raises(NotFoundError):
        store.get_path(file_id)
