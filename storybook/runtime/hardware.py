"""Device, dtype and CPU feature detection. Imports torch."""

import shutil
from functools import cache

import psutil
import torch

from storybook.errors import format_error
from storybook.runtime.memory_budget import HardwareInfo

BYTES_PER_GIB = 2**30


def detect_hardware(device: torch.device) -> HardwareInfo:
    memory_bytes = psutil.virtual_memory().total
    if device.type == "cuda":
        memory_bytes = torch.cuda.get_device_properties(device).total_memory
    return HardwareInfo(
        device.type,
        memory_bytes / BYTES_PER_GIB,
        get_cpu_thread_count(),
        has_bf16=get_compute_dtype(device) == torch.bfloat16,
        has_amx=has_cpu_feature("amx_tile"),
    )


def select_device(setting: str = "auto") -> torch.device:
    """Return the device named by `setting`; for "auto", a GPU that works, or else the CPU."""
    return torch.device(probe_accelerator()[0] if setting == "auto" else setting)


@cache
def probe_accelerator() -> tuple[str, str | None]:
    """Run one operation on the GPU. Return the device type to use, and why a GPU is unused."""
    if torch.cuda.is_available():
        device_type = "cuda"
    elif torch.backends.mps.is_available():
        device_type = "mps"
    elif not shutil.which("nvidia-smi"):
        return "cpu", None
    elif torch.version.cuda:
        return "cpu", (
            f"The NVIDIA driver does not support CUDA {torch.version.cuda}, so the CPU is used. "
            "Update the driver to use the graphics card."
        )
    else:
        return "cpu", (
            f"PyTorch {torch.__version__} has no CUDA, so the NVIDIA graphics card is unused. "
            "Delete .venv and start again with `python run`, or install a build from pytorch.org."
        )
    try:
        # `is_available` is also true for a card, such as a GTX 1080, that has no compiled kernels.
        torch.ones(8, device=device_type).add(1).cpu()
    except RuntimeError as error:
        return "cpu", f"PyTorch cannot run on this GPU, so the CPU is used. {format_error(error)}"
    return device_type, None


def get_compute_dtype(device: torch.device) -> torch.dtype:
    """Return a 16-bit dtype only if `device` has native support: emulation is slower."""
    if device.type == "cuda":
        has_bf16 = torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if has_bf16 else torch.float16
    if device.type == "mps":
        return torch.float16
    return torch.bfloat16 if has_cpu_feature("avx512_bf16") else torch.float32


def has_cpu_feature(name: str) -> bool:
    """Return whether the CPU has `name`, a key of `torch.cpu.get_capabilities()`."""
    return bool(torch.cpu.get_capabilities().get(name))


def get_cpu_thread_count() -> int:
    """Return OMP_NUM_THREADS if it is set, and otherwise the number of physical cores."""
    return torch.get_num_threads()
