"""The optimization loop shared by the training stages.

A step's examples and random draws depend only on the seed and the step number, so a resumed run
matches an uninterrupted one, and several processes match one.
"""

import json
import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, count, islice
from pathlib import Path
from random import Random
from statistics import fmean
from typing import Protocol

import numpy as np
import torch
import transformers
from pydantic import BaseModel
from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from storybook.errors import StorybookError
from storybook.files import write_atomically
from storybook.runtime import hardware
from storybook.settings import Settings

from ..data.records import Record
from ..data.splits import JsonlDataset, Splits, read_splits, write_splits
from .checkpoints import Checkpoint
from .distributed import ProcessGroup
from .options import TrainerOptions

MAX_GRADIENT_NORM = 1.0

logger = logging.getLogger(__name__)

type Batch[Example] = Sequence[tuple[Example, Random]]
"""Each example has its own RNG, so its loss does not depend on the rest of the batch."""
type Metrics = dict[str, torch.Tensor]
"""One example's "loss", and any other scalars to log."""


class Objective[Example](Protocol):
    @property
    def model(self) -> torch.nn.Module:
        """The module whose parameters with `requires_grad` are optimized and checkpointed."""

    def compute_loss(self, batch: Batch[Example]) -> list[Metrics]:
        """Return each example's metrics from one forward pass, which FSDP ranks run in lockstep."""

    def save(self, output_directory: Path) -> None:
        """Write the current weights in the format that the app loads."""


