"""Stable Diffusion's frozen text encoder, image encoder and VAE, for inference and training."""

from collections.abc import Sequence
from pathlib import Path

import diffusers
import numpy as np
import torch
import transformers
from PIL import Image
from torch import Tensor
from transformers import CLIPImageProcessor, CLIPTextModel, CLIPTokenizer
from transformers import CLIPVisionModelWithProjection as CLIPVision

from storybook.illustrator.model_files import IMAGE_ENCODER
from storybook.photos import read_photo
from storybook.runtime.pretrained import load_pretrained

_MAX_IMAGE_SIZE_PIXELS = 1024


def silence_libraries() -> None:
    for library in (diffusers, transformers):
        library.utils.logging.set_verbosity_error()
        library.utils.logging.disable_progress_bar()


def read_image(path: Path) -> Image.Image:
    return read_photo(path, _MAX_IMAGE_SIZE_PIXELS).image


def image_to_tensor(image: Image.Image) -> Tensor:
    """Return [1, 3, height, width] with values in [-1, 1]."""
    return torch.from_numpy(np.array(image)).permute(2, 0, 1)[None] / 127.5 - 1


def tensor_to_image(pixels: Tensor) -> Image.Image:
    levels = ((pixels[0].float() + 1) * 127.5).round().clamp(0, 255)
    return Image.fromarray(levels.permute(1, 2, 0).byte().cpu().numpy())


class TextEncoder:
    def __init__(self, checkpoint: Path, device: torch.device, dtype: torch.dtype) -> None:
        self.tokenizer = CLIPTokenizer.from_pretrained(checkpoint / "tokenizer")
        self.model = load_pretrained(CLIPTextModel, checkpoint / "text_encoder", device, dtype)

    def __call__(self, prompts: Sequence[str]) -> Tensor:
        """Return hidden states of shape [len(prompts), 77, hidden_size]."""
        tokens = self.tokenizer(
            list(prompts), padding="max_length", truncation=True, return_tensors="pt"
        )
        states: Tensor = self.model(tokens.input_ids.to(self.model.device)).last_hidden_state
        return states


class ImageEncoder:
    """IP-Adapter's CLIP vision model, whose embeddings are the SQ-Adapter's input."""

    def __init__(self, ip_adapter: Path, device: torch.device, dtype: torch.dtype) -> None:
        self.processor = CLIPImageProcessor()
        self.model = load_pretrained(CLIPVision, ip_adapter / IMAGE_ENCODER, device, dtype)

    @staticmethod
    def embedding_size(ip_adapter: Path) -> int:
        config = transformers.CLIPVisionConfig.from_pretrained(ip_adapter / IMAGE_ENCODER)
        return int(config.projection_dim)

    def __call__(self, image: Image.Image) -> Tensor:
        pixels = self.processor(image, return_tensors="pt").pixel_values
        embedding: Tensor = self.model(pixels.to(self.model.device, self.model.dtype)).image_embeds
        return embedding[0]


class Autoencoder:
    """Converts between pixels and latents, with TAESD if `tiny` and otherwise a full VAE."""

    def __init__(self, path: Path, device: torch.device, dtype: torch.dtype, tiny: bool) -> None:
        model_class = diffusers.AutoencoderTiny if tiny else diffusers.AutoencoderKL
        self.model = load_pretrained(model_class, path, device, dtype)
        self.model.to(memory_format=torch.channels_last)
        self.tiny = tiny

    def encode(self, pixels: Tensor) -> Tensor:
        encoded = self.model.encode(pixels.to(self.model.device, self.model.dtype))
        latents: Tensor = encoded.latents if self.tiny else encoded.latent_dist.mode()
        return latents.float() * float(self.model.config.scaling_factor)

    def decode(self, latents: Tensor) -> Tensor:
        scaled = latents / self.model.config.scaling_factor
        pixels: Tensor = self.model.decode(scaled.to(self.model.dtype)).sample
        return pixels
