"""The models that a user can choose, and which of them the settings select on this hardware."""

from collections.abc import Iterable
from dataclasses import dataclass

from storybook.runtime.memory_budget import HardwareInfo, select_illustrator_placement
from storybook.server_address import parse_server_address
from storybook.settings import Settings
from storybook.stored_settings import SERVER_CHOICE, ModelRole
from storybook.writer import presets
from storybook.writer.selection import select_writer_models

_USER_CHOICE_REASON = "You chose it."


@dataclass(frozen=True)
class ModelOption:
    name: str
    """The value of the role's field in `Settings`."""
    label: str
    description: str
    repositories: tuple[str, ...] = ()
    download_gigabytes: float = 0
    memory_gigabytes: float = 0
    speed: str = ""
    """On this hardware."""
    fits_in_memory: bool = True


@dataclass(frozen=True)
class RoleOverview:
    role: ModelRole
    options: tuple[ModelOption, ...]
    selected: ModelOption
    """One of `options`, a model from the environment, or a server."""
    reason: str


@dataclass(frozen=True)
class ModelOverview:
    hardware_summary: str
    roles: tuple[RoleOverview, ...]
    notices: tuple[str, ...] = ()
    """Problems with the hardware, such as a GPU that cannot be used."""


_PRESET_FACTS = {  # The label, description and download size in GB.
    presets.COMPACT: ("Compact", "Small and quick. Trained for stories. English only.", 2.0),
    presets.DUO: ("Duo", "Better stories than Compact. Trained for stories. English only.", 4.2),
    presets.SMALL: ("Small", "A small general model.", 1.8),
    presets.STANDARD: ("Standard", "A general model that knows many languages.", 4.5),
    presets.STANDARD_GPU: ("Standard Plus", "A stronger general model.", 9.3),
    presets.LARGE: ("Large", "The strongest model that runs locally.", 19.3),
}


def describe_models(settings: Settings) -> ModelOverview:
    """Detect the hardware, which imports torch. No model is loaded or downloaded."""
    from storybook.runtime import hardware

    hardware_info = hardware.detect_hardware(hardware.select_device(settings.device))
    roles = (
        *_describe_writers(settings, hardware_info),
        _describe_illustrators(settings, hardware_info),
    )
    warning = hardware.probe_accelerator()[1] if settings.device == "auto" else None
    return ModelOverview(_summarize_hardware(hardware_info), roles, (warning,) if warning else ())


def _summarize_hardware(hardware: HardwareInfo) -> str:
    memory = f"{hardware.memory_gib:.0f} GB of memory"
    if hardware.device_type == "cuda":
        return f"An NVIDIA graphics card with {memory}"
    if hardware.device_type == "mps":
        return f"Apple silicon with {memory}"
    core_count = hardware.cpu_thread_count
    return f"A processor with {core_count} core{'s' * (core_count > 1)} and {memory}"


def _describe_writers(settings: Settings, hardware: HardwareInfo) -> list[RoleOverview]:
    """Return the writer, and the captioner unless the writer is a server."""
    from storybook.writer.lora import find_base_preset

    default = select_writer_models(hardware)
    options = tuple(_build_option(preset, hardware) for preset in reversed(presets.PRESETS))
    if settings.server_url:
        return [_describe_server("writer", options, settings.server_url, settings.server_model)]
    budget = f"the {max(default.budget_gib, 0):.1f} GB that the illustrator leaves free"
    if settings.writer != "auto":
        writer = presets.resolve_preset(settings.writer, presets.PRESETS)
        reason = _USER_CHOICE_REASON
    elif base_preset := find_base_preset(settings.adapter):
        writer, reason = base_preset, "Your adapter was trained on it."
    else:
        writer, reason = default.writer, f"It is the best writer for this processor and {budget}."
    if settings.captioner != "auto":
        captioner = presets.resolve_preset(settings.captioner, presets.CAPTIONERS)
        caption_reason = _USER_CHOICE_REASON
    elif (captioner := select_writer_models(hardware, writer).captioner) == writer:
        caption_reason = "The writer describes the photos itself."
    else:
        caption_reason = f"It is the best one that is quick here and fits in {budget}."
    caption_options = tuple(_build_option(p, hardware) for p in reversed(presets.CAPTIONERS))
    caption_option = _build_option(captioner, hardware)
    return [
        RoleOverview("writer", options, _build_option(writer, hardware), reason),
        RoleOverview("captioner", caption_options, caption_option, caption_reason),
    ]


def _build_option(preset: presets.Preset, hardware: HardwareInfo) -> ModelOption:
    if preset not in _PRESET_FACTS:
        return ModelOption(preset.name, preset.model, "", (preset.model,))
    label, description, download_gigabytes = _PRESET_FACTS[preset]
    default = select_writer_models(hardware)
    memory_gib = preset.get_memory_gib(default.quantization)
    default_gib = max(model.get_memory_gib("int4") for model in (default.writer, default.captioner))
    is_slow = default.quantization == "int4" and memory_gib > default_gib
    return ModelOption(
        preset.name,
        label,
        description,
        (preset.model, presets.OCCASION_MODEL) if preset == presets.DUO else (preset.model,),
        download_gigabytes,
        memory_gib,
        speed="Slow" if is_slow else "Fast" if preset == presets.COMPACT else "Reading speed",
        fits_in_memory=memory_gib <= hardware.memory_gib,
    )


def _describe_illustrators(settings: Settings, hardware: HardwareInfo) -> RoleOverview:
    from storybook.illustrator.loader import should_use_klein

    is_cpu = "cpu" in (hardware.device_type, select_illustrator_placement(hardware))
    repositories = settings.diffusion_model, settings.lcm_lora, settings.ip_adapter
    stable_diffusion = ModelOption(
        "sq-adapter",
        "DreamShaper",
        "Draws in the style of your photos, at 512 pixels.",
        (*repositories, settings.tiny_vae) if is_cpu else repositories,
        download_gigabytes=5.5,
        memory_gigabytes=5,
        speed="Slow" if is_cpu else "Fast",
        fits_in_memory=hardware.memory_gib >= 5 or hardware.device_type == "cuda",
    )
    klein = ModelOption(
        "klein",
        "FLUX.2 klein",
        "Uses your characters' pictures as references, at 1,024 pixels.",
        (settings.klein_model, settings.diffusion_model),
        download_gigabytes=16,
        memory_gigabytes=18,
        speed="Very slow" if is_cpu else "Fast",
        fits_in_memory=hardware.memory_gib >= 18,
    )
    disabled = ModelOption("none", "No illustrator", "New pages keep a description of their scene.")
    options = stable_diffusion, klein, disabled
    if settings.image_server_url and settings.uses_image_server:
        url, model = settings.image_server_url, settings.image_server_model
        return _describe_server("illustrator", options, url, model)
    if settings.illustrator != "auto":
        selected = next(option for option in options if option.name == settings.illustrator)
        return RoleOverview("illustrator", options, selected, _USER_CHOICE_REASON)
    selected = klein if should_use_klein(settings, hardware) else stable_diffusion
    reason = "It is the best illustrator that suits this computer."
    if is_cpu and hardware.device_type == "cuda":
        reason += " It runs on the processor, because the writer fills the graphics card."
    return RoleOverview("illustrator", options, selected, reason)


def _describe_server(
    role: ModelRole, options: Iterable[ModelOption], url: str, model: str | None
) -> RoleOverview:
    label = f"{model or 'The model'} on {parse_server_address(url).host}"
    reason = "You connected this server, and it receives your photos."
    return RoleOverview(role, tuple(options), ModelOption(SERVER_CHOICE, label, ""), reason)
