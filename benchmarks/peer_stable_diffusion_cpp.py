"""The default illustrator's checkpoint, TAESD and four LCM steps on stable-diffusion.cpp.

Needs `pip install stable-diffusion-cpp-python`. It omits the style tokens, for which the library
has no input, and the LoRA, which costs nothing once fused.
"""

import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from stable_diffusion_cpp import StableDiffusion

from storybook.illustrator.model_files import download_stable_diffusion
from storybook.illustrator.safety import INFERENCE_STEPS, SafetyChecker
from storybook.runtime.hardware import get_cpu_thread_count
from storybook.settings import Settings


def load_pipeline(settings: Settings, prompt: str) -> Callable[[int], object]:
    """Return a function of a seed that draws `prompt` and runs the product's safety checker."""
    files = download_stable_diffusion(settings, tiny_vae=True)
    checker = SafetyChecker(files.safety_checker, torch.device("cpu"), torch.float32)
    with tempfile.TemporaryDirectory() as directory:
        # The library reads diffusers' layout, but not its fp16 file names.
        for path in files.checkpoint.glob("*/*.safetensors"):
            link = Path(directory, path.parent.name, path.name.replace(".fp16", ""))
            link.parent.mkdir(exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(path.resolve())
        model = StableDiffusion(
            model_path=directory,
            taesd_path=f"{files.tiny_vae}/diffusion_pytorch_model.safetensors",
            vae_decode_only=True,
            n_threads=get_cpu_thread_count(),
            wtype="q8_0",
            diffusion_flash_attn=True,
            verbose=False,
        )

    def draw_image(seed: int) -> bool:
        (image,) = model.generate_image(
            prompt, cfg_scale=1, sample_method="lcm", sample_steps=INFERENCE_STEPS, seed=seed
        )
        return checker.is_flagged(image)

    return draw_image
