"""Lists and deletes downloaded models and caches. Another program's files are never deleted."""

import shutil
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock
from huggingface_hub import CachedRepoInfo, HFCacheInfo, constants, scan_cache_dir

from storybook.errors import NotFoundError, StorybookError
from storybook.files import PARTIAL_SUFFIX
from storybook.pipeline.model_catalog import ModelOverview
from storybook.runtime.download_records import read_downloads
from storybook.settings import Settings
from storybook.writer.engine import WriterInfo

_CACHE_LABELS = {"writers": "Quantized writers", "features": "Training features"}
_CACHE_ENTRY_PATTERN = "[0-9a-f]" * 16 + "*"
_WEIGHT_SUFFIXES = (".safetensors", ".onnx", ".bin")


@dataclass(frozen=True)
class DiskItem:
    name: str
    """A Hub id, or the name of a subdirectory of `Settings.cache`."""
    label: str
    size_bytes: int
    is_cache: bool = False
    is_in_use: bool = False
    is_shared: bool = False
    """Whether it has files that this program did not record downloading."""


def get_model_directory() -> Path:
    return Path(constants.HF_HUB_CACHE)


def measure_free_bytes(directory: Path) -> int:
    """Return the free space on the disk of `directory`, which need not exist yet."""
    return shutil.disk_usage(next(filter(Path.exists, [directory, *directory.parents]))).free


def list_downloaded_repositories() -> set[str]:
    """Return the Hub ids that have weights in the cache."""
    return {
        repository.repo_id
        for repository in _list_repositories(_scan_model_cache())
        if any(name.endswith(_WEIGHT_SUFFIXES) for name in _iterate_file_names(repository))
    }


def list_disk_items(
    settings: Settings, overview: ModelOverview, loaded_writer: WriterInfo | None = None
) -> list[DiskItem]:
    """Return the caches, and the models that are recorded or in `overview`, largest first."""
    used_repositories = {name for role in overview.roles for name in role.selected.repositories}
    used_repositories |= {settings.adapter, loaded_writer.model if loaded_writer else ""}
    options = (option for role in overview.roles for option in role.options)
    known_repositories = used_repositories.union(*(option.repositories for option in options))
    items = []
    for repository in _list_repositories(_scan_model_cache()):
        name, recorded_files = repository.repo_id, read_downloads(repository.repo_path)
        if recorded_files or name in known_repositories:
            is_shared = not recorded_files.issuperset(_iterate_file_names(repository))
            is_in_use = name in used_repositories
            items.append(DiskItem(name, name, repository.size_on_disk, False, is_in_use, is_shared))
    for name, label in _CACHE_LABELS.items():
        if entries := _list_cache_entries(settings, name):
            paths = (path for entry in entries for path in entry.rglob("*"))
            size_bytes = sum(path.stat().st_size for path in paths if path.is_file())
            items.append(DiskItem(name, label, size_bytes, is_cache=True))
    return sorted(items, key=lambda item: -item.size_bytes)


def delete_disk_item(settings: Settings, items: Collection[DiskItem], name: str) -> None:
    """Delete the one of `items` called `name`, unless it is shared or in use."""
    if not (item := next((item for item in items if item.name == name), None)):
        raise NotFoundError(f"{name} is not a model or cache that Storybook stored.")
    if item.is_in_use or item.is_shared:
        reason = "is in use" if item.is_in_use else "may belong to another program"
        raise StorybookError(f"{name} {reason}, so it is not deleted.")
    if item.is_cache:
        _delete_cache_entries(settings, name)
        return
    cache = _scan_model_cache()
    (repository,) = (entry for entry in _list_repositories(cache) if entry.repo_id == name)
    # A fork has its parent's commit hashes, so the deletion is limited to this repository.
    if cache:
        hashes = (revision.commit_hash for revision in repository.revisions)
        replace(cache, repos=frozenset([repository])).delete_revisions(*hashes).execute()
    if repository.repo_path.exists():  # `execute` only logs a failure.
        shutil.rmtree(repository.repo_path)


def _delete_cache_entries(settings: Settings, name: str) -> None:
    with FileLock(settings.cache / f"{name}.lock"):
        for entry in _list_cache_entries(settings, name):
            # Windows refuses to rename an entry with an open file, so none is left half deleted.
            shutil.rmtree(entry.rename(entry.with_name(f".{entry.name}{PARTIAL_SUFFIX}")))


def _list_cache_entries(settings: Settings, name: str) -> list[Path]:
    paths = (settings.cache / name).glob(_CACHE_ENTRY_PATTERN)
    return [path for path in paths if path.is_dir() and not path.is_symlink()]


def _scan_model_cache() -> HFCacheInfo | None:
    return scan_cache_dir(get_model_directory()) if get_model_directory().is_dir() else None


def _list_repositories(cache: HFCacheInfo | None) -> list[CachedRepoInfo]:
    return [entry for entry in (cache.repos if cache else ()) if entry.repo_type == "model"]


def _iterate_file_names(repository: CachedRepoInfo) -> Iterator[str]:
    for revision in repository.revisions:
        for file in revision.files:
            yield file.file_path.relative_to(revision.snapshot_path).as_posix()
