"""Selects the writer, the captioner and their quantization, as a pure function of the hardware."""

from dataclasses import dataclass, replace

from storybook.runtime.memory_budget import HardwareInfo, compute_writer_budget_gib
from storybook.settings import Quantization
from storybook.writer import presets
from storybook.writer.presets import Preset

_MIN_MPS_MEMORY_GIB = 15
_MIN_LARGE_GPU_GIB = 7
_MIN_CPU_THREADS = {presets.DUO: 2, presets.SMALL: 4, presets.STANDARD: 6}


@dataclass(frozen=True)
class WriterSelection:
    writer: Preset
    captioner: Preset
    """Equal to `writer` if the writer captions for itself."""
    quantization: Quantization
    budget_gib: float
    """The memory that the two may use together."""


def select_writer_models(hardware: HardwareInfo, writer: Preset | None = None) -> WriterSelection:
    """Return the default models for `hardware`, or the default captioner for a given `writer`."""
    quantization = select_quantization(hardware)
    if quantization == "int4":
        hardware = replace(hardware, device_type="cpu")
    budget_gib = compute_writer_budget_gib(hardware)

    def can_run(*models: Preset) -> bool:
        thread_count = max(_MIN_CPU_THREADS.get(model, 1) for model in models)
        is_fast = hardware.device_type != "cpu" or hardware.cpu_thread_count >= thread_count
        return is_fast and sum(model.get_memory_gib(quantization) for model in models) <= budget_gib

    if writer is None:
        # Only a 4B or larger model is preferred to the writers that are trained on stories.
        has_large_gpu = quantization == "nf4" and hardware.memory_gib >= _MIN_LARGE_GPU_GIB
        large_presets = (presets.LARGE, presets.STANDARD_GPU) if has_large_gpu else ()
        trained = presets.DUO if can_run(presets.DUO, presets.COMPACT) else presets.COMPACT
        writer = next(filter(can_run, large_presets), trained)
    captioner = writer
    if not writer.supports_images:
        fitting = (preset for preset in presets.CAPTIONERS if can_run(writer, preset))
        captioner = next(fitting, presets.COMPACT)
    return WriterSelection(writer, captioner, quantization, budget_gib)


def select_quantization(hardware: HardwareInfo) -> Quantization:
    """NF4 is slow on Metal, so a Mac is unquantized or, with little memory, uses its CPU."""
    if hardware.device_type == "mps":
        return "none" if hardware.memory_gib >= _MIN_MPS_MEMORY_GIB else "int4"
    return "int4" if hardware.device_type == "cpu" else "nf4"
