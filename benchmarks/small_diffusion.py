"""A diffusion model of 32-pixel pictures, small enough to train on one core in minutes.

`sq_evidence` uses it to test whether the SQ-Adapter learns. It is not an illustrator.
"""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

import torch
from diffusers import DDIMScheduler, UNet2DConditionModel
from PIL import Image, ImageOps
from torch import Tensor, nn
from tqdm import trange
from transformers import (
    AutoModel,
    AutoTokenizer,
    SiglipVisionModel,
    get_cosine_schedule_with_warmup,
)

from storybook.illustrator.components import image_to_tensor, tensor_to_image
from storybook.photos import read_photo
from storybook.runtime import hardware
from storybook.runtime.hub import download_model
from storybook.runtime.pretrained import load_pretrained
from train.data.records import Record
from train.training.diffusion_loss import (
    Denoiser,
    compute_denoising_loss,
    sample_condition_mask,
    sample_context_images,
)

CPU = torch.device("cpu")
IMAGE_SIZE_PIXELS = 32
TEXT_HIDDEN_SIZE = 128
BATCH_SIZE = 16
MAX_CONTEXT_IMAGES = 6
_UNSHUFFLE_FACTOR = 2
"""Pixel unshuffling replaces the VAE."""
_FEATURE_SIZE_PIXELS = 64
_MODEL_FILES = ["*config.json", "tokenizer.json", "model.safetensors"]


@dataclass(frozen=True)
class EncodedBook:
    """Each tensor has one row per page."""

    record: Record
    latents: Tensor
    text: Tensor
    features: Tensor


class BookEncoder:
    """Encodes pages with SigLIP and MiniLM, which replace CLIP's encoders."""

    def __init__(self, image_directory: Path) -> None:
        self._image_directory = image_directory
        siglip = download_model("google/siglip-base-patch16-224", _MODEL_FILES)
        self._vision = load_pretrained(
            SiglipVisionModel, siglip, CPU, hardware.get_compute_dtype(CPU)
        )
        minilm = download_model("sentence-transformers/all-MiniLM-L6-v2", _MODEL_FILES)
        self._tokenizer = AutoTokenizer.from_pretrained(minilm)
        self._language = load_pretrained(AutoModel, minilm, CPU, hardware.get_compute_dtype(CPU))

    def encode_text(self, texts: list[str]) -> Tensor:
        tokens = self._tokenizer(
            texts, padding="max_length", truncation=True, max_length=16, return_tensors="pt"
        )
        states: Tensor = self._language(**tokens).last_hidden_state[..., :TEXT_HIDDEN_SIZE].float()
        return nn.functional.layer_norm(states, [TEXT_HIDDEN_SIZE])

    def encode_book(self, record: Record) -> EncodedBook:
        images = [
            read_photo(self._image_directory / str(page.image), 160).image for page in record.pages
        ]
        small_pixels, feature_pixels = (
            torch.cat(
                [
                    image_to_tensor(ImageOps.fit(image, (size_pixels, size_pixels)))
                    for image in images
                ]
            )
            for size_pixels in (IMAGE_SIZE_PIXELS, _FEATURE_SIZE_PIXELS)
        )
        vision_output = self._vision(
            feature_pixels.to(self._vision.dtype), interpolate_pos_encoding=True
        )
        text = self.encode_text([page.text for page in record.pages])
        return EncodedBook(
            record,
            nn.PixelUnshuffle(_UNSHUFFLE_FACTOR)(small_pixels),
            text,
            vision_output.pooler_output.float(),
        )


class SmallDenoiser(nn.Module):
    """A UNet that is trained alone, and then frozen under an SQ-Adapter."""

    def __init__(self, unet: Any, scheduler: Any) -> None:
        super().__init__()
        self.unet, self.scheduler = unet, scheduler
        self.denoiser: Denoiser | None = None

    def add_adapter(self, embedding_size: int) -> None:
        self.denoiser = Denoiser(self.unet, embedding_size)

    def encode_conditioning(self, text: Tensor, contexts: Sequence[Tensor]) -> Any:
        return self.denoiser.encode_conditioning(text, contexts) if self.denoiser else text

    def forward(
        self, latents: Tensor, text: Tensor, contexts: Sequence[Tensor], rng: torch.Generator
    ) -> Tensor:
        conditioning = self.encode_conditioning(text, contexts)
        return compute_denoising_loss(self.unet, self.scheduler, latents, conditioning, [rng])


