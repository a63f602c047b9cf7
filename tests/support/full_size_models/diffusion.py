"""The default illustrator at its real size (5.4 GB), with random weights.

    python -m tests.support.full_size_models.diffusion OUTPUT_DIRECTORY

The slow tests reuse that directory when FULL_SIZE_MODELS_DIRECTORY is set to it.
"""

import json
import os
import shutil
import sys
from pathlib import Path

from tests.support.processes import ROOT
from tests.support.tiny_models.repositories import build_environment, write_stable_diffusion


def _create_clip_config(hidden_size, layer_count, head_count, **fields):
    sizes = {"hidden_size": hidden_size, "intermediate_size": 4 * hidden_size}
    return sizes | {"num_hidden_layers": layer_count, "num_attention_heads": head_count} | fields


# The values in which DreamShaper 8 and IP-Adapter differ from the libraries' defaults.
DREAMSHAPER_CONFIGS = {
    "unet": {"sample_size": 64, "cross_attention_dim": 768},
    "vae": {
        "sample_size": 512,
        "block_out_channels": [128, 256, 512, 512],
        "down_block_types": ["DownEncoderBlock2D"] * 4,
        "up_block_types": ["UpDecoderBlock2D"] * 4,
        "layers_per_block": 2,
    },
    "text_encoder": _create_clip_config(768, 12, 12, vocab_size=49_408, projection_dim=768),
    "safety_checker": {
        "vision_config": _create_clip_config(1024, 24, 16, patch_size=14),
        "projection_dim": 768,
    },
    "image_encoder": _create_clip_config(
        1280, 32, 16, patch_size=14, projection_dim=1024, hidden_act="gelu"
    ),
    "taesd": {},
}


def build_full_size_models(directory: Path, shapes_directory: Path) -> dict[str, str]:
    """`shapes_directory` has the published configs and the lists of tensor shapes."""
    if (directory / "finished").exists():
        return build_environment(directory)

    def read_json(name):
        return json.loads((shapes_directory / name).read_text())

    for path in (shapes_directory / "sd15").rglob("*.*"):
        target_path = directory / "dreamshaper-8" / path.relative_to(shapes_directory / "sd15")
        target_path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target_path)
    write_stable_diffusion(
        directory,
        # diffusers' defaults are TAESD's own configuration.
        {"image_encoder": read_json("ip-adapter/image_encoder/config.json"), "taesd": {}},
        read_json("lcm-lora/lcm-lora-sdv1-5.shapes.json"),
        read_json("ip-adapter/ip-adapter_sd15.shapes.json"),
    )
    (directory / "finished").touch()
    return build_environment(directory)


def use_full_size_models(shared_data: Path, tmp_path_factory) -> dict[str, str]:
    directory = (
        os.environ.get("FULL_SIZE_MODELS_DIRECTORY") or tmp_path_factory.getbasetemp() / "full-size"
    )
    return build_full_size_models(Path(directory).absolute(), shared_data / "model-shapes")


if __name__ == "__main__":
    variables = build_full_size_models(
        Path(sys.argv[1]).absolute(), ROOT.parent / "shared/data/model-shapes"
    )
    print(*(f"{name}={value}" for name, value in variables.items()), sep="\n")
