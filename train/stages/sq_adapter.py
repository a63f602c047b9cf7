"""SQ-Adapter training (LLaMS section 4.2) on albums, with Stable Diffusion frozen."""

import logging
from collections.abc import Iterator
from pathlib import Path
from random import Random
from typing import Annotated

import torch
from diffusers import DDPMScheduler, UNet2DConditionModel
from PIL import ImageOps
from pydantic import BaseModel, Field
from torch import Tensor

from storybook.illustrator import components, model_files, sq_checkpoint
from storybook.runtime.pretrained import load_pretrained
from storybook.settings import read_settings

from ..data.image_validation import ImageValidator
from ..data.records import Record, get_scene_text, read_records
from ..inference.feature_cache import FeatureCache, Tensors
from ..training import diffusion_loss
from ..training.checkpoints import build_manifest
from ..training.options import MUTABLE_ON_RESUME, TrainerOptions
from ..training.trainer import Batch, Metrics, Trainer

logger = logging.getLogger(__name__)


class Options(TrainerOptions):
    model: str = Field(default_factory=lambda: read_settings().diffusion_model)
    """Stable Diffusion 1.5 model: a Hub id or a directory. Default: STORYBOOK_DIFFUSION_MODEL."""
    ip_adapter: str = Field(default_factory=lambda: read_settings().ip_adapter)
    """Source of the initial weights and the image encoder. Default: STORYBOOK_IP_ADAPTER."""
    parent: Path | None = None
    """A trained SQ-Adapter to initialize from, instead of IP-Adapter."""
    learning_rate: float = Field(default=1e-4, gt=0)
    """Peak learning rate of the cosine schedule."""
    checkpoint_every: Annotated[int, MUTABLE_ON_RESUME] = Field(default=200, ge=1)
    """Steps between checkpoints."""
    resolution: int = Field(default=512, ge=64, multiple_of=64)
    """Size in pixels of the square crop."""
    context: int = Field(default=8, ge=1)
    """Maximum number of an album's other images to condition on."""
    gradient_checkpointing: Annotated[bool, MUTABLE_ON_RESUME] = False
    """Recompute activations in the backward pass to save memory."""


class DiffusionExample(BaseModel):
    images: list[str]
    target: int
    """Index in `images` of the image to denoise."""
    text: str


def run(options: Options) -> None:
    components.silence_libraries()
    trainer = Trainer(options, read_settings())
    parent_path = options.parent and sq_checkpoint.find_checkpoint(options.parent, options.model)
    splits = trainer.prepare_splits(_iterate_examples(options), DiffusionExample)
    trainer.fit(SqAdapterObjective(options, trainer, parent_path), splits)


class SqAdapterObjective:
    def __init__(self, options: Options, trainer: Trainer, parent_path: Path | None = None) -> None:
        device, dtype = trainer.device, trainer.dtype
        self._options, self._device = options, device
        directory = model_files.download_checkpoint(options.model, with_vae=True)
        ip_directory = model_files.download_ip_adapter(options.ip_adapter)
        unet = load_pretrained(UNet2DConditionModel, directory / "unet", device, dtype)
        if options.gradient_checkpointing:
            unet.enable_gradient_checkpointing()
        torch.manual_seed(options.seed)
        embedding_size = components.ImageEncoder.embedding_size(ip_directory)
        self.model = diffusion_loss.Denoiser(unet, embedding_size)
        adapter = self.model.adapter.to(device)
        if parent_path:
            sq_checkpoint.load_checkpoint(adapter, parent_path)
        else:
            sq_checkpoint.initialize_from_ip_adapter(adapter, ip_directory / model_files.IP_ADAPTER)
        self._scheduler = DDPMScheduler.from_pretrained(directory / "scheduler")
        self._text_encoder = components.TextEncoder(directory, device, dtype)
        self._image_encoder = components.ImageEncoder(ip_directory, device, dtype)
        self._vae = components.Autoencoder(directory / "vae", device, dtype, tiny=False)
        cache_directory = trainer.cache_directory
        encoder_directory = ip_directory / model_files.IMAGE_ENCODER
        self._embeddings = FeatureCache(cache_directory, encoder_directory, dtype)
        self._latents = FeatureCache(cache_directory, directory / "vae", dtype, options.resolution)
        parent_name = str(options.parent or options.ip_adapter)
        self._manifest = build_manifest(
            options, "sq-adapter", options.model, directory, parent_name
        )

    def compute_loss(self, batch: Batch[DiffusionExample]) -> list[Metrics]:
        inputs = [self._sample_inputs(example, rng) for example, rng in batch]
        latents, texts, contexts, generators = zip(*inputs, strict=True)
        conditioning = self.model.encode_conditioning(self._text_encoder(texts), contexts)
        losses = diffusion_loss.compute_denoising_loss(
            self.model.unet, self._scheduler, torch.cat(latents), conditioning, generators
        )
        return [{"loss": loss} for loss in losses]

    def save(self, output_directory: Path) -> None:
        sq_checkpoint.save_checkpoint(self.model.adapter, output_directory, self._manifest)

    def _sample_inputs(
        self, example: DiffusionExample, rng: Random
    ) -> tuple[Tensor, str, Tensor, torch.Generator]:
        """Return (latents, text, context embeddings, noise generator), after condition dropout."""
        paths = [self._options.images / image for image in example.images]
        target_path = paths[example.target]
        target_image = example.images[example.target]
        candidates = [index for index, image in enumerate(example.images) if image != target_image]
        indices = diffusion_loss.sample_context_images(candidates, self._options.context, rng)
        features = [self._embeddings.get_or_compute(paths[i], self._embed_image) for i in indices]
        context = torch.stack([tensors["embedding"] for tensors in features]).to(self._device)
        use_text, use_images = diffusion_loss.sample_condition_mask(rng)
        return (
            self._latents.get_or_compute(target_path, self._encode_vae)["latents"].to(self._device),
            example.text if use_text else "",
            context if use_images else torch.zeros_like(context[:1]),
            torch.Generator().manual_seed(rng.getrandbits(63)),
        )

    def _embed_image(self, path: Path) -> Tensors:
        return {"embedding": self._image_encoder(components.read_image(path)).float()}

    def _encode_vae(self, path: Path) -> Tensors:
        image = ImageOps.fit(components.read_image(path), (self._options.resolution,) * 2)
        return {"latents": self._vae.encode(components.image_to_tensor(image)).contiguous()}


def _iterate_examples(options: Options) -> Iterator[tuple[Record, DiffusionExample]]:
    skipped_count = 0
    for record in ImageValidator(options.images).filter_records(read_records(options.data)):
        pages = [page for page in record.pages if page.image]
        images = [str(page.image) for page in pages]
        if len(set(images)) < 2:
            skipped_count += 1
            continue
        for index, text in enumerate(map(get_scene_text, pages)):
            yield record, DiffusionExample(images=images, target=index, text=text)
    if skipped_count:
        logger.warning("Records skipped for having fewer than 2 images: %d.", skipped_count)
