"""The illustrator for large GPUs: FLUX.2 klein, conditioned on character reference images."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from diffusers import AutoencoderKLFlux2, Flux2KleinPipeline, Flux2Transformer2DModel
from PIL import Image
from torch import Tensor
from transformers import Qwen3ForCausalLM

from storybook.illustrator.components import read_image
from storybook.illustrator.interface import IllustrationRequest
from storybook.illustrator.preprocessing import compute_image_size, resize_to_area
from storybook.illustrator.prompts import build_klein_prompt
from storybook.illustrator.safety import INFERENCE_STEPS, SafetyChecker, generate_with_retries
from storybook.runtime.hardware import get_compute_dtype
from storybook.runtime.pretrained import load_pretrained

_COMPONENT_CLASSES = {
    "text_encoder": Qwen3ForCausalLM,
    "transformer": Flux2Transformer2DModel,
    "vae": AutoencoderKLFlux2,
}


class KleinIllustrator:
    name = "FLUX.2 klein"

    def __init__(
        self, directory: Path, checker_directory: Path, device: torch.device, *, offload: bool
    ) -> None:
        """With `offload`, each component is on the GPU only while it runs."""
        load_device = torch.device("cpu") if offload else device
        components = {
            name: load_pretrained(model_class, directory / name, load_device, torch.bfloat16)
            for name, model_class in _COMPONENT_CLASSES.items()
        }
        self.pipeline = Flux2KleinPipeline.from_pretrained(directory, **components)
        self.pipeline.set_progress_bar_config(disable=True)
        if offload:
            self.pipeline.enable_model_cpu_offload(device=device)
        self.safety_checker = SafetyChecker(checker_directory, device, get_compute_dtype(device))

    @torch.no_grad()
    def draw(self, request: IllustrationRequest) -> Image.Image:
        prompt, paths = build_klein_prompt(request)
        images = [read_image(path) for path in paths]
        size = self.pipeline.vae.config.sample_size
        ratio = images[0].width / images[0].height if request.original else request.aspect_ratio
        width, height = compute_image_size(ratio, size)
        # At full size, each reference would add as many tokens as the output image has.
        references = [resize_to_area(image, size // 2) for image in images]

        def run_diffusion(generator: torch.Generator, on_step: Callable[[int], None]) -> Tensor:
            def on_step_end(_: Any, step_index: int, __: Any, tensors: dict[str, Tensor]) -> Any:
                on_step(step_index + 1)
                return tensors

            pixels: Tensor = self.pipeline(
                image=references or None,
                prompt=prompt,
                width=width,
                height=height,
                num_inference_steps=INFERENCE_STEPS,
                guidance_scale=1.0,
                generator=generator,
                callback_on_step_end=on_step_end,
                output_type="pt",
            ).images
            return pixels.float() * 2 - 1

        return generate_with_retries(run_diffusion, request, self.safety_checker)
