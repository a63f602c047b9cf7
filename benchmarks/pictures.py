"""One picture in four steps: ours and the peers, in alternation.

    python -m benchmarks.pictures [--directory DIRECTORY] [--peers PEER ...] [--cache DIRECTORY]

`--directory` is one that `python -m tests.support.full_size_models.diffusion` wrote. Without it,
the app's own models are used. `--cache` keeps OpenVINO's converted models, for one set of weights.
With an empty `--peers`, it reports a book's first picture and our UNet's error against fp32.
Every side gets the same safety checker and precomputed image embeddings.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import torch
from diffusers import LCMScheduler, StableDiffusionPipeline
from torch import Tensor

from storybook.files import ASSETS_DIRECTORY
from storybook.illustrator import model_files
from storybook.illustrator.components import read_image
from storybook.illustrator.interface import IllustrationRequest
from storybook.illustrator.loader import load_illustrator, prefetch_image_embeddings
from storybook.illustrator.safety import INFERENCE_STEPS
from storybook.illustrator.sq_adapter import build_conditioning
from storybook.illustrator.stable_diffusion import PHOTO_STYLE_SCALE, SQIllustrator
from storybook.runtime import hardware
from storybook.runtime.hub import download_model
from storybook.runtime.pretrained import detect_weight_variant
from storybook.settings import Settings

SCENE = "A family walks past a pond at sunset"
TIMESTEP = 999
PEERS = (
    "diffusers",
    "openvino-fp32",
    "openvino-int8",
    "openvino-int8-convolutions",
    "stable-diffusion.cpp",
)
_REPOSITORIES = ("diffusion_model", "lcm_lora", "ip_adapter", "tiny_vae")

type DrawFunction = Callable[[int], object]
"""Draws one picture from a seed."""


@torch.no_grad()
def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--directory", type=Path)
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=["diffusers"])
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args(arguments)
    overrides = {"illustrator": "sq-adapter", "sq_adapter": None}
    for name in _REPOSITORIES if options.directory else ():
        overrides[name] = str(options.directory / Settings.model_fields[name].default.split("/")[1])
    settings = Settings().model_copy(update=overrides)
    device = hardware.select_device(settings.device)
    print(
        f"{device}, {hardware.get_cpu_thread_count()} threads, {hardware.get_compute_dtype(device)}"
    )
    draw_functions = {"storybook": _load_storybook(settings, report_startup=not options.peers)}
    with tempfile.TemporaryDirectory() as directory:
        for name in options.peers:
            draw_functions[name] = _load_peer(name, settings, options.cache or Path(directory))
    timings: dict[str, list[float]] = {name: [] for name in draw_functions}
    for seed in range(options.runs):
        for name, draw_image in draw_functions.items():
            timings[name].append(_measure_seconds(partial(draw_image, seed)))
    for name, seconds in timings.items() if options.runs else ():
        runs = ", ".join(f"{value:.1f}" for value in seconds)
        ratio = median(timings["storybook"]) / median(seconds)
        print(f"{name}: median {median(seconds):.1f} s of {runs}; ours takes {ratio:.2f} of it")


def build_reference_pipeline(settings: Settings, device: torch.device) -> Any:
    """Build the pipeline as diffusers' LCM-LoRA and IP-Adapter guides do."""
    files = model_files.download_stable_diffusion(settings, tiny_vae=False)
    download_model(settings.diffusion_model, ["model_index.json", "feature_extractor/*"])
    variant = detect_weight_variant(files.checkpoint / "unet")
    pipeline = StableDiffusionPipeline.from_pretrained(
        files.checkpoint, variant=variant, dtype=torch.float32
    )
    pipeline.scheduler = LCMScheduler.from_config(pipeline.scheduler.config)
    pipeline.load_lora_weights(str(files.lcm_lora), weight_name=model_files.LCM_LORA)
    pipeline.fuse_lora()
    pipeline.unload_lora_weights()
    pipeline.load_ip_adapter(str(files.ip_adapter), *model_files.IP_ADAPTER.split("/"))
    pipeline.set_ip_adapter_scale(PHOTO_STYLE_SCALE)
    pipeline.set_progress_bar_config(disable=True)
    return pipeline.to(device)


def build_reference_options(seed: int) -> dict[str, Any]:
    generator = torch.Generator().manual_seed(seed)
    return {"num_inference_steps": INFERENCE_STEPS, "guidance_scale": 1.0, "generator": generator}


def _load_storybook(settings: Settings, report_startup: bool) -> DrawFunction:
    start = time.perf_counter()
    illustrator = _load_sq_illustrator(settings)
    print(f"Loading ours: {time.perf_counter() - start:.1f} s")
    if report_startup:
        _report_first_pictures(illustrator, settings)
    draw_image, unet_inputs = _create_draw_function(illustrator), _create_unet_inputs(illustrator)
    noise = _predict_noise(illustrator, unet_inputs)  # This also warms the UNet up.
    if report_startup:
        expected = _predict_noise(_load_fp32_illustrator(settings), unet_inputs)
        error = (noise - expected).norm() / expected.norm()
        print(f"Our UNet's output at timestep {TIMESTEP} differs from fp32 by {error:.2%}")
    return draw_image


