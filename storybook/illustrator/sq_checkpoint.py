"""Loads, validates and saves SQ-Adapter weights, and converts IP-Adapter's."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor, nn

from storybook.errors import StorybookError
from storybook.events import Notice
from storybook.files import write_atomically
from storybook.jobs.context import emit_event
from storybook.runtime.manifest import Manifest, read_manifest
from storybook.runtime.pretrained import list_mismatched_tensors

WEIGHTS_FILE_NAME = "sq_adapter.safetensors"


def find_checkpoint(directory: Path, base_model: str) -> Path:
    """Return the weights file in the training output `directory`."""
    directory = directory.expanduser()
    manifest = read_manifest(directory)
    if manifest and manifest.kind != "sq-adapter":
        raise StorybookError(f"{directory} is an adapter for the writer, not for the illustrator.")
    if not (path := directory / WEIGHTS_FILE_NAME).is_file():
        raise StorybookError(f"{directory} is not a trained SQ-Adapter: it has no {path.name}.")
    # An adapter transfers between SD 1.5 fine-tunes, so only a shape mismatch is an error.
    if manifest and (trained_on := manifest.base_model) != base_model:
        emit_event(Notice(f"{directory} was trained on {trained_on}, not on {base_model}."))
    return path


def initialize_from_ip_adapter(adapter: nn.Module, path: Path) -> None:
    """Load the projection, keys and values at `path`. The query network is left unchanged."""
    weights = {_convert_ip_adapter_key(key): tensor for key, tensor in _read_weights(path).items()}
    network_weights = adapter.get_submodule("network").state_dict(prefix="network.")
    _load_weights(adapter, {**network_weights, **weights}, path)


def load_checkpoint(adapter: nn.Module, path: Path) -> None:
    _load_weights(adapter, _read_weights(path), path)


def save_checkpoint(adapter: nn.Module, output_directory: Path, manifest: Manifest) -> None:
    write_atomically(output_directory / WEIGHTS_FILE_NAME, save(adapter.state_dict()))
    manifest.save(output_directory)


def _convert_ip_adapter_key(key: str) -> str:
    if key.startswith("ip_adapter."):
        _, layer_index, projection_name, _ = key.split(".")
        # IP-Adapter's indices also count the self-attention layers.
        return f"attention.{int(layer_index) // 2}.{projection_name}.0.weight"
    return key.removeprefix("image_proj.").replace("proj.", "projection.")


def _read_weights(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except SafetensorError as error:
        raise StorybookError(f"{path} is corrupt: {error}.") from None


def _load_weights(adapter: nn.Module, weights: dict[str, Tensor], path: Path) -> None:
    if mismatches := list_mismatched_tensors(adapter.state_dict(), weights):
        raise StorybookError(
            f"{path} does not fit this diffusion model: {len(mismatches)} tensors are missing, "
            f"unknown or of another shape, such as {mismatches[0]}."
        )
    adapter.load_state_dict(weights)
