import pytest
from PIL import Image, ImageOps

from storybook.errors import StorybookError
from storybook.illustrator import components
from tests.support.tiny_models.training_writers import make_records, read_report
from train import cli
from train.data.jsonl import write_jsonl
from train.data.records import Record, RecordPage
from train.stages import evaluate_pictures


def test_evaluate_pictures_rejects_short_albums_before_loading_models(tmp_path):
    make_records(tmp_path, 2, pages=3)
    options = evaluate_pictures.Options(data=[tmp_path / "records.jsonl"], output=tmp_path)
    with pytest.raises(StorybookError, match="no album has over 3 pictures"):
        evaluate_pictures.run(options)


@pytest.mark.model
@pytest.mark.usefixtures("illustrator_environment")
def test_evaluate_pictures_distinguishes_noise_and_copies_from_real_images(album, tmp_path):
    ImageOps.crop(components.read_image(album[0]), 6).save(copy_path := tmp_path / "copy.jpg")
    pages = [RecordPage(image=str(path)) for path in (album[0], copy_path)]
    pages.append(RecordPage(image=str(album[1]), note="A photo of an animal"))
    write_jsonl([Record(id="park", pages=pages)], tmp_path / "park.jsonl")
    arguments = ["--data", str(tmp_path / "park.jsonl"), "--output", str(tmp_path), "--shown", "1"]
    cli.main(["evaluate-pictures", *arguments])
    metrics = read_report(tmp_path)["figures"]
    differences = {name: metric["value"] for name, metric in metrics["drawn − real"].items()}
    assert metrics["real"]["near_copies"]["value"] == 0.5
    assert metrics["drawn"]["not_drawn"]["value"] == 0
    assert differences["style_distance"] > 0 > differences["text_alignment"]
    assert Image.open(tmp_path / "contact-sheet.jpg").width > 5 * 192
