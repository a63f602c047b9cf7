"""Builds a LocalEngine from settings."""

from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
import transformers
from transformers.activations import GELUTanh
from transformers.modeling_layers import GradientCheckpointingLayer

from storybook.errors import UnavailableError, is_out_of_memory
from storybook.events import Notice, Progress
from storybook.jobs.context import emit_event, raise_if_cancelled
from storybook.runtime import hardware, int4
from storybook.runtime.hub import DownloadError, download_model
from storybook.runtime.pretrained import convert_checkpoint_errors, load_pretrained
from storybook.settings import Quantization, Settings
from storybook.writer import cuda_decoder, onnx_decoder, presets
from storybook.writer.engine import WriterInfo
from storybook.writer.local_engine import LocalEngine
from storybook.writer.lora import (
    Adapter,
    attach_adapter,
    find_adapter,
    find_base_preset,
    select_template,
)
from storybook.writer.occasion import OccasionClassifier
from storybook.writer.prompt_encoder import PromptEncoder, has_vision_tower
from storybook.writer.prompt_template import load_template
from storybook.writer.quantized_cache import (
    GRAPH_FILE_NAME,
    get_or_create_quantized_model,
    save_decoder_graph,
)
from storybook.writer.selection import select_quantization, select_writer_models
from storybook.writer.torch_decoder import Decoder, TorchDecoder

MODEL_FILES = ("*.safetensors", "*.json", "*.jinja", "*.txt", "*.model")
# Qwen's in_proj_a and in_proj_b are too narrow for the CPU's NF4 kernel.
_NF4_EXCLUDED_PATTERN = r".*(vision|visual|connector|projector|lm_head|in_proj_[ab]$).*"
# fp32 may not fit in memory, and bf16's rounding error is as large as an adapter's update.
_MERGE_DTYPE = torch.float16
# Part of `WriterInfo.detail`, and so of the key of cached teacher replies.
_QUANTIZATION_LABELS = {"int4": "4-bit", "nf4": "4-bit NF4", "none": "unquantised"}


def load_local_engine(settings: Settings, *, fall_back: bool = True) -> LocalEngine:
    """Load `settings.writer`.

    With `fall_back`, a model that cannot be downloaded or does not fit in memory is replaced by
    the next preset. Any other error is raised.
    """
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    device = hardware.select_device(settings.device)
    if settings.device == "auto" and (warning := hardware.probe_accelerator()[1]):
        emit_event(Notice(warning))
    default_preset = select_writer_models(hardware.detect_hardware(device)).writer
    if (base_preset := find_base_preset(settings.adapter)) and settings.writer == "auto":
        default_preset = base_preset
    candidates = presets.list_candidates(settings.writer, default_preset)
    candidates = candidates if fall_back else candidates[:1]
    for preset, next_preset in pairwise(candidates):
        try:
            return _load_writer(preset, settings, device)
        except Exception as error:
            reason = _get_fallback_reason(preset, error)
        emit_event(Notice(f"{reason} Trying the {next_preset.name} writer instead."))
    return _load_writer(candidates[-1], settings, device)


def load_model(directory: Path, device: torch.device, *, nf4: bool = False, **options: Any) -> Any:
    """Return a frozen vision-language or text-only model. `nf4` quantizes its decoder layers."""
    dtype = options.pop("dtype", hardware.get_compute_dtype(device))
    if nf4:
        options["quantization_config"] = transformers.BitsAndBytesConfig(
            load_in_4bit=True,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_compute_dtype=dtype,
            llm_int8_skip_modules=[_NF4_EXCLUDED_PATTERN],
        )
    with convert_checkpoint_errors(directory):
        model_class: Any = transformers.AutoModelForCausalLM
        if has_vision_tower(transformers.AutoConfig.from_pretrained(directory)):
            model_class = transformers.AutoModelForImageTextToText
        # On CUDA, transformers would otherwise download and run kernels from the Hub at each load.
        options |= {"device_map": {"": device}, "use_kernels": False}
        return load_pretrained(model_class, directory, device, dtype, **options)


def _load_writer(preset: presets.Preset, settings: Settings, device: torch.device) -> LocalEngine:
    """Load `preset`, and a separate captioner if it needs one or `settings` names one."""
    captioner = None
    if settings.captioner != "auto":
        captioner = presets.resolve_preset(settings.captioner, presets.CAPTIONERS)
    engine = _load_preset(preset, settings, device)
    if captioner is None and not engine.encoder.supports_images:
        captioner = select_writer_models(hardware.detect_hardware(device), preset).captioner
    if captioner and captioner != preset:
        engine.caption_engine = _load_captioner(captioner, settings, device)
    if caption_engine := engine.caption_engine:
        is_duo_default = caption_engine.info.model == presets.COMPACT.model
        if engine.encoder.supports_images or not is_duo_default:
            engine.info = replace(engine.info, captioner=caption_engine.info.name)
    if load_template(engine.info.template).uses_occasion:
        try:
            engine.occasion_classifier = OccasionClassifier()
        except DownloadError as error:
            emit_event(Notice(f"{error} Without a hint, stories may miss the occasion."))
    return engine


