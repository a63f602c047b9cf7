import pytest
import torch
from PIL import Image, ImageDraw

from storybook.runtime.hub import download_model
from storybook.writer.loader import MODEL_FILES
from train.inference.sam_regions import RegionProposer


@pytest.mark.model
@pytest.mark.slow
def test_propose_boxes_finds_both_shapes_with_real_sam():
    image = Image.new("RGB", (400, 300), "white")
    expected_boxes = [(30, 40, 190, 260), (250, 60, 370, 180)]
    ImageDraw.Draw(image).rectangle(expected_boxes[0], "navy")
    ImageDraw.Draw(image).ellipse(expected_boxes[1], "red")
    model_directory = download_model("facebook/sam-vit-base", MODEL_FILES)
    boxes = RegionProposer(model_directory, torch.device("cpu")).propose_boxes(image, 5)
    for expected in expected_boxes:
        assert pytest.approx(expected, abs=4) in boxes
