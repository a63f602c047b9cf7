import io
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from pypdf import PdfReader
from transformers import Swin2SRConfig, Swin2SRForImageSuperResolution

from storybook import Book, Page, StorybookError
from storybook.events import Progress
from storybook.export import ExportOptions, export_book
from storybook.illustrator import super_resolution
from storybook.jobs.job import Job


@pytest.fixture
def model_directory(tmp_path, monkeypatch):
    """The lightweight Swin2SR architecture, with one small block and random weights."""
    torch.manual_seed(0)
    config = Swin2SRConfig(embed_dim=4, depths=[1], num_heads=[1], upsampler="pixelshuffledirect")
    Swin2SRForImageSuperResolution(config).save_pretrained(tmp_path / "swin2sr")
    monkeypatch.setenv("STORYBOOK_UPSCALER", str(tmp_path / "swin2sr"))
    return tmp_path / "swin2sr"


@pytest.fixture
def book(library):
    picture = library.pictures.add_image(Image.new("RGB", (1350, 1350), "red"), "drawn")
    return Book(title="Red", pages=[Page(text="Red.", picture=picture)])


def test_tiled_output_equals_whole_image_output(model_directory, monkeypatch):
    model = super_resolution.SuperResolutionModel(str(model_directory), torch.device("cpu"))
    image = Image.fromarray(np.random.default_rng(0).integers(0, 255, (67, 101, 3), np.uint8))
    expected = np.asarray(model.upscale_image(image, 300, ""), int)
    monkeypatch.setattr(super_resolution, "TILE_PIXELS", 32)
    actual = np.asarray(model.upscale_image(image, 300, ""), int)
    assert expected.shape == (200, 300, 3)
    assert expected.std() > 1
    assert np.abs(actual - expected).max() <= 1


def test_print_set_embeds_cached_model_output(model_directory, library, book):
    def export_print_set():
        return export_book(book, library.pictures, "lulu-saddle", ExportOptions(upscale=True))

    job = Job(export_print_set).start_thread("export")
    assert [e.done for e in job if isinstance(e, Progress) and e.total == 64] == list(range(64))
    (cached_path,) = library.directory.rglob("upscaled-*.jpg")
    (model_directory / "model.safetensors").unlink()
    for export in (job.result(), export_print_set()):
        pages = PdfReader(io.BytesIO(export.files["interior.pdf"])).pages
        assert any(image.image.width == 2700 for page in pages for image in page.images)
        assert cached_path.read_bytes() in export.files["interior.pdf"]
        assert "upscaled to 300 by a super-resolution model" in " ".join(export.notes)
    library.pictures.delete_picture(book.cover.id)
    assert not cached_path.exists()


def test_missing_model_is_an_error(library, book, tmp_path, monkeypatch):
    monkeypatch.setenv("STORYBOOK_UPSCALER", str(tmp_path / "missing"))
    with pytest.raises(StorybookError, match="no such directory"):
        export_book(book, library.pictures, "kdp", ExportOptions(upscale=True))


def test_print_set_without_small_pictures_does_not_import_torch(library):
    picture = library.pictures.add_image(Image.new("RGB", (2700, 2700), "red"))
    library.add(Book(title="Red", pages=[Page(text="Red.", picture=picture)]))
    script = (
        "import sys, storybook, storybook.export as e; library = storybook.Studio().library\n"
        "for book in library.books():\n"
        "    e.export_book(book, library.pictures, 'lulu-saddle', e.ExportOptions(upscale=True))\n"
        "    print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "False"
