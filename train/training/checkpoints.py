"""A run's checkpoint and recorded options, and the manifest of its result."""

import json
from pathlib import Path
from typing import Any

import torch

from storybook.errors import StorybookError
from storybook.files import atomic_output, write_atomically
from storybook.runtime.manifest import Manifest

from .options import MUTABLE_ON_RESUME, TrainerOptions

type Parameters = dict[str, torch.nn.Parameter]
type Report = dict[str, Any]


class Checkpoint:
    """`checkpoint.pt` and `options.json` in `run_directory`."""

    def __init__(self, run_directory: Path, options: TrainerOptions) -> None:
        self.path = run_directory / "checkpoint.pt"
        self._options_path = run_directory / "options.json"
        fields = type(options).model_fields
        mutable_names = {name for name in fields if MUTABLE_ON_RESUME in fields[name].metadata}
        self._fixed_options = options.model_dump(mode="json", exclude=mutable_names)

    def save_options(self) -> None:
        write_atomically(self._options_path, json.dumps(self._fixed_options, indent=2).encode())

    def check_options(self) -> None:
        """Raise StorybookError if an option that is not MUTABLE_ON_RESUME has changed."""
        for name, saved_value in json.loads(self._options_path.read_bytes()).items():
            if (value := self._fixed_options.get(name, saved_value)) != saved_value:
                raise StorybookError(
                    f"{self.path} was trained with {name}={saved_value} and cannot resume with "
                    f"{name}={value}. Choose another output directory, or delete this one."
                )

    def save(
        self, parameters: Parameters, optimizer: torch.optim.Optimizer, step: int, report: Report
    ) -> None:
        state = {"weights": parameters, "optimizer": optimizer.state_dict()}
        with atomic_output(self.path) as temporary_path, temporary_path.open("wb") as stream:
            torch.save({**state, "step": step, "report": report}, stream)

    def restore(
        self, parameters: Parameters, optimizer: torch.optim.Optimizer
    ) -> tuple[int, Report]:
        """Load `parameters` and `optimizer` in place, and return the saved (step, report)."""
        state = torch.load(self.path, map_location="cpu")
        for name, parameter in parameters.items():
            parameter.detach().copy_(state["weights"][name])
        optimizer.load_state_dict(state["optimizer"])
        return state["step"], state["report"]


def build_manifest(
    options: TrainerOptions, stage: str, base_model: str, model_directory: Path, parent: str | None
) -> Manifest:
    """Describe the result of `stage`. `model_directory` is where `base_model` was loaded from."""
    is_local = model_directory == Path(base_model).expanduser()
    is_writer = stage != "sq-adapter"
    return Manifest(
        kind="writer" if is_writer else "sq-adapter",
        stage=stage,
        base_model=str(model_directory.resolve()) if is_local else base_model,
        base_revision=None if is_local else model_directory.name,
        parent=parent,
        data=[path.name for path in options.data],
        prompt_format=1 if is_writer else None,
        options=options.model_dump(mode="json", exclude={"data", "images", "output", "parent"}),
    )
