"""Supervised fine-tuning with LLaMS's joint generation and prediction loss (equation 5)."""

from collections.abc import Iterator
from random import Random
from typing import Literal, NamedTuple

import torch
from pydantic import BaseModel, Field

from storybook.errors import StorybookError
from storybook.settings import read_settings

from ..data.image_validation import ImageValidator
from ..data.records import Record, read_records
from ..training.lora import LoraObjective
from ..training.options import LoraOptions
from ..training.trainer import Batch, Metrics, Trainer
from ..training.turns import Turn, build_caption_turn, iterate_rewrite_turns, iterate_story_turns


class Options(LoraOptions):
    generation_weight: float = Field(default=0.7, gt=0)
    """λg: loss weight of generating the story from all its images."""
    prediction_weight: float = Field(default=0.3, ge=0)
    """λp: loss weight of generating it from the first k images, with k uniform."""
    tasks: Literal["sampled", "both"] = "sampled"
    """sampled draws one task per story by weight: the same expected loss at half the cost."""
    note_weight: float = Field(default=0, ge=0)
    """Loss weight of generating each distinct image's note (its caption). 0 disables it."""
    notes_stand_in: bool = False
    """If a record's images are unreadable, train on its notes instead of skipping it."""


class SftExample(BaseModel):
    record: Record
    note_only: bool = False


class _Task(NamedTuple):
    name: str
    weight: float
    turns: list[Turn]


def run(options: Options) -> None:
    trainer = Trainer(options, read_settings())
    splits = trainer.prepare_splits(_iterate_examples(options), SftExample)
    trainer.fit(SftObjective(options, trainer), splits)


class SftObjective(LoraObjective[Options]):
    stage = "sft"

    def compute_loss(self, batch: Batch[SftExample]) -> list[Metrics]:
        """Weight each task's mean negative log-likelihood per reply token."""
        batch_tasks = [list(self._iterate_tasks(example, rng)) for example, rng in batch]
        batch_log_probs = self.model([[task.turns for task in tasks] for tasks in batch_tasks])
        metrics = []
        for tasks, log_probs in zip(batch_tasks, batch_log_probs, strict=True):
            losses = {task.name: -lp.mean() for task, lp in zip(tasks, log_probs, strict=True)}
            loss = torch.stack([task.weight * losses[task.name] for task in tasks]).sum()
            metrics.append({"loss": loss, **losses})
        return metrics

    def _iterate_tasks(self, example: SftExample, rng: Random) -> Iterator[_Task]:
        record, image_directory = example.record, self.options.images
        if example.note_only:
            page = record.pages[0]
            turn = build_caption_turn(image_directory / str(page.image), page.note)
            yield _Task("note", self.options.note_weight, [turn])
            return
        for image_count, weight in sample_tasks(self.options, record, rng).items():
            arguments = record, image_directory, image_count
            turns = list(iterate_story_turns(*arguments, template_name=self.template_name))
            turns += iterate_rewrite_turns(*arguments, template_name=self.template_name)
            yield _Task("generation" if image_count is None else "prediction", weight, turns)


def sample_tasks(options: Options, record: Record, rng: Random) -> dict[int | None, float]:
    """Return {visible image count: loss weight}. A count of None means all images."""
    total_weight = options.generation_weight + options.prediction_weight
    # A diary must not invent events, so it has no prediction task.
    if record.kind == "diary" or len(record.pages) == 1 or not options.prediction_weight:
        return {None: total_weight}
    image_count = rng.randrange(1, len(record.pages))
    if options.tasks == "both":
        return {None: options.generation_weight, image_count: options.prediction_weight}
    is_prediction = rng.random() * total_weight < options.prediction_weight
    return {image_count if is_prediction else None: total_weight}


def _iterate_examples(options: Options) -> Iterator[tuple[Record, SftExample]]:
    captioned_images: set[str] = set()
    for record in ImageValidator(options.images).filter_records(
        read_records(options.data), fall_back_to_notes=options.notes_stand_in
    ):
        page_count = len(record.pages)
        if (number := max((rewrite.page for rewrite in record.rewrites), default=0)) > page_count:
            raise StorybookError(f"{record.id} rewrites page {number}, but has {page_count} pages.")
        if any(page.text for page in record.pages):
            yield record, SftExample(record=record)
        for page in record.pages if options.note_weight else ():
            if page.image and page.note and page.image not in captioned_images:
                captioned_images.add(page.image)
                yield record, SftExample(record=Record(id=record.id, pages=(page,)), note_only=True)
