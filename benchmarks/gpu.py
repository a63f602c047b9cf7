"""Generation, drawing and training on a CUDA GPU, with full-size models of random weights.

    python -m benchmarks.gpu [--writer duo|standard|standard-gpu|large] [--memory-gib N]

Prints rates and peak memory beside stock transformers and diffusers. Needs the dev extra and 30 GB
of temporary disk space, and downloads nothing. `--memory-gib` imitates a smaller card.
"""

import argparse
import importlib
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

from benchmarks.peer_transformers import StockTransformers
from benchmarks.pictures import SCENE, build_reference_options, build_reference_pipeline
from benchmarks.story import create_uncached_photos, record_story
from benchmarks.story_calls import RecordedCall, Timing, replay_calls
from storybook import Request, Settings, Studio
from storybook.illustrator.components import read_image
from storybook.illustrator.interface import IllustrationRequest
from storybook.illustrator.loader import load_illustrator
from storybook.pipeline.model_provider import ModelProvider
from storybook.runtime import hardware
from storybook.runtime.memory_release import release_unused_memory
from storybook.writer.loader import load_local_engine
from storybook.writer.presets import DUO, SMALL
from train.data.jsonl import write_jsonl
from train.data.preference_pairs import PreferencePair, replace_page_text
from train.data.records import Record, RecordPage
from train.stages import load_stage, read_options
from train.training.trainer import Trainer

BATCH_SIZE = 4
STEP_COUNT = 3
PAGE_TEXT = "We walked up the valley until the trees gave way, and sat down to eat our lunch."


@contextmanager
def measure_section(name: str) -> Iterator[list[str]]:
    """Print the results appended to the yielded list, with the section's peak GPU memory."""
    release_unused_memory()
    if torch.cuda.is_initialized():
        torch.cuda.reset_peak_memory_stats()
    results: list[str] = []
    yield results
    peak_gib = torch.cuda.max_memory_reserved() / 2**30
    print(f"{name}: {', '.join(results)}; peak {peak_gib:.1f} GiB", flush=True)