def _load_captioner(
    preset: presets.Preset, settings: Settings, device: torch.device
) -> LocalEngine:
    """Load `preset`, or `compact` if a larger preset cannot be downloaded or does not fit."""
    settings = settings.model_copy(
        update={"adapter": "none" if settings.adapter == "none" else "auto"}
    )
    try:
        engine = _load_preset(preset, settings, device)
    except Exception as error:
        if preset not in (presets.STANDARD, presets.SMALL):
            raise
        reason = _get_fallback_reason(preset, error)
    else:
        if not engine.encoder.supports_images:
            raise UnavailableError(f"The captioner {preset.model} cannot read images.")
        return engine
    emit_event(Notice(f"{reason} Describing photos with the compact model instead."))
    return _load_preset(presets.COMPACT, settings, device)


def _get_fallback_reason(preset: presets.Preset, error: Exception) -> str:
    """Describe a failed download or allocation. Raise any other `error`."""
    if isinstance(error, DownloadError):
        return str(error)
    if is_out_of_memory(error):
        return f"{preset.model} does not fit in memory."
    raise error


def _load_preset(preset: presets.Preset, settings: Settings, device: torch.device) -> LocalEngine:
    adapter = find_adapter(settings.adapter, preset)
    directory = download_model(preset.model, MODEL_FILES)
    emit_event(Progress("Loading the writer", phase="load"))
    quantization = settings.quantization
    if quantization == "auto":
        quantization = select_quantization(hardware.detect_hardware(device))
    if quantization == "int4":
        device = torch.device("cpu")
    with convert_checkpoint_errors(preset.model):
        config = transformers.AutoConfig.from_pretrained(directory)
        processor = transformers.AutoProcessor.from_pretrained(directory)
    if quantization == "int4" and onnx_decoder.supports_config(config.get_text_config()):
        model, decoder = _load_onnx_decoder(directory, config, adapter, settings.cache)
    else:
        model, decoder = _load_torch_decoder(
            directory, adapter, quantization, device, settings.cache
        )
    if quantization == "int4":
        _replace_vision_gelu(model)
    for layer in model.eval().modules():
        if isinstance(layer, GradientCheckpointingLayer):  # Any transformer block.
            layer.register_forward_pre_hook(lambda *_: raise_if_cancelled())
    device_label = "CPU" if device.type == "cpu" else "GPU"
    info = WriterInfo(
        model=preset.model,
        detail=f"{_QUANTIZATION_LABELS[quantization]}, on the {device_label}",
        adapter=adapter.name if adapter else None,
        storyllava=bool(adapter and adapter.storyllava),
        multilingual=preset.multilingual,
        supports_concurrency=device.type == "cuda",
        template=settings.prompt_template or select_template(preset, adapter, directory),
    )
    if config.model_type != "qwen3_5":
        info = replace(info, presence_penalty=0)
    if (
        preset not in (*presets.PRESETS, presets.SMALL)
        and (defaults := model.generation_config).do_sample
    ):
        info = replace(info, temperature=defaults.temperature or 1, top_p=defaults.top_p or 1)
    return LocalEngine(PromptEncoder(model, processor), decoder, info)


def _load_onnx_decoder(
    directory: Path, config: Any, adapter: Adapter | None, cache_directory: Path
) -> tuple[Any, Decoder]:
    """Return the model without its decoder layers, and those layers as a 4-bit ONNX graph."""
    cpu = torch.device("cpu")

    def load_merged_model() -> Any:
        dtype = torch.float32 if config.dtype == torch.float32 else _MERGE_DTYPE
        model = load_model(directory, cpu, dtype=dtype)
        return attach_adapter(model, adapter, merge=True) if adapter else model

    entry = get_or_create_quantized_model(
        directory,
        adapter,
        cache_directory,
        lambda entry: save_decoder_graph(load_merged_model(), entry),
    )
    return load_model(entry, cpu), onnx_decoder.OnnxDecoder(entry / GRAPH_FILE_NAME)


def _load_torch_decoder(
    directory: Path,
    adapter: Adapter | None,
    quantization: Quantization,
    device: torch.device,
    cache_directory: Path,
) -> tuple[Any, Decoder]:
    dtype = _MERGE_DTYPE if quantization == "int4" else hardware.get_compute_dtype(device)
    model = load_model(directory, device, nf4=quantization == "nf4", dtype=dtype)
    if adapter:
        can_merge = quantization != "nf4" and dtype != torch.bfloat16
        model = attach_adapter(model, adapter, merge=can_merge)
    if quantization == "int4":
        entry = get_or_create_quantized_model(
            directory, adapter, cache_directory, partial(int4.save_layers, model)
        )
        int4.load_layers(model, entry)
        model.to(hardware.get_compute_dtype(device))
    if device.type == "cuda" and cuda_decoder.supports_model(model):
        return model, cuda_decoder.CudaGraphDecoder(model)
    return model, TorchDecoder(model)


def _replace_vision_gelu(model: Any) -> None:
    """Use the exact GELU in the vision tower: on a CPU it is faster than the tanh approximation."""
    for name, module in list(model.named_modules()):
        if isinstance(module, GELUTanh) and ("vision" in name or "visual" in name):
            model.set_submodule(name, torch.nn.GELU())