def _report_first_pictures(illustrator: SQIllustrator, settings: Settings) -> None:
    """Time the process's first picture, after a prefetch, and another album's, without one."""
    photos, other_photos = _list_photos("wildlife-park"), _list_photos("canyon-trip")[:5]
    seconds = _measure_seconds(partial(prefetch_image_embeddings, settings, photos))
    print(f"Prefetching the embeddings of {len(photos)} photos: {seconds:.1f} s")
    for label, paths in {"prefetched": photos, "new": other_photos}.items():
        request = IllustrationRequest("page", SCENE, "photos", 0, paths)
        seconds = _measure_seconds(partial(illustrator.draw, request))
        print(f"First picture, with {len(paths)} {label} photos: {seconds:.1f} s")
    if illustrator.unet.device.type == "cuda":
        print(f"Peak GPU memory: {torch.cuda.max_memory_allocated() / 1e9:.1f} GB")


def _load_peer(name: str, settings: Settings, cache_directory: Path) -> DrawFunction:
    if name == "diffusers":
        return _load_diffusers(settings)
    if name == "stable-diffusion.cpp":
        from benchmarks.peer_stable_diffusion_cpp import load_pipeline

        return load_pipeline(settings, SCENE)
    from benchmarks.peer_openvino import convert_illustrator

    illustrator = _load_fp32_illustrator(settings)
    draw_image, unet_inputs = _create_draw_function(illustrator), _create_unet_inputs(illustrator)
    convert_illustrator(illustrator, unet_inputs, name.removeprefix("openvino-"), cache_directory)
    _predict_noise(illustrator, unet_inputs)  # Warms the UNet up.
    return draw_image


def _load_diffusers(settings: Settings) -> DrawFunction:
    device = hardware.select_device(settings.device)
    pipeline = build_reference_pipeline(settings, device)
    photo = read_image(_list_photos("wildlife-park")[0])
    embeddings = [pipeline.encode_image(photo, device, 1)[0][None]]
    pipeline.image_encoder = None
    draw_image = partial(pipeline, SCENE, ip_adapter_image_embeds=embeddings)
    draw_image(num_inference_steps=1, guidance_scale=1.0, output_type="latent")  # Warms up.
    return lambda seed: draw_image(**build_reference_options(seed))


def _load_sq_illustrator(settings: Settings) -> SQIllustrator:
    illustrator = load_illustrator(settings)
    assert isinstance(illustrator, SQIllustrator)
    illustrator.adapter.set_scale(PHOTO_STYLE_SCALE)
    return illustrator


def _load_fp32_illustrator(settings: Settings) -> SQIllustrator:
    files = model_files.download_stable_diffusion(settings, tiny_vae=True)
    illustrator = SQIllustrator(files, None, torch.device("cpu"), torch.float32)
    illustrator.adapter.set_scale(PHOTO_STYLE_SCALE)
    return illustrator


def _create_draw_function(illustrator: SQIllustrator) -> DrawFunction:
    request = IllustrationRequest("page", SCENE, "photos", 0, _list_photos("wildlife-park")[:1])
    illustrator.style_tokens.get_tokens(request.context_paths)
    return lambda seed: illustrator.draw(replace(request, seed=seed))


def _create_unet_inputs(illustrator: SQIllustrator) -> list[Tensor]:
    """Return latents, a timestep, text states and style tokens, on the CPU."""
    size, generator = illustrator.unet.config.sample_size, torch.Generator().manual_seed(0)
    latents = torch.randn(1, 4, size, size, generator=generator)
    style_tokens = illustrator.style_tokens.get_tokens(_list_photos("wildlife-park")[:1])
    conditions = illustrator.text_encoder([SCENE]), style_tokens
    return [
        latents,
        torch.tensor(TIMESTEP),
        *(tensor.float().cpu().clone() for tensor in conditions),
    ]


def _predict_noise(illustrator: SQIllustrator, unet_inputs: Sequence[Tensor]) -> Tensor:
    unet, (latents, timestep, *conditions) = illustrator.unet, unet_inputs
    latents, *conditions = (tensor.to(unet.device, unet.dtype) for tensor in (latents, *conditions))
    noise: Tensor = unet(latents, timestep, build_conditioning(*conditions)).sample
    return noise.float().cpu()


def _list_photos(album_name: str) -> tuple[Path, ...]:
    return tuple(sorted((ASSETS_DIRECTORY / "examples" / album_name).glob("*.jpg")))


def _measure_seconds(function: Callable[[], object]) -> float:
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


if __name__ == "__main__":
    main()
