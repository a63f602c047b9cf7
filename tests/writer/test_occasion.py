from unittest.mock import Mock

import pytest
from PIL import Image
from safetensors.torch import load_file

from storybook import Settings
from storybook.jobs.job import Job
from storybook.runtime.hub import DownloadError
from storybook.writer import occasion
from storybook.writer.loader import load_local_engine
from tests.support.tiny_models.writers import save_llava


@pytest.fixture(scope="module")
def classifier():
    return occasion.OccasionClassifier()


def test_embeddings_cover_exactly_the_listed_labels():
    labels = occasion.LABELS_PATH.read_text(encoding="utf-8").splitlines()
    assert sorted(load_file(occasion.EMBEDDINGS_PATH)) == sorted(labels)


@pytest.mark.model
def test_classify_album_names_clear_occasion(classifier, album):
    assert classifier.classify_album(album) == "zoo visit"


@pytest.mark.model
def test_classify_album_returns_no_label_for_blank_photo(classifier, tmp_path):
    Image.new("RGB", (64, 64), "gray").save(path := tmp_path / "blank.jpg")
    assert classifier.classify_album([path]) == ""


def test_writer_loads_when_classifier_cannot_be_downloaded(tmp_path, monkeypatch, album):
    monkeypatch.setattr(occasion, "download_model", Mock(side_effect=DownloadError("Offline.")))
    writer = str(save_llava(tmp_path / "writer"))
    settings = Settings(writer=writer, quantization="none", prompt_template="format-2")
    job = Job(lambda: load_local_engine(settings))
    job.run()
    assert job.result().classify_occasion(album) == ""
    assert job.notices == ["Offline. Without a hint, stories may miss the occasion."]
