"""Direct preference optimization (StoryLLaVA 3.4.3), with the initial adapter as the reference."""

import hashlib
import json
from collections.abc import Sequence
from itertools import batched
from pathlib import Path

import torch
from pydantic import Field
from torch import Tensor

from storybook.errors import StorybookError
from storybook.files import write_atomically
from storybook.settings import read_settings

from ..data.image_validation import ImageValidator
from ..data.jsonl import serialize_line
from ..data.preference_pairs import PreferencePair
from ..data.splits import JsonlDataset
from ..training.lora import LoraObjective
from ..training.options import LoraOptions
from ..training.trainer import Batch, Metrics, Trainer
from ..training.turns import Turn, iterate_story_turns


class Options(LoraOptions):
    parent: str
    """The SFT adapter: the initial policy and the reference. none uses the base model."""
    learning_rate: float = Field(default=5e-5, gt=0)
    """Peak learning rate of the cosine schedule."""
    held_out: float = Field(default=0.1, ge=0, lt=1)
    """Fraction of groups reserved for evaluation."""
    beta: float = Field(default=0.1, gt=0)
    """Strength of the implicit KL penalty against the reference."""
    nll_weight: float = Field(default=0, ge=0)
    """Weight of the chosen version's mean negative log-likelihood per token."""
    per_reply: bool = False
    """Compare each differing title, scene and page separately, in the chosen story's context."""


def run(options: Options) -> None:
    trainer = Trainer(options, read_settings())
    pairs = ((pair.chosen, pair) for pair in PreferencePair.read(options.data))
    valid_pairs = ImageValidator(options.images).filter_items(pairs)
    splits = trainer.prepare_splits(valid_pairs, PreferencePair)
    objective = DpoObjective(options, trainer)
    # The policy equals the reference only until `fit` restores a checkpoint or takes a step.
    objective.precompute_reference(splits.held_out)
    objective.precompute_reference(splits.train)
    trainer.fit(objective, splits)


class DpoObjective(LoraObjective[Options]):
    """Reference log-probabilities are cached on disk, so only one model is ever in memory."""

    stage = "dpo"

    def __init__(self, options: Options, trainer: Trainer) -> None:
        super().__init__(options, trainer)
        self._trainer = trainer
        digest = self.parent and self.parent.compute_digest()
        quantization = "int8" if options.int8 else options.qlora
        key = options.model, digest, quantization, trainer.dtype, options.per_reply
        self._reference_key = repr(key).encode()

    def compute_loss(self, batch: Batch[PreferencePair]) -> list[Metrics]:
        pairs = [pair for pair, _ in batch]
        references = [json.loads(self._get_reference_path(pair).read_bytes()) for pair in pairs]
        results = zip(self.compute_log_probs(pairs), references, strict=True)
        return [self._average_comparisons(*result) for result in results]

    def compute_log_probs(self, pairs: Sequence[PreferencePair]) -> list[list[Tensor]]:
        """Return each pair's per-token log-probabilities, alternately chosen and rejected."""
        return list(self.model(list(map(self._list_turn_groups, pairs))))

    def precompute_reference(self, dataset: JsonlDataset[PreferencePair]) -> None:
        """Cache the current model's summed log-probabilities for the pairs in `dataset`."""

        def cache_batch(indices: Sequence[int]) -> None:
            pairs = [dataset[index] for index in indices]
            for pair, log_probs in zip(pairs, self.compute_log_probs(pairs), strict=True):
                sums = [version.sum().item() for version in log_probs]
                write_atomically(self._get_reference_path(pair), json.dumps(sums).encode())

        # A partly cached batch is recomputed whole, so a resumed run has identical padding.
        uncached_batches = [
            indices
            for indices in batched(range(len(dataset)), self.options.micro_batch_size)
            if not all(self._get_reference_path(dataset[index]).is_file() for index in indices)
        ]
        self._trainer.processes.barrier()
        with torch.no_grad(), self._trainer.autocast():
            self._trainer.processes.map(cache_batch, uncached_batches, "Reference")

    def _list_turn_groups(self, pair: PreferencePair) -> list[list[Turn]]:
        arguments = self.options.images, pair.shown, pair.page, self.template_name
        chosen = list(iterate_story_turns(pair.chosen, *arguments))
        rejected = list(iterate_story_turns(pair.rejected, *arguments))
        if not self.options.per_reply:
            return [chosen, rejected]
        if len(chosen) != len(rejected) or all(
            a.reply == b.reply for a, b in zip(chosen, rejected, strict=True)
        ):
            raise StorybookError(
                f"{pair.id}: per_reply requires two versions with equal numbers of replies, of "
                f"which at least one differs. They have {len(chosen)} and {len(rejected)}."
            )
        return [
            [turn._replace(reply=reply)]
            for turn, other in zip(chosen, rejected, strict=True)
            if turn.reply != other.reply
            for reply in (turn.reply, other.reply)
        ]

    def _average_comparisons(self, log_probs: list[Tensor], reference_sums: list[float]) -> Metrics:
        comparisons = zip(batched(log_probs, 2), batched(reference_sums, 2), strict=True)
        rows = [compute_dpo_loss(self.options, *comparison) for comparison in comparisons]
        return {name: torch.stack([row[name] for row in rows]).mean() for name in rows[0]}

    def _get_reference_path(self, pair: PreferencePair) -> Path:
        digest = hashlib.sha256(self._reference_key + serialize_line(pair)).hexdigest()
        return self._trainer.run_directory / "reference" / f"{digest}.json"


def compute_dpo_loss(
    options: Options, log_probs: Sequence[Tensor], reference_sums: Sequence[float]
) -> Metrics:
    """Return one comparison's metrics. Both sequences are ordered (chosen, rejected)."""
    chosen, rejected = log_probs
    chosen_reward = options.beta * (chosen.sum() - reference_sums[0])
    margin = chosen_reward - options.beta * (rejected.sum() - reference_sums[1])
    return {
        "loss": -torch.nn.functional.logsigmoid(margin) - options.nll_weight * chosen.mean(),
        "margin": margin,
        "accuracy": (margin.sign() + 1) / 2,
        "chosen_reward": chosen_reward,
        "gap": chosen.sum() - rejected.sum(),
    }
