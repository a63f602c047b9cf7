"""Downloads only the files that each illustrator uses, a fraction of each repository."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import try_to_load_from_cache
from huggingface_hub.errors import HFValidationError

from storybook.errors import UnavailableError
from storybook.runtime.hub import download_model
from storybook.settings import Settings

LCM_LORA = "pytorch_lora_weights.safetensors"
IP_ADAPTER = "models/ip-adapter_sd15.safetensors"
IMAGE_ENCODER = "models/image_encoder"
DEFAULT_SAFETY_CHECKER_SOURCE = Settings.model_fields["diffusion_model"].default
"""Provides the safety checker for a checkpoint that has none."""

_WEIGHT_FILE_STEMS = {
    "unet": "unet/diffusion_pytorch_model",
    "vae": "vae/diffusion_pytorch_model",
    "text_encoder": "text_encoder/model",
    "safety_checker": "safety_checker/model",
}
_IP_ADAPTER_FILES = (
    IP_ADAPTER,
    f"{IMAGE_ENCODER}/config.json",
    f"{IMAGE_ENCODER}/model.safetensors",
)
_KLEIN_COMPONENTS = ("scheduler", "text_encoder", "tokenizer", "transformer", "vae")


@dataclass(frozen=True)
class StableDiffusionFiles:
    checkpoint: Path
    lcm_lora: Path
    ip_adapter: Path
    safety_checker: Path
    tiny_vae: Path | None
    """None to use the checkpoint's own VAE."""


def download_stable_diffusion(settings: Settings, *, tiny_vae: bool) -> StableDiffusionFiles:
    vae_files = ["config.json", "diffusion_pytorch_model.safetensors"]
    return StableDiffusionFiles(
        checkpoint=download_checkpoint(settings.diffusion_model, with_vae=not tiny_vae),
        safety_checker=download_safety_checker(settings.diffusion_model),
        lcm_lora=_download_required_files(settings.lcm_lora, [LCM_LORA]),
        ip_adapter=download_ip_adapter(settings.ip_adapter),
        tiny_vae=_download_required_files(settings.tiny_vae, vae_files) if tiny_vae else None,
    )


def download_checkpoint(source: str, *, with_vae: bool) -> Path:
    components = ["unet", "text_encoder", *(["vae"] if with_vae else [])]
    directory = _download_components(source, components, ["scheduler/*", "tokenizer/*"])
    if missing := [name for name in components if not _has_weights(directory / name)]:
        raise UnavailableError(
            f"{source} is not a Stable Diffusion model in diffusers' layout: "
            f"it has no {_WEIGHT_FILE_STEMS[missing[0]]}.safetensors."
        )
    return directory


def download_safety_checker(source: str) -> Path:
    directory = _download_components(source, ["safety_checker"], ["model_index.json"])
    if not _has_weights(directory / "safety_checker"):
        directory = _download_components(DEFAULT_SAFETY_CHECKER_SOURCE, ["safety_checker"], [])
    return directory / "safety_checker"


def download_ip_adapter(source: str) -> Path:
    return _download_required_files(source, _IP_ADAPTER_FILES)


def is_ip_adapter_downloaded(source: str) -> bool:
    """Return whether `download_ip_adapter(source)` needs no network access."""
    if Path(source).expanduser().is_dir():
        return True
    try:
        paths = [try_to_load_from_cache(source, name) for name in _IP_ADAPTER_FILES]
    except HFValidationError:
        return False
    return all(isinstance(path, str) for path in paths)


def download_klein(source: str) -> Path:
    patterns = ["model_index.json", *(f"{name}/*" for name in _KLEIN_COMPONENTS)]
    return download_model(source, patterns)


def _download_components(source: str, components: Sequence[str], patterns: Sequence[str]) -> Path:
    """Download `patterns` and `components`, in fp32 only where `source` has no fp16 variant."""
    configs = [f"{name}/config.json" for name in components]
    fp16_files = [f"{_WEIGHT_FILE_STEMS[name]}.fp16.safetensors" for name in components]
    patterns = [*patterns, *configs, *fp16_files]
    directory = download_model(source, patterns)
    missing = [name for name in components if not _has_weights(directory / name)]
    fp32_files = [f"{_WEIGHT_FILE_STEMS[name]}.safetensors" for name in missing]
    return download_model(source, [*patterns, *fp32_files]) if missing else directory


def _has_weights(directory: Path) -> bool:
    return any(directory.glob("*.safetensors"))


def _download_required_files(source: str, file_names: Sequence[str]) -> Path:
    directory = download_model(source, file_names)
    if missing := [name for name in file_names if not (directory / name).is_file()]:
        raise UnavailableError(f"{source} has no {missing[0]}.")
    return directory
