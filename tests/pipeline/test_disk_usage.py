import pytest
from huggingface_hub import constants

from storybook import Settings
from storybook.errors import StorybookError
from storybook.pipeline import disk_usage
from storybook.pipeline.model_catalog import ModelOption, ModelOverview, RoleOverview
from storybook.runtime.download_records import record_downloads

WEIGHTS = "model.safetensors"
OPTIONS = tuple(ModelOption(name, name, "", (f"test/{name}",)) for name in ("used", "shared"))
OVERVIEW = ModelOverview("", (RoleOverview("writer", OPTIONS, OPTIONS[0], ""),))


@pytest.fixture
def delete_item(tmp_path, monkeypatch):
    """Create a model cache whose repositories have the same commit, as forks do."""
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    for name in ("used", "unused", "shared", "extended", "unknown"):
        snapshot = tmp_path / "hub" / f"models--test--{name}" / "snapshots" / ("a" * 40)
        snapshot.mkdir(parents=True)
        (snapshot / WEIGHTS).write_bytes(b"weights")
        if name == "extended":
            (snapshot / "other.gguf").write_bytes(b"weights")
        if name not in ("shared", "unknown"):
            record_downloads(f"test/{name}", [WEIGHTS])
    settings = Settings(cache=tmp_path / "cache")
    return lambda name: disk_usage.delete_disk_item(
        settings, disk_usage.list_disk_items(settings, OVERVIEW), name
    )


def test_delete_removes_only_named_download(delete_item):
    repositories = disk_usage.list_downloaded_repositories()
    delete_item("test/unused")
    assert repositories - disk_usage.list_downloaded_repositories() == {"test/unused"}


@pytest.mark.parametrize(
    "name", ["test/used", "test/shared", "test/extended", "test/unknown", ".."]
)
def test_delete_refuses_used_and_foreign_files(delete_item, name):
    with pytest.raises(StorybookError):
        delete_item(name)
    assert len(disk_usage.list_downloaded_repositories()) == 5


def test_delete_cache_keeps_other_files_in_its_directory(delete_item, tmp_path):
    directory = tmp_path / "cache" / "writers"
    for name in ("0123456789abcdef", "my-novel"):
        (directory / name).mkdir(parents=True)
        (directory / name / "file").write_text("content")
    delete_item("writers")
    assert [path.name for path in directory.iterdir()] == ["my-novel"]
