"""Projector pre-training (StoryLLaVA 3.4.1), with the vision tower and language model frozen."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import torch
from pydantic import BaseModel, Field

from storybook.runtime.hub import download_model
from storybook.settings import read_settings
from storybook.writer.loader import MODEL_FILES
from storybook.writer.prompt_encoder import EncodedImage

from ..data.image_validation import ImageValidator
from ..data.records import Record, read_records
from ..inference.feature_cache import CachingEncoder
from ..training.checkpoints import build_manifest
from ..training.likelihood import LogProbabilityModel
from ..training.llava_builder import build_llava_model
from ..training.options import TrainerOptions
from ..training.trainer import Batch, Metrics, Trainer
from ..training.turns import build_caption_turn


class Options(TrainerOptions):
    vision_model: str = "google/siglip-base-patch16-224"
    """A SigLIP model: a Hub id or a directory."""
    language_model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    """A language model with a chat template: a Hub id or a directory."""
    learning_rate: float = Field(default=1e-3, gt=0)
    """Peak learning rate of the cosine schedule."""


class CaptionExample(BaseModel):
    image: str
    text: str


def run(options: Options) -> None:
    trainer = Trainer(options, read_settings())
    splits = trainer.prepare_splits(_iterate_examples(options), CaptionExample)
    # `save` writes the whole model, which is too large to repeat at each checkpoint.
    trainer.fit(ProjectorObjective(options, trainer), splits, save_latest=False)


class _ProjectingEncoder(CachingEncoder):
    """Caches the frozen tower's features, and applies the trainable `projector` at each use."""

    projector: torch.nn.Module

    def embed(self, ids: Sequence[int], images: Sequence[EncodedImage] = ()) -> torch.Tensor:
        device = self.model.device
        projected = [replace(i, features=self.projector(i.features.to(device))) for i in images]
        return super().embed(ids, projected)


class ProjectorObjective:
    def __init__(self, options: Options, trainer: Trainer) -> None:
        self._image_directory, self._dtype = options.images, trainer.dtype
        vision_directory = download_model(options.vision_model, MODEL_FILES)
        language_directory = download_model(options.language_model, MODEL_FILES)
        torch.manual_seed(options.seed)
        llava, processor = build_llava_model(vision_directory, language_directory, trainer.dtype)
        llava.requires_grad_(False).to(trainer.device)
        self.model = llava.model.multi_modal_projector.requires_grad_(True)
        llava.model.multi_modal_projector = torch.nn.Identity()
        encoder = _ProjectingEncoder(llava, processor, vision_directory, trainer.cache_directory)
        encoder.projector = self.model
        self._llava, self._processor = llava, processor
        self._log_probability_model = LogProbabilityModel(encoder)
        self._manifest = build_manifest(
            options, "projector", options.language_model, language_directory, parent=None
        )

    def compute_loss(self, batch: Batch[CaptionExample]) -> list[Metrics]:
        turns = [build_caption_turn(self._image_directory / e.image, e.text) for e, _ in batch]
        batch_log_probs = self._log_probability_model([[[turn]] for turn in turns])
        return [{"loss": -log_probs.mean()} for (log_probs,) in batch_log_probs]

    def save(self, output_directory: Path) -> None:
        self._llava.model.multi_modal_projector = deepcopy(self.model).to(self._dtype)
        self._llava.save_pretrained(output_directory)
        self._llava.model.multi_modal_projector = torch.nn.Identity()
        self._processor.save_pretrained(output_directory)
        self._manifest.save(output_directory)


def _iterate_examples(options: Options) -> Iterator[tuple[Record, CaptionExample]]:
    for record in ImageValidator(options.images).filter_records(read_records(options.data)):
        for page in record.pages:
            if page.image and (text := page.note or page.caption or page.text):
                yield record, CaptionExample(image=page.image, text=text)