def create_model() -> SmallDenoiser:
    unet: Any = UNet2DConditionModel(
        in_channels=3 * _UNSHUFFLE_FACTOR**2,
        out_channels=3 * _UNSHUFFLE_FACTOR**2,
        block_out_channels=(32, 64, 64),
        down_block_types=("DownBlock2D", "CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D", "UpBlock2D"),
        layers_per_block=1,
        norm_num_groups=8,
        attention_head_dim=2,
        cross_attention_dim=TEXT_HIDDEN_SIZE,
    )
    # With epsilon prediction, a model trained this briefly misses an image's mean color.
    scheduler = DDIMScheduler(
        beta_schedule="squaredcos_cap_v2",
        prediction_type="v_prediction",
        timestep_spacing="trailing",
    )
    return SmallDenoiser(unet.to(memory_format=torch.channels_last), scheduler)


def create_autocast() -> Any:
    return torch.autocast("cpu", enabled=hardware.get_compute_dtype(CPU) == torch.bfloat16)


def train_model(
    model: SmallDenoiser,
    books: Sequence[EncodedBook],
    empty_text: Tensor,
    steps: int,
    compute_validation_loss: Callable[[], float],
) -> None:
    """Train the unfrozen parameters for `steps`, and keep the best of eight checkpoints."""
    random, generator = Random(steps), torch.Generator().manual_seed(steps)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, 5e-4 if model.denoiser else 2e-3, fused=True)
    schedule = get_cosine_schedule_with_warmup(optimizer, steps // 30, steps)
    best: tuple[float, dict[str, Tensor]] = (float("inf"), {})
    for step in (progress_bar := trange(1, steps + 1, mininterval=20)):
        examples = [
            _sample_example(book, empty_text, random)
            for book in random.choices(books, k=BATCH_SIZE)
        ]
        latents, texts, contexts = map(list, zip(*examples, strict=True))
        with create_autocast():
            loss = model(torch.stack(latents), torch.stack(texts), contexts, generator).mean()
        loss.backward()
        nn.utils.clip_grad_norm_(weights, 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        if step % max(1, steps // 8) == 0:
            loss_value = compute_validation_loss()
            progress_bar.write(f"Step {step}: validation loss {loss_value:.4f}")
            if loss_value < best[0]:
                best = (loss_value, copy.deepcopy(model.state_dict()))
    model.load_state_dict(best[1])


def _sample_example(
    book: EncodedBook, empty_text: Tensor, random: Random
) -> tuple[Tensor, Tensor, Tensor]:
    pages = list(range(len(book.latents)))
    target = pages.pop(random.randrange(len(pages)))
    context = book.features[sample_context_images(pages, MAX_CONTEXT_IMAGES, random)]
    keeps_text, keeps_pictures = sample_condition_mask(random)
    return (
        book.latents[target],
        book.text[target] if keeps_text else empty_text,
        context if keeps_pictures else torch.zeros_like(context[:1]),
    )


@torch.no_grad()
def sample_images(
    model: SmallDenoiser, text: Tensor, context: Tensor, seed: int
) -> list[Image.Image]:
    """Return one image per row of `text`, from 12 DDIM steps with no guidance."""
    shape = (
        len(text),
        3 * _UNSHUFFLE_FACTOR**2,
        IMAGE_SIZE_PIXELS // _UNSHUFFLE_FACTOR,
        IMAGE_SIZE_PIXELS // _UNSHUFFLE_FACTOR,
    )
    latents = torch.randn(shape, generator=torch.Generator().manual_seed(seed))
    model.scheduler.set_timesteps(12)
    with create_autocast():
        condition = model.encode_conditioning(text, [context] * len(text))
        for timestep in model.scheduler.timesteps:
            velocity = model.unet(latents, timestep, condition).sample.float()
            latents = model.scheduler.step(velocity, timestep, latents).prev_sample
    return decode_latents(latents)


def decode_latents(latents: Tensor) -> list[Image.Image]:
    return [tensor_to_image(pixels[None]) for pixels in nn.PixelShuffle(_UNSHUFFLE_FACTOR)(latents)]
