"""Finds, validates and attaches a writer's LoRA adapter."""

import hashlib
import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from storybook.errors import StorybookError, format_error
from storybook.files import ASSETS_DIRECTORY
from storybook.runtime.hub import download_model
from storybook.runtime.manifest import read_manifest
from storybook.writer.presets import COMPACT, DUO, PRESETS, Preset, find_preset
from storybook.writer.prompt_template import FORMAT_1, list_template_names

SHIPPED_ADAPTERS_DIRECTORY = ASSETS_DIRECTORY / "adapters"
_WEIGHTS_FILE_NAME = "adapter_model.safetensors"
_CONFIG_FILE_NAME = "adapter_config.json"
_MIN_FULL_TEMPLATE_BYTES = 10**9
"""A smaller model repeats long instructions instead of following them."""
_FILE_PATTERNS = (_WEIGHTS_FILE_NAME, "*.json")


class AdapterError(StorybookError):
    """An adapter is invalid, or incompatible with the writer."""


@dataclass(frozen=True)
class Adapter:
    directory: Path
    name: str
    template: str | None
    """The prompt template that its manifest names, or None if it has no manifest."""

    @property
    def storyllava(self) -> bool:
        """Whether it was trained by storybook-train."""
        return self.template is not None

    def compute_digest(self) -> str:
        paths = (self.directory / _CONFIG_FILE_NAME, self.directory / _WEIGHTS_FILE_NAME)
        return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()


def find_adapter(setting: str, preset: Preset) -> Adapter | None:
    """Return the validated adapter for `setting`: "auto", "none", a path or a Hub id."""
    if setting == "none":
        return None
    if setting == "auto":
        directory = SHIPPED_ADAPTERS_DIRECTORY / preset.name
        is_shipped = preset.name != preset.model and directory.is_dir()
        return _validate_adapter(directory, "StoryLLaVA", preset) if is_shipped else None
    return _validate_adapter(download_model(setting, _FILE_PATTERNS), setting, preset)


def find_base_preset(setting: str) -> Preset | None:
    """Return the preset that the adapter at the path or Hub id `setting` was trained on, if any."""
    if setting in ("auto", "none"):
        return None
    base_model = _read_base_model(download_model(setting, _FILE_PATTERNS))
    return next((preset for preset in PRESETS if base_model in (preset.name, preset.model)), None)


def select_template(preset: Preset, adapter: Adapter | None, model_directory: Path) -> str:
    """Return the template that the adapter or model was trained on, or else one for its size."""
    if adapter and adapter.template:
        return adapter.template
    if manifest := read_manifest(model_directory):
        return manifest.template_name
    weight_bytes = sum(path.stat().st_size for path in model_directory.glob("*.safetensors"))
    is_small = preset in (DUO, COMPACT) or 0 < weight_bytes < _MIN_FULL_TEMPLATE_BYTES
    return FORMAT_1 if is_small else "full"


def _read_base_model(directory: Path) -> str | None:
    if manifest := read_manifest(directory):
        return manifest.base_model
    if not (path := directory / _CONFIG_FILE_NAME).is_file():
        return None
    try:
        base_model: str | None = json.loads(path.read_bytes()).get("base_model_name_or_path")
    except ValueError as error:
        raise AdapterError(f"{path} is not valid JSON: {error}.") from None
    return base_model


def _validate_adapter(directory: Path, name: str, preset: Preset) -> Adapter:
    manifest = read_manifest(directory)
    if manifest and manifest.kind != "writer":
        raise AdapterError(f"{name} is an adapter for the illustrator, not for the writer.")
    for file_name in (_CONFIG_FILE_NAME, _WEIGHTS_FILE_NAME):
        if not (directory / file_name).is_file():
            raise AdapterError(f"{name} is not a PEFT adapter: it has no {file_name}.")
    base_model = _read_base_model(directory)
    # A path does not identify a model, so `attach_adapter`'s shape check covers that case.
    if (
        base_model
        and not any(map(_is_local_path, (base_model, preset.model)))
        and find_preset(base_model).model != preset.model
    ):
        raise AdapterError(f"{name} was trained on {base_model}, but the writer is {preset.model}.")
    template = manifest.template_name if manifest else None
    if template and template not in (names := list_template_names()):
        raise AdapterError(
            f"{name} was trained on the prompt template {template}, and this version has "
            f"{', '.join(names)}. Upgrade Storybook, or train it again."
        )
    return Adapter(directory, name, template)


def _is_local_path(source: str) -> bool:
    return Path(source).is_absolute() or Path(source).expanduser().is_dir()


def attach_adapter(model: Any, adapter: Adapter, *, merge: bool) -> Any:
    """Return `model` with `adapter` applied. Mismatched tensors raise, where PEFT only warns."""
    # PEFT imports bitsandbytes, which on some CPUs warns about a kernel that is not used here.
    logging.getLogger("bitsandbytes.backends.cpu").setLevel(logging.ERROR)
    import peft
    from safetensors import SafetensorError
    from safetensors.torch import load_file

    from storybook.runtime.pretrained import list_mismatched_tensors

    try:
        weights = load_file(adapter.directory / _WEIGHTS_FILE_NAME)
        config = peft.PeftConfig.from_pretrained(str(adapter.directory))
        config.base_model_name_or_path = None
        peft_model = peft.get_peft_model(model, config)
    # PEFT raises KeyError and TypeError for an unknown adapter type and missing config fields.
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        raise AdapterError(f"{adapter.name} cannot be loaded: {format_error(error)}") from error
    expected = peft.get_peft_model_state_dict(peft_model, save_embedding_layers=False)
    if mismatches := list_mismatched_tensors(expected, weights):
        raise AdapterError(
            f"{adapter.name} does not fit this writer: {len(mismatches)} tensors are missing, "
            f"unknown or of another shape, such as {mismatches[0]}."
        )
    peft.set_peft_model_state_dict(peft_model, weights)
    return peft_model.merge_and_unload() if merge else peft_model.get_base_model()
