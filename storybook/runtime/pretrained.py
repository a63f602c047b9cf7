"""The one loader for transformers and diffusers checkpoints."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError

from storybook.errors import UnavailableError, format_error


class MissingTensorsError(UnavailableError):
    """A checkpoint lacks tensors that its model class requires."""


def load_pretrained(
    model_class: Any, directory: Path, device: torch.device, dtype: torch.dtype, **options: Any
) -> Any:
    """Return the frozen model in `directory`, on `device`. `options` go to `from_pretrained`.

    Raises MissingTensorsError where the libraries would initialize a tensor randomly and warn.
    """
    variant = detect_weight_variant(directory)
    model, loading_info = model_class.from_pretrained(
        directory, variant=variant, dtype=dtype, output_loading_info=True, **options
    )
    if missing_keys := sorted(loading_info["missing_keys"]):
        raise MissingTensorsError(
            f"{directory} lacks {len(missing_keys)} tensors, such as {missing_keys[0]}."
        )
    return model.to(device).requires_grad_(False)


def detect_weight_variant(directory: Path) -> str | None:
    return "fp16" if any(directory.glob("*.fp16.safetensors")) else None


@contextmanager
def convert_checkpoint_errors(source: str | Path) -> Iterator[None]:
    """Raise UnavailableError for a missing, corrupt or unsupported file of the model `source`."""
    try:
        yield
    except (OSError, ValueError, SafetensorError) as error:
        raise UnavailableError(f"{source} could not be loaded: {format_error(error)}") from error


def list_mismatched_tensors(
    expected: Mapping[str, torch.Tensor], actual: Mapping[str, torch.Tensor]
) -> list[str]:
    """Return the sorted names that are in only one state dict, or whose shapes differ."""
    expected_shapes, actual_shapes = (
        {(name, tensor.shape) for name, tensor in tensors.items()} for tensors in (expected, actual)
    )
    return sorted({name for name, _ in expected_shapes ^ actual_shapes})
