"""The safety checker, and retries for flagged, black or non-finite images."""

import random
from collections.abc import Callable
from pathlib import Path

import torch
from diffusers.pipelines.stable_diffusion.safety_checker import StableDiffusionSafetyChecker
from PIL import Image
from torch import Tensor
from transformers import CLIPImageProcessor

from storybook.errors import StorybookError
from storybook.events import Progress
from storybook.illustrator.components import tensor_to_image
from storybook.illustrator.interface import IllustrationRequest
from storybook.jobs.context import emit_event, raise_if_cancelled
from storybook.runtime.pretrained import load_pretrained

INFERENCE_STEPS = 4
MAX_ATTEMPTS = 3
_BLACK_LUMINANCE_THRESHOLD = 8

_FLAGGED_MESSAGE = (
    f"The safety checker rejected the picture in {MAX_ATTEMPTS} attempts. It often rejects "
    "harmless pictures: reword the scene, or draw again."
)
_BLANK_MESSAGE = (
    f"The picture was blank in {MAX_ATTEMPTS} attempts. If this recurs on a GPU, "
    "set STORYBOOK_DEVICE=cpu."
)

DiffusionFunction = Callable[[torch.Generator, Callable[[int], None]], Tensor]
"""Returns pixels in [-1, 1], and calls its callback with the step count after each step."""


class SafetyChecker:
    def __init__(self, directory: Path, device: torch.device, dtype: torch.dtype) -> None:
        self.model = load_pretrained(StableDiffusionSafetyChecker, directory, device, dtype)
        # A center crop would hide the edges of a wide image, so the image is resized instead.
        size = {"height": 224, "width": 224}
        self.processor = CLIPImageProcessor(size=size, do_center_crop=False)

    def is_flagged(self, image: Image.Image) -> bool:
        pixels = self.processor(image, return_tensors="pt").pixel_values
        pixels = pixels.to(self.model.device, self.model.dtype)
        _, flags = self.model.forward_onnx(clip_input=pixels, images=pixels)
        return bool(flags[0])


def generate_with_retries(
    run_diffusion: DiffusionFunction, request: IllustrationRequest, checker: SafetyChecker
) -> Image.Image:
    """Return the first image that is finite, not black and not flagged by `checker`."""
    # Not seed + 1, which the user's next "Draw again" uses.
    retry_seeds = random.Random(request.seed).sample(range(2**31), MAX_ATTEMPTS - 1)
    label, error_message, page_id = "Drawing", _BLANK_MESSAGE, request.page_id

    def on_step(step: int) -> None:
        raise_if_cancelled()
        emit_event(Progress(label, step, INFERENCE_STEPS, page_id=page_id, phase="illustration"))

    for seed in [request.seed, *retry_seeds]:
        on_step(0)
        pixels = run_diffusion(torch.Generator().manual_seed(seed), on_step)
        if pixels.isfinite().all() and not _is_black(image := tensor_to_image(pixels)):
            if not checker.is_flagged(image):
                return image
            error_message = _FLAGGED_MESSAGE
        label = "Drawing again"
    raise StorybookError(error_message)


def _is_black(image: Image.Image) -> bool:
    return not any(image.convert("L").histogram()[_BLACK_LUMINANCE_THRESHOLD:])
