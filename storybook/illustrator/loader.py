"""Builds an Illustrator from settings. diffusers is imported only after the download succeeds."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import torch

from storybook.errors import is_out_of_memory
from storybook.events import Notice, Progress
from storybook.illustrator import model_files, sq_checkpoint
from storybook.illustrator.interface import Illustrator
from storybook.illustrator.precision_fallback import PrecisionFallbackIllustrator
from storybook.jobs.context import emit_event
from storybook.runtime import hardware
from storybook.runtime.hub import DownloadError
from storybook.runtime.memory_budget import HardwareInfo, select_illustrator_placement
from storybook.runtime.pretrained import convert_checkpoint_errors
from storybook.settings import Settings

KLEIN_MIN_MEMORY_GIB = 30
"""klein's 16 GB of weights, the large writer, and the activations of both."""
_FP32_MIN_MEMORY_GIB = 15


def load_illustrator(settings: Settings) -> Illustrator:
    """Load `settings.illustrator`. "auto" skips klein if its download or allocation fails."""
    device = hardware.select_device(settings.device)
    hardware_info = hardware.detect_hardware(device)
    if should_use_klein(settings, hardware_info):
        try:
            return _load_klein(settings, device, hardware_info)
        except Exception as error:
            is_download_error = isinstance(error, DownloadError)
            if settings.illustrator != "auto" or not (is_download_error or is_out_of_memory(error)):
                raise
            reason = (
                error if is_download_error else f"{settings.klein_model} does not fit in memory."
            )
            emit_event(Notice(f"{reason} Trying the SQ-Adapter illustrator instead."))
    placement = select_illustrator_placement(hardware_info)
    cpu = torch.device("cpu")
    device = cpu if placement == "cpu" else device
    dtype = hardware.get_compute_dtype(device)
    illustrator = _load_stable_diffusion(settings, device, dtype, placement == "split")
    if dtype != torch.float16:
        return illustrator
    # fp32 doubles the weights, so the encoders move to the CPU to make space.
    device = device if hardware_info.memory_gib >= _FP32_MIN_MEMORY_GIB else cpu
    load_fallback = partial(_load_stable_diffusion, settings, device, torch.float32, True)
    return PrecisionFallbackIllustrator(illustrator, load_fallback)


def prefetch_image_embeddings(settings: Settings, paths: Sequence[Path]) -> None:
    """Embed `paths` for the illustrator of `settings`, without loading its other models.

    Does nothing on a GPU, where embedding is fast, or for klein, which has no image encoder.
    """
    device = hardware.select_device(settings.device)
    if device.type != "cpu" or settings.illustrator == "klein":
        return
    from storybook.illustrator.components import silence_libraries
    from storybook.illustrator.style_cache import get_embedding_cache

    silence_libraries()
    directory = model_files.download_ip_adapter(settings.ip_adapter)
    get_embedding_cache(directory, device, hardware.get_compute_dtype(device)).get_embeddings(paths)


def should_use_klein(settings: Settings, hardware_info: HardwareInfo) -> bool:
    if settings.illustrator != "auto":
        return settings.illustrator == "klein"
    is_customized = settings.sq_adapter or "diffusion_model" in settings.model_fields_set
    return not is_customized and _can_fit_klein(hardware_info)


def should_quantize_unet(settings: Settings, hardware_info: HardwareInfo) -> bool:
    """Return True on a CPU without AMX, unless disabled. With AMX, bf16 is already fast."""
    is_cpu = hardware_info.device_type == "cpu"
    return is_cpu and not hardware_info.has_amx and settings.quantization != "none"


def _can_fit_klein(hardware_info: HardwareInfo) -> bool:
    has_memory = hardware_info.memory_gib >= KLEIN_MIN_MEMORY_GIB
    return hardware_info.device_type == "cuda" and hardware_info.has_bf16 and has_memory


def _load_klein(
    settings: Settings, device: torch.device, hardware_info: HardwareInfo
) -> Illustrator:
    directory = model_files.download_klein(settings.klein_model)
    safety_checker_directory = model_files.download_safety_checker(settings.diffusion_model)
    with _report_loading(settings.klein_model):
        from storybook.illustrator.flux_klein import KleinIllustrator

        offload = device.type == "cuda" and not _can_fit_klein(hardware_info)
        return KleinIllustrator(directory, safety_checker_directory, device, offload=offload)


def _load_stable_diffusion(
    settings: Settings, device: torch.device, dtype: torch.dtype, offload_encoders: bool
) -> Illustrator:
    adapter_path = settings.sq_adapter and sq_checkpoint.find_checkpoint(
        settings.sq_adapter, settings.diffusion_model
    )
    # On a CPU, the full VAE takes about as long as all four denoising steps.
    files = model_files.download_stable_diffusion(settings, tiny_vae=device.type == "cpu")
    with _report_loading(settings.diffusion_model):
        from storybook.illustrator.stable_diffusion import SQIllustrator

        quantize = should_quantize_unet(settings, hardware.detect_hardware(device))
        return SQIllustrator(
            files, adapter_path, device, dtype, offload_encoders=offload_encoders, quantize=quantize
        )


@contextmanager
def _report_loading(source: str) -> Iterator[None]:
    emit_event(Progress("Loading the illustrator", phase="load"))
    from storybook.illustrator.components import silence_libraries

    silence_libraries()
    with convert_checkpoint_errors(source):
        yield
