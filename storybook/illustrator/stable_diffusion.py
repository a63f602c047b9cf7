"""The default illustrator: Stable Diffusion 1.5 with the SQ-Adapter, in four LCM steps."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
from diffusers import LCMScheduler, UNet2DConditionModel
from diffusers.loaders.lora_pipeline import StableDiffusionLoraLoaderMixin
from PIL import Image
from torch import Tensor

from storybook.illustrator import components, sq_checkpoint
from storybook.illustrator.interface import IllustrationRequest
from storybook.illustrator.model_files import IP_ADAPTER, LCM_LORA, StableDiffusionFiles
from storybook.illustrator.precision_fallback import HalfPrecisionError
from storybook.illustrator.preprocessing import compute_image_size, resize_to_area
from storybook.illustrator.prompts import build_clip_prompt
from storybook.illustrator.safety import INFERENCE_STEPS, SafetyChecker, generate_with_retries
from storybook.illustrator.sq_adapter import SQAdapter, build_conditioning
from storybook.illustrator.style_cache import StyleTokenCache, get_embedding_cache
from storybook.illustrator.unet_optimization import optimize_unet
from storybook.runtime.hardware import get_compute_dtype
from storybook.runtime.memory_release import release_unused_memory
from storybook.runtime.pretrained import load_pretrained

PHOTO_STYLE_SCALE = 0.5
NAMED_STYLE_SCALE = 0.25
"""Lower, so that the references determine the setting and the prompt determines the medium."""
REDRAW_STRENGTH = 0.6
VAE_SCALE_FACTOR = 8


class SQIllustrator:
    def __init__(
        self,
        files: StableDiffusionFiles,
        adapter_path: Path | None,
        device: torch.device,
        dtype: torch.dtype,
        *,
        offload_encoders: bool = False,
        quantize: bool = False,
    ) -> None:
        """Without `adapter_path`, the SQ-Adapter is initialized from IP-Adapter.

        With `offload_encoders`, the image encoder and the safety checker run on the CPU.
        `quantize` applies to the UNet, and requires a CPU `device`.
        """
        cpu = torch.device("cpu")
        encoder_placement = (cpu, get_compute_dtype(cpu)) if offload_encoders else (device, dtype)
        adapter_label = "a trained" if adapter_path else "the untrained"
        self.name = f"Stable Diffusion with {adapter_label} SQ-Adapter"
        self.unet = load_pretrained(UNet2DConditionModel, files.checkpoint / "unet", device, dtype)
        _fuse_lora(self.unet, files.lcm_lora)
        feature_size = components.ImageEncoder.embedding_size(files.ip_adapter)
        self.adapter = SQAdapter(self.unet, feature_size)
        if adapter_path:
            sq_checkpoint.load_checkpoint(self.adapter, adapter_path)
        else:
            sq_checkpoint.initialize_from_ip_adapter(self.adapter, files.ip_adapter / IP_ADAPTER)
        self.adapter.to(device, dtype).eval()
        self.unet.to(memory_format=torch.channels_last)
        if quantize:  # Before the other models load, to lower the peak memory.
            optimize_unet(self.unet)
            release_unused_memory()
        embeddings = get_embedding_cache(files.ip_adapter, *encoder_placement)
        self.style_tokens = StyleTokenCache(self.adapter, embeddings)
        self.text_encoder = components.TextEncoder(files.checkpoint, device, dtype)
        vae_path = files.tiny_vae or files.checkpoint / "vae"
        self.autoencoder = components.Autoencoder(vae_path, device, dtype, bool(files.tiny_vae))
        self.safety_checker = SafetyChecker(files.safety_checker, *encoder_placement)
        self.scheduler = LCMScheduler.from_pretrained(files.checkpoint / "scheduler")

    @torch.inference_mode()
    def draw(self, request: IllustrationRequest) -> Image.Image:
        tokenize = self.text_encoder.tokenizer.tokenize
        prompt = build_clip_prompt(request, lambda text: len(tokenize(text)))
        style_tokens = self.style_tokens.get_tokens(request.context_paths)
        conditioning = build_conditioning(self.text_encoder([prompt]), style_tokens)
        scale = PHOTO_STYLE_SCALE if request.style == "photos" else NAMED_STYLE_SCALE
        self.adapter.set_scale(scale if request.context_paths else 0)
        photo_latents = self._encode_photo(request.original) if request.original else None
        run_diffusion = partial(
            self._run_diffusion, conditioning, photo_latents, request.aspect_ratio
        )
        return generate_with_retries(run_diffusion, request, self.safety_checker)

    def _encode_photo(self, path: Path) -> Tensor:
        size_pixels = self.unet.config.sample_size * VAE_SCALE_FACTOR
        image = resize_to_area(components.read_image(path), size_pixels)
        return self.autoencoder.encode(components.image_to_tensor(image))

    def _run_diffusion(
        self,
        conditioning: tuple[Tensor, list[Tensor]],
        photo_latents: Tensor | None,
        aspect_ratio: float,
        generator: torch.Generator,
        on_step: Callable[[int], None],
    ) -> Tensor:
        scheduler, config = self.scheduler, self.unet.config
        strength = 1 if photo_latents is None else REDRAW_STRENGTH
        scheduler.set_timesteps(INFERENCE_STEPS, strength=strength)
        width, height = compute_image_size(aspect_ratio, config.sample_size * VAE_SCALE_FACTOR)
        default_shape = (
            1,
            config.in_channels,
            height // VAE_SCALE_FACTOR,
            width // VAE_SCALE_FACTOR,
        )
        shape = default_shape if photo_latents is None else photo_latents.shape
        latents = torch.randn(shape, generator=generator).to(self.unet.device)
        if photo_latents is not None:
            latents = scheduler.add_noise(photo_latents, latents, scheduler.timesteps[:1])
        for step, timestep in enumerate(scheduler.timesteps, start=1):
            noise = self.unet(latents.to(self.unet.dtype), timestep, conditioning).sample
            latents = scheduler.step(noise.float(), timestep, latents, generator).prev_sample
            on_step(step)
        pixels = self.autoencoder.decode(latents)
        if self.unet.dtype == torch.float16 and not pixels.isfinite().all():
            raise HalfPrecisionError("This GPU gave an invalid picture in half precision.")
        return pixels


def _fuse_lora(unet: Any, directory: Path) -> None:
    weights, alphas = StableDiffusionLoraLoaderMixin.lora_state_dict(
        str(directory), weight_name=LCM_LORA
    )
    unet.load_lora_adapter(weights, prefix="unet", network_alphas=alphas)
    unet.fuse_lora()
    unet.unload_lora()
