"""A story from five unseen photos, beside llama.cpp and stock transformers on the same calls.

python -m benchmarks.story [--writer NAME] [--gguf FILE --mmproj FILE --duo-gguf FILE] [--long]

NAME can be the output directory of `python -m tests.support.full_size_models.writers`.
"""

import argparse
import os
import pickle
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import torch
from PIL import Image

from benchmarks.story_calls import RecordingEngine, Timing, replay_calls
from storybook import Request, Settings, Studio
from storybook.files import ASSETS_DIRECTORY
from storybook.pipeline.model_provider import ModelProvider
from storybook.runtime.hardware import get_cpu_thread_count
from storybook.writer.loader import load_local_engine
from storybook.writer.local_engine import LocalEngine
from storybook.writer.presets import COMPACT, DUO


def create_uncached_photos(directory: Path, count: int) -> list[Path]:
    """Return `count` example photos, randomly cropped so that they miss every cache."""
    sources = sorted(ASSETS_DIRECTORY.glob("examples/*/*.jpg"))
    paths = []
    for number in range(count):
        image = Image.open(sources[number % len(sources)])
        left, top = (random.randrange(1, 60) for _ in range(2))
        paths.append(Path(tempfile.mkdtemp(dir=directory)) / "photo.jpg")
        image.crop((left, top, *image.size)).save(paths[-1], quality=90)
    return paths


def record_story(
    engine: LocalEngine, settings: Settings, photos: list[Path], seed: int
) -> RecordingEngine:
    recorder = RecordingEngine(engine)
    studio = Studio(models=ModelProvider(settings, lambda _: recorder))
    start_time = time.perf_counter()
    studio.tell(photos, Request(seed=seed)).result()
    recorder.timing.seconds = time.perf_counter() - start_time
    return recorder


def time_process(
    command: list[str], settings: Settings, standard_input: bytes = b""
) -> tuple[float, bytes]:
    home = str(settings.home / "another")
    environment = {**os.environ, "STORYBOOK_HOME": home, "STORYBOOK_WRITER": settings.writer}
    start_time = time.perf_counter()
    process = subprocess.run(
        [sys.executable, "-m", *command], input=standard_input, env=environment, capture_output=True
    )
    if process.returncode:
        sys.exit(process.stderr.decode())
    return time.perf_counter() - start_time, process.stdout


def format_peak_memory() -> str:
    if torch.cuda.is_initialized():
        return f"peak GPU memory {torch.cuda.max_memory_reserved() / 1e9:.2f} GB"
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return f"peak memory {peak / (1e9 if sys.platform == 'darwin' else 1e6):.2f} GB"


def compare_with_peers(
    engine: LocalEngine, settings: Settings, options: argparse.Namespace
) -> None:
    peers = {}
    if options.gguf:
        from benchmarks.peer_llama_cpp import LlamaCpp

        peers[COMPACT.model] = LlamaCpp(
            options.gguf, options.mmproj, get_cpu_thread_count()
        ).replay_calls
        if engine.caption_engine:
            peers[DUO.model] = LlamaCpp(options.duo_gguf, None, get_cpu_thread_count()).replay_calls
    timings: dict[str, list[Timing]] = {}
    for seed in range(options.runs):
        photos = create_uncached_photos(settings.home, 5)
        recorder = record_story(engine, settings, photos, seed)
        timings.setdefault("Storybook", []).append(recorder.timing)
        if peers:
            timings.setdefault("llama.cpp", []).append(replay_calls(recorder.calls, peers))
    our_seconds = median(timing.seconds for timing in timings["Storybook"])
    print(
        f"{len(recorder.calls)} calls, "
        f"{sum(len(call.reply_tokens) for call in recorder.calls)} tokens written, "
        f"{recorder.occasion_seconds:.1f} s of ours to classify the occasion"
    )
    for name, runs in timings.items():
        seconds, rate = (
            median(run.seconds for run in runs),
            median(run.tokens_per_second for run in runs),
        )
        print(f"{name}: {seconds:.1f} s ({seconds / our_seconds:.2f} x ours), {rate:.1f} tokens/s")

    if options.no_stock:
        return
    # The same photos and seed give the same story, so both write the same number of characters.
    command = ["storybook", "tell", *map(str, photos), "--seed", str(seed)]
    our_process_seconds, _ = time_process(command, settings)
    stock_command = ["benchmarks.peer_transformers"]
    stock_process_seconds, output = time_process(
        stock_command, settings, pickle.dumps(recorder.calls)
    )
    seconds, rate, second_replay_seconds = map(float, output.split())
    stock_process_seconds -= second_replay_seconds
    print(f"transformers NF4: {seconds:.1f} s ({seconds / our_seconds:.2f} x), {rate:.1f} tokens/s")
    print(
        f"Whole process: ours {our_process_seconds:.1f} s, "
        f"the stock script {stock_process_seconds:.1f} s"
    )


def time_prediction(engine: LocalEngine, settings: Settings) -> None:
    studio = Studio(models=ModelProvider(settings, lambda _: engine))
    for seed, state in enumerate(("loading the illustrator", "both models loaded")):
        photos, start_time = create_uncached_photos(settings.home, 5), time.perf_counter()
        book = studio.tell(photos, Request(mode="predict", seed=seed)).result()
        drawn_count = sum(page.predicted and bool(page.picture) for page in book.pages)
        seconds = time.perf_counter() - start_time
        print(f"Prediction, {state}: {seconds:.1f} s, {drawn_count} drawn, {format_peak_memory()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--writer", default=COMPACT.name, help="a preset or a directory")
    parser.add_argument("--gguf", type=Path, help="the compact model for llama.cpp, as Q4_0")
    parser.add_argument("--mmproj", type=Path, help="its vision tower")
    parser.add_argument("--duo-gguf", type=Path, help="the duo writer's text model, as Q4_0")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--long", action="store_true", help="also compare 60 pages with 6")
    parser.add_argument("--no-stock", action="store_true", help="leave out stock transformers")
    parser.add_argument("--predict", action="store_true", help="also write and draw 3 new pages")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        settings = Settings(home=Path(home), writer=options.writer)
        engine = load_local_engine(settings, fall_back=False)
        record_story(engine, settings, create_uncached_photos(settings.home, 1), 0)
        for count in (6, 60) if options.long else (6,):
            seconds = record_story(
                engine, settings, create_uncached_photos(settings.home, count), 0
            ).timing.seconds
            print(
                f"{count} pages: {seconds / count:.2f} s a page, {format_peak_memory()}", flush=True
            )
        compare_with_peers(engine, settings, options)
        if options.predict:
            time_prediction(engine, settings)


if __name__ == "__main__":
    main()
