"""The disk cache of 4-bit writers, so that each is quantized once.

An entry is a directory. For a Llama, it has ONNX graphs of the decoder and vision layers, and a
transformers checkpoint of the other modules. Other architectures have one graph per linear layer.
"""

import shutil
from collections.abc import Callable
from pathlib import Path

import torch
from filelock import FileLock

from storybook.events import Progress
from storybook.files import PARTIAL_SUFFIX, atomic_output, compute_cache_key
from storybook.jobs.context import emit_event
from storybook.runtime import hardware
from storybook.writer import onnx_decoder, onnx_vision
from storybook.writer.calibration import measure_layer_inputs
from storybook.writer.lora import Adapter
from storybook.writer.prompt_encoder import PromptEncoder

DECODER_FILE_NAME = "decoder.onnx"
VISION_FILE_NAME = "vision.onnx"
MAX_ENTRY_COUNT = 4
_CACHE_FORMAT = 5
_ENTRY_PATTERN = "[0-9a-f]" * 16


def get_or_create_quantized_model(
    source: Path, adapter: Adapter | None, cache_directory: Path, save_model: Callable[[Path], None]
) -> Path:
    """Return the entry for `source` with `adapter`, which `save_model` fills on a miss."""
    dtype = hardware.get_compute_dtype(torch.device("cpu"))
    files = [*source.glob("*.safetensors"), source / "config.json"]
    key = compute_cache_key(files, _CACHE_FORMAT, dtype, adapter and adapter.compute_digest())
    entry = cache_directory / "writers" / key
    entry.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(cache_directory / "writers.lock"):
        _evict_entries(entry)
        if not entry.is_dir():
            emit_event(Progress("Quantizing the writer to 4 bits (first use only)", phase="load"))
            with atomic_output(entry) as temporary_directory:
                temporary_directory.mkdir()
                save_model(temporary_directory)
        entry.touch()
    return entry


def _evict_entries(current_entry: Path) -> None:
    """Delete the least recently used entries, and partial ones that a killed process left."""
    directory = current_entry.parent
    entries = set(directory.glob(_ENTRY_PATTERN)) - {current_entry}
    newest_first = sorted(entries, key=lambda entry: entry.stat().st_mtime, reverse=True)
    partial_entries = directory.glob(f".{_ENTRY_PATTERN}{PARTIAL_SUFFIX}")
    for entry in [*newest_first[MAX_ENTRY_COUNT - 1 :], *partial_entries]:
        shutil.rmtree(entry, ignore_errors=True)


def save_graphs(encoder: PromptEncoder, output_directory: Path) -> None:
    """Export the layers that have a graph, remove them from the model, and save the rest."""
    model, dtype = encoder.model, hardware.get_compute_dtype(torch.device("cpu"))
    statistics = measure_layer_inputs(encoder)
    # A tower in native bf16 gains little from 8 bits.
    if dtype == torch.float32 and (tower := onnx_vision.find_vision_tower(model)):
        onnx_vision.export_vision_layers(tower, statistics, output_directory / VISION_FILE_NAME)
        tower.encoder.layers = torch.nn.ModuleList()
        model.config.vision_config.num_hidden_layers = 0
    onnx_decoder.export_decoder(model, statistics, output_directory / DECODER_FILE_NAME)
    model.get_decoder().layers = torch.nn.ModuleList()
    model.config.get_text_config().num_hidden_layers = 0
    # The graph includes the output layer. Tying it here avoids saving a second copy.
    model.config.tie_word_embeddings = True
    model.get_output_embeddings().weight = model.get_input_embeddings().weight
    model.to(dtype).save_pretrained(output_directory)
