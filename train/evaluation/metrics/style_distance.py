"""Style distance, from the channel means and standard deviations of early ResNet-50 features.

This is the style statistic of Huang and Belongie (2017). Published story visualization scores use
CSD, so they are not comparable.
"""

from collections.abc import Sequence

import torch
from PIL import Image, ImageOps
from torch import Tensor
from transformers import ResNetModel

from storybook.illustrator.components import image_to_tensor
from storybook.runtime.hub import download_model
from storybook.runtime.pretrained import load_pretrained

STYLE_MODEL_ID = "microsoft/resnet-50"
_STAGE_COUNT = 2
_IMAGENET_MEAN_STD = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


class StyleEncoder:
    def __init__(self, device: torch.device, size_pixels: int = 224) -> None:
        directory = download_model(STYLE_MODEL_ID, ["config.json", "model.safetensors"])
        self._model = load_pretrained(ResNetModel, directory, device, torch.float32)
        self._input_size = (size_pixels, size_pixels)

    def __call__(self, images: Sequence[Image.Image]) -> Tensor:
        """Return one row of feature statistics per image."""
        pixels = [image_to_tensor(ImageOps.fit(image, self._input_size)) for image in images]
        mean, std = torch.tensor(_IMAGENET_MEAN_STD)[..., None, None]
        features = (((torch.cat(pixels) + 1) / 2 - mean) / std).to(self._model.device)
        statistics: list[Tensor] = []
        for layer in (self._model.embedder, *self._model.encoder.stages[:_STAGE_COUNT]):
            features = layer(features)
            statistics += torch.std_mean(features, dim=(2, 3))
        return torch.cat(statistics, dim=1).cpu()


def compute_style_distance(styles: Tensor, reference_styles: Tensor) -> Tensor:
    """Return the L2 distance from each row of `styles` to the mean of `reference_styles`."""
    distances: Tensor = (styles - reference_styles.mean(0)).norm(dim=1)
    return distances