class Trainer:
    def __init__(self, options: TrainerOptions, settings: Settings) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        self.options = options
        self.run_directory = options.output / "run"
        self.cache_directory = settings.cache if options.cache_features else None
        self.processes = ProcessGroup(hardware.select_device(settings.device))
        self.device = self.processes.device
        has_bf16 = hardware.get_compute_dtype(self.device) == torch.bfloat16
        self.dtype = torch.bfloat16 if has_bf16 and options.precision == "auto" else torch.float32
        self._checkpoint = Checkpoint(self.run_directory, options)
        if options.batch_size % self.processes.world_size:
            raise StorybookError(
                f"batch_size={options.batch_size} is not divisible by the process count, "
                f"{self.processes.world_size}."
            )

    def prepare_splits[Example: BaseModel](
        self, examples: Iterable[tuple[Record, Example]], example_class: type[Example]
    ) -> Splits[Example]:
        """Snapshot `examples` into the run directory. A resumed run reads its snapshot instead."""
        if self._checkpoint.path.is_file():
            self._checkpoint.check_options()
            if self.processes.is_main:
                logger.info("Resuming %s with its original data.", self.options.output)
        elif self.processes.is_main:
            write_splits(examples, self.run_directory, self.options.held_out)
            self._checkpoint.save_options()
        self.processes.barrier()
        return read_splits(self.run_directory, example_class)

    def fit[Example: BaseModel](
        self, objective: Objective[Example], splits: Splits[Example], *, save_latest: bool = True
    ) -> None:
        """Train from the last checkpoint, then write the weights and `report.json`.

        With `save_latest`, each checkpoint also saves the weights to `run/latest`.
        """
        options, is_main = self.options, self.processes.is_main
        parameters = {n: p for n, p in objective.model.named_parameters() if p.requires_grad}
        optimizer = torch.optim.AdamW(
            parameters.values(), weight_decay=options.weight_decay, fused=True
        )
        if self._checkpoint.path.is_file():
            start_step, report = self._checkpoint.restore(parameters, optimizer)
        else:
            start_step = 0
            report = {"examples": len(splits.train), "held_out": len(splits.held_out)}
            report["processes"] = self.processes.world_size
            report["before"] = self._evaluate(objective, splits.held_out, 0)
        total_steps = math.ceil(len(splits.train) * options.epochs / options.batch_size)
        last_step = min(total_steps, options.stop_at_step or total_steps)
        if start_step > last_step:
            raise StorybookError(f"stop_at_step={last_step}, but the run is at step {start_step}.")
        indices = iterate_indices(len(splits.train), options.seed, start_step * options.batch_size)
        log_directory = self.run_directory / "tensorboard"
        tensorboard = SummaryWriter(log_directory, purge_step=start_step + 1) if is_main else None
        steps = range(start_step + 1, last_step + 1)
        progress_bar = tqdm(steps, total=last_step, initial=start_step, disable=not is_main)
        for step in progress_bar:
            learning_rate = compute_learning_rate(step, total_steps, options)
            optimizer.param_groups[0]["lr"] = learning_rate
            step_indices = list(islice(indices, options.batch_size))
            means = self._run_step(objective, splits.train, step_indices, optimizer)
            progress_bar.set_postfix(means, refresh=False)
            scalars = {f"train/{n}": v for n, v in {**means, "rate": learning_rate}.items()}
            if step == last_step or (options.measure_every and step % options.measure_every == 0):
                report["after"] = self._evaluate(objective, splits.held_out, step)
                scalars |= {f"held-out/{name}": mean for name, mean in report["after"].items()}
            if tensorboard:
                for name, value in scalars.items():
                    tensorboard.add_scalar(name, value, step)
                if step in (1, last_step) or step % options.checkpoint_every == 0:
                    tensorboard.flush()
                    self._checkpoint.save(parameters, optimizer, step, report)
                    if save_latest:
                        objective.save(self.run_directory / "latest")
        if tensorboard:
            tensorboard.close()
            write_atomically(options.output / "report.json", json.dumps(report, indent=2).encode())
            objective.save(options.output)

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, self.dtype == torch.bfloat16)

    def _run_step[Example: BaseModel](
        self,
        objective: Objective[Example],
        dataset: JsonlDataset[Example],
        indices: list[tuple[int, int]],
        optimizer: torch.optim.Optimizer,
    ) -> dict[str, float]:
        """Accumulate this rank's share of `indices`, update, and return the mean metrics."""
        local_examples = (
            (dataset[index], Random(f"{self.options.seed}/{epoch}/{index}"))
            for epoch, index in indices[self.processes.rank :: self.processes.world_size]
        )
        rows = []
        for micro_batch in batched(local_examples, self.options.micro_batch_size):
            with self.autocast():
                metrics = objective.compute_loss(micro_batch)
            (torch.stack([row["loss"] for row in metrics]).sum() / len(indices)).backward()
            rows += _convert_to_floats(metrics)
        parameters = optimizer.param_groups[0]["params"]
        self.processes.all_reduce_gradients(parameters)
        if not (norm := torch.nn.utils.clip_grad_norm_(parameters, MAX_GRADIENT_NORM)).isfinite():
            raise StorybookError(
                f"Training diverged: the gradient norm is {norm}. "
                f"Restart with a learning_rate below {self.options.learning_rate}."
            )
        optimizer.step()
        optimizer.zero_grad()
        return _compute_means(self.processes.all_gather(rows))

    def _evaluate[Example: BaseModel](
        self, objective: Objective[Example], dataset: JsonlDataset[Example], step: int
    ) -> dict[str, float]:
        def evaluate_batch(indices: Sequence[int]) -> list[dict[str, float]]:
            batch = [(dataset[index], Random(index)) for index in indices]
            return _convert_to_floats(objective.compute_loss(batch))

        batches = list(batched(range(len(dataset)), self.options.micro_batch_size))
        with torch.no_grad(), self.autocast():
            results = self.processes.map(evaluate_batch, batches, "Held out")
        means = _compute_means([row for rows in results for row in rows])
        if means and self.processes.is_main:
            summary = ", ".join(f"{name} {mean:.4f}" for name, mean in means.items())
            logger.info("\nStep %d, %d held out: %s", step, len(dataset), summary)
        return means


def iterate_indices(example_count: int, seed: int, offset: int) -> Iterator[tuple[int, int]]:
    """Yield (epoch, example_index) indefinitely, skipping the first `offset` pairs."""
    first_epoch, skip_count = divmod(offset, example_count)
    for epoch in count(first_epoch):
        # Seeded by epoch, so a resumed run reproduces the order without saved RNG state.
        permutation = np.random.default_rng([seed, epoch]).permutation(example_count)
        start_index = skip_count if epoch == first_epoch else 0
        yield from ((epoch, int(index)) for index in permutation[start_index:])


def compute_learning_rate(step: int, total_steps: int, options: TrainerOptions) -> float:
    """Return the rate for 1-based `step`: linear warmup, then cosine decay. Always positive."""
    warmup_steps = math.ceil(options.warmup * total_steps)
    if step <= warmup_steps:
        return options.learning_rate * step / warmup_steps
    cosine = math.cos(math.pi * (step - warmup_steps - 1) / (total_steps - warmup_steps))
    return options.learning_rate * (1 + cosine) / 2


def _convert_to_floats(metrics: list[Metrics]) -> list[dict[str, float]]:
    return [{name: value.item() for name, value in row.items()} for row in metrics]


def _compute_means(rows: list[dict[str, float]]) -> dict[str, float]:
    """Average each metric over the rows that have it."""
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: fmean(row[name] for row in rows if name in row) for name in names}
