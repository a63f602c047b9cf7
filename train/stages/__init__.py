"""The stage registry. Stages are imported lazily, because most of them import torch."""

import importlib
from collections.abc import Mapping
from types import ModuleType

from pydantic import ValidationError

from storybook.errors import StorybookError, format_validation_error

from ..options import StageOptions

STAGES = {
    "import": ("import_dataset", "Convert a dataset, albums or your library to records."),
    "captions": ("captions", "Caption each image."),
    "topics": ("topics", "Assign a topic to each story."),
    "rewrite": ("rewrite", "Rewrite each story with a teacher model."),
    "check": ("check", "Report the coverage and defects of a set of records."),
    "projector": ("projector", "Join a vision encoder to a language model, and train the MLP."),
    "sft": ("sft", "Train a LoRA adapter to write and predict stories."),
    "sample": ("sample", "Generate several samples of each story."),
    "preferences": ("preferences", "Rank the samples, and pair the best with the worst."),
    "dpo": ("dpo", "Train an adapter on preference pairs."),
    "sq-adapter": ("sq_adapter", "Train the illustrator's style adapter."),
    "evaluate": ("evaluate", "Evaluate a writer, and write a report."),
    "evaluate-pictures": ("evaluate_pictures", "Evaluate an illustrator."),
}
"""Maps a command to its module name and description."""
TRAINING_STAGES = ("projector", "sft", "dpo", "sq-adapter")
"""The stages that support distributed execution."""


def load_stage(name: str) -> ModuleType:
    if name not in STAGES:
        raise StorybookError(f"There is no stage {name!r}. Choose from {', '.join(STAGES)}.")
    return importlib.import_module(f".{STAGES[name][0]}", __package__)


def read_options(stage_name: str, values: Mapping[str, object]) -> StageOptions:
    """Validate `values` against the stage's `Options` class."""
    try:
        options: StageOptions = load_stage(stage_name).Options.model_validate(values)
    except ValidationError as error:
        raise StorybookError(f"{stage_name}: {format_validation_error(error)}") from None
    return options
