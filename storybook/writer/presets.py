"""Writer and captioner presets, and their fallback order."""

from dataclasses import dataclass
from pathlib import Path

from storybook.errors import UnavailableError
from storybook.settings import Quantization


@dataclass(frozen=True)
class Preset:
    name: str
    model: str
    multilingual: bool = True
    supports_images: bool = False
    """False for a text-only model, and for a custom one until it is loaded."""
    memory_gib: tuple[float, float, float] = (0, 0, 0)
    """Estimated weights, KV cache and activations with int4, nf4 and no quantization."""

    def get_memory_gib(self, quantization: Quantization) -> float:
        return self.memory_gib[("int4", "nf4", "none").index(quantization)]


LARGE = Preset("large", "Qwen/Qwen3.5-9B", True, True, (14, 10, 19))
STANDARD_GPU = Preset("standard-gpu", "Qwen/Qwen3.5-4B", True, True, (8, 4.6, 10))
STANDARD = Preset("standard", "Qwen/Qwen3.5-2B", True, True, (5, 3, 5))
SMALL = Preset("small", "Qwen/Qwen3.5-0.8B", True, True, (2.5, 1.4, 2.2))
DUO = Preset("duo", "HuggingFaceTB/SmolLM2-1.7B-Instruct", False, False, (2.6, 1.9, 4))
COMPACT = Preset(
    "compact", "HuggingFaceTB/SmolVLM2-500M-Video-Instruct", False, True, (1.3, 0.8, 1.3)
)

PRESETS = (LARGE, STANDARD_GPU, STANDARD, DUO, COMPACT)
"""The writers, in descending order of size, which is also the fallback order."""
CAPTIONERS = (STANDARD, SMALL, COMPACT)
OCCASION_MODEL = "google/siglip-base-patch16-224"


def list_candidates(setting: str, default_preset: Preset) -> list[Preset]:
    """Return the preset for `setting`, then its fallbacks, none larger than `default_preset`.

    A custom model has no fallback, so a mistyped name never downloads another model.
    """
    requested = default_preset if setting == "auto" else resolve_preset(setting, PRESETS)
    if requested not in PRESETS:
        return [requested]
    first_index = max(PRESETS.index(requested) + 1, PRESETS.index(default_preset))
    return [requested, *(preset for preset in PRESETS[first_index:] if preset != STANDARD)]


def resolve_preset(setting: str, choices: tuple[Preset, ...]) -> Preset:
    """Like `find_preset`, but raise for a name that is no preset, Hub id or directory."""
    preset = find_preset(setting)
    if "/" not in preset.model and not Path(setting).expanduser().is_dir():
        names = ", ".join(choice.name for choice in choices)
        raise UnavailableError(
            f"There is no model named {setting!r}. Use auto, {names}, a Hub id or a directory."
        )
    return preset


def find_preset(source: str) -> Preset:
    """Return the preset whose name or model is `source`, or a new one for that Hub id or path."""
    matches = (preset for preset in (*PRESETS, SMALL) if source in (preset.name, preset.model))
    return next(matches, Preset(source, source))
