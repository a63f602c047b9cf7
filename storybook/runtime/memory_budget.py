"""The hardware description, and how its memory is divided between the models. No torch."""

from dataclasses import dataclass
from typing import Literal

IllustratorPlacement = Literal["cpu", "split", "device"]
"""With "split", the image encoder and the safety checker run on the CPU."""

_SYSTEM_RESERVE_GIB = {"cpu": 3.0, "mps": 3.0, "cuda": 0.8}
_CPU_ILLUSTRATOR_GIB = 4.5
_DEVICE_ILLUSTRATOR_GIB = {"cpu": 0.0, "split": 3.5, "device": 5.5}


@dataclass(frozen=True)
class HardwareInfo:
    """The input of model selection. `memory_gib` is GPU memory for CUDA, and otherwise RAM."""

    device_type: str
    memory_gib: float
    cpu_thread_count: int = 1
    has_bf16: bool = False
    has_amx: bool = False


def select_illustrator_placement(hardware: HardwareInfo) -> IllustratorPlacement:
    """Return where Stable Diffusion runs, so that a writer also fits on the GPU."""
    if hardware.device_type != "cuda" or hardware.memory_gib >= 11:
        return "device"
    return "split" if hardware.memory_gib >= 7 else "cpu"


def compute_writer_budget_gib(hardware: HardwareInfo) -> float:
    """Return the memory left for the writer and the captioner beside Stable Diffusion."""
    illustrator_gib = _CPU_ILLUSTRATOR_GIB
    if hardware.device_type != "cpu":
        illustrator_gib = _DEVICE_ILLUSTRATOR_GIB[select_illustrator_placement(hardware)]
    return hardware.memory_gib - _SYSTEM_RESERVE_GIB.get(hardware.device_type, 3) - illustrator_gib
