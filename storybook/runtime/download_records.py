"""Records which files of the shared Hugging Face cache this program downloaded."""

from collections.abc import Iterable
from pathlib import Path

from huggingface_hub import constants
from huggingface_hub.file_download import repo_folder_name

_RECORD_FILE_NAME = ".storybook-downloads"


def record_downloads(repository: str, file_names: Iterable[str]) -> None:
    """Call before downloading `file_names`, so that an interrupted download is recorded too."""
    directory_name = repo_folder_name(repo_id=repository, repo_type="model")
    directory = Path(constants.HF_HUB_CACHE, directory_name)
    directory.mkdir(parents=True, exist_ok=True)
    with (directory / _RECORD_FILE_NAME).open("a", encoding="utf-8") as stream:
        stream.writelines(f"{name}\n" for name in file_names)


def read_downloads(repository_directory: Path) -> set[str]:
    """Return the recorded file names, relative to a snapshot."""
    path = repository_directory / _RECORD_FILE_NAME
    return set(path.read_text("utf-8").splitlines()) if path.is_file() else set()