def measure_seconds(task: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    task()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start_time


def build_models(directory: Path, preset: str) -> Settings:
    # Imported by name, because the tests' builders have no type annotations.
    tiny, diffusion, writers, repositories = (
        importlib.import_module(f"tests.support.{name}")
        for name in (
            "tiny_models.diffusion",
            "full_size_models.diffusion",
            "full_size_models.writers",
            "tiny_models.repositories",
        )
    )
    writers.save_full_size_writer(directory / "writer", preset)
    variables = tiny.build_tiny_illustrator(directory, diffusion.DREAMSHAPER_CONFIGS)
    fields = {"writer": str(directory / "writer"), "device": "auto", "adapter": "none"}
    fields |= {"quantization": "nf4"}
    if preset == DUO.name:
        writers.save_full_size_writer(directory / "captioner", SMALL.name)
        fields["captioner"] = str(directory / "captioner")
    # Format 1 bounds each reply, which a model with random weights does not end by itself.
    fields |= {"prompt_template": "format-1", "home": str(directory), "cache": str(directory)}
    settings: Settings = repositories.create_settings(variables | fields)
    return settings


def format_timing(timing: Timing) -> str:
    return f"{timing.tokens_per_second:.1f} tokens/s, {timing.seconds:.1f} s a story"


def measure_generation(name: str, settings: Settings) -> list[RecordedCall]:
    """Time a story from three photos, after a first one that loads the kernels."""
    with measure_section(name) as results:
        engine = load_local_engine(settings, fall_back=False)
        for seed in range(2):
            photos = create_uncached_photos(settings.home, 3)
            recorder = record_story(engine, settings, photos, seed)
        results.append(format_timing(recorder.timing))
    return recorder.calls


def measure_stock_generation(calls: list[RecordedCall]) -> None:
    with measure_section("  stock transformers") as results:
        peers = {model: StockTransformers(model).replay_calls for model in {c.model for c in calls}}
        replay_calls(calls, peers)  # The first call at each sequence length also selects kernels.
        results.append(format_timing(replay_calls(calls, peers)))


@torch.inference_mode()
def measure_drawing(settings: Settings, photos: list[Path]) -> None:
    request = IllustrationRequest("page", SCENE, "photos", 0, tuple(photos))
    with measure_section("Drawing") as results:
        draw = load_illustrator(settings).draw
        first_seconds = measure_seconds(partial(draw, request))
        seconds = min(measure_seconds(partial(draw, replace(request, seed=n))) for n in (1, 2, 3))
        results += [f"{seconds:.2f} s a picture", f"the first {first_seconds:.1f} s"]
        del draw
    with measure_section("  stock diffusers") as results:
        device = hardware.select_device(settings.device)
        pipeline = build_reference_pipeline(settings, torch.device("cpu"))
        pipeline.to(device, hardware.get_compute_dtype(device))
        embeddings = [pipeline.encode_image(read_image(photos[0]), device, 1)[0][None]]
        run = partial(pipeline, SCENE, ip_adapter_image_embeds=embeddings)
        seconds = min(measure_seconds(partial(run, **build_reference_options(n))) for n in range(4))
        results.append(f"{seconds:.2f} s a picture")
        del pipeline, run


def measure_prediction(settings: Settings, photos: list[Path]) -> None:
    with measure_section("Both together") as results:
        studio = Studio(models=ModelProvider(settings))
        studio.models.get_writer()
        studio.models.get_illustrator()
        start_time = time.perf_counter()
        book = studio.tell(photos[:1], Request(mode="predict", pages=3, seed=0)).result()
        if problems := {page.problem for page in book.pages} - {""}:
            raise RuntimeError(f"Drawing failed: {problems}")
        results.append(f"3 pages and 2 pictures in {time.perf_counter() - start_time:.1f} s")
        del studio


def measure_training(settings: Settings, photos: list[Path]) -> None:
    directory = settings.home
    pages = tuple(RecordPage(image=str(path), note="A valley.", text=PAGE_TEXT) for path in photos)
    records = [
        Record(id=str(index), title=f"Day {index}", pages=pages)
        for index in range(BATCH_SIZE * STEP_COUNT)
    ]
    write_jsonl(records, directory / "records.jsonl")
    pairs = (
        PreferencePair(id=r.id, chosen=r, rejected=replace_page_text(r, 2, text="A photo."))
        for r in records
    )
    write_jsonl(pairs, directory / "pairs.jsonl")
    lora_options = {"model": settings.writer, "qlora": True, "gradient_checkpointing": True}
    stages: dict[str, dict[str, Any]] = {
        "sft": lora_options,
        "dpo": lora_options | {"data": [directory / "pairs.jsonl"], "parent": f"{directory}/sft"},
        "sq-adapter": {"model": settings.diffusion_model, "ip_adapter": settings.ip_adapter},
    }
    for name, stage_options in stages.items():
        values = {"data": [directory / "records.jsonl"], "output": directory / name, "held_out": 0}
        values |= {"batch_size": BATCH_SIZE, "micro_batch_size": 2, "stop_at_step": STEP_COUNT}
        options = read_options(name, values | {"cache_features": False} | stage_options)
        with measure_section(f"Training {name}") as results, time_fit(results):
            load_stage(name).run(options)


@contextmanager
def time_fit(results: list[str]) -> Iterator[None]:
    """Append the rate of `Trainer.fit`, which excludes loading and includes one checkpoint."""
    fit = Trainer.fit

    def fit_and_measure(*args: Any) -> None:
        seconds = measure_seconds(partial(fit, *args))
        results.append(f"{seconds / STEP_COUNT:.1f} s a step of {BATCH_SIZE} examples")

    with patch.object(Trainer, "fit", fit_and_measure):
        yield


def measure_all(settings: Settings, photos: list[Path]) -> None:
    measure_stock_generation(measure_generation("NF4 generation", settings))
    measure_drawing(settings, photos)
    measure_prediction(settings, photos)
    measure_training(settings, photos)
    trained_settings = settings.model_copy(update={"adapter": str(settings.home / "dpo")})
    measure_generation("NF4 generation with the trained adapter", trained_settings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--writer", default="standard-gpu")
    parser.add_argument("--memory-gib", type=float, help="only run both models, in this memory")
    options = parser.parse_args()
    if hardware.select_device().type != "cuda":
        parser.exit(1, f"{hardware.probe_accelerator()[1] or 'There is no CUDA GPU.'}\n")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}, writer {options.writer}")
    start_time = time.perf_counter()
    with tempfile.TemporaryDirectory() as directory:
        settings = build_models(Path(directory), options.writer)
        photos = create_uncached_photos(settings.home, 5)
        if options.memory_gib:
            card = hardware.detect_hardware(torch.device("cuda"))
            torch.cuda.set_per_process_memory_fraction(options.memory_gib / card.memory_gib)
            detect_hardware = hardware.detect_hardware
            with patch.object(
                hardware,
                "detect_hardware",
                lambda device: replace(detect_hardware(device), memory_gib=options.memory_gib),
            ):
                measure_prediction(settings, photos)
        else:
            measure_all(settings, photos)
    print(f"Total: {time.perf_counter() - start_time:.0f} s")


if __name__ == "__main__":
    main()
