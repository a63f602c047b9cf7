"""Directories in the layout of the illustrators' Hub repositories, with random weights."""

import json
import math

import torch
from diffusers import AutoencoderKL, AutoencoderTiny, UNet2DConditionModel
from diffusers.pipelines.stable_diffusion.safety_checker import StableDiffusionSafetyChecker
from safetensors.torch import save_file
from transformers import CLIPTextModel, CLIPVisionModelWithProjection

from storybook import Settings

REPOSITORY_NAMES = {
    "STORYBOOK_DIFFUSION_MODEL": "dreamshaper-8",
    "STORYBOOK_LCM_LORA": "lcm-lora-sdv1-5",
    "STORYBOOK_IP_ADAPTER": "IP-Adapter",
    "STORYBOOK_TINY_VAE": "taesd",
}


def build_environment(directory):
    """Return the environment variables that select the repositories in `directory`."""
    directories = {
        name: str(directory / repository) for name, repository in REPOSITORY_NAMES.items()
    }
    return {"STORYBOOK_ILLUSTRATOR": "sq-adapter", **directories}


def create_settings(variables):
    fields = {name.removeprefix("STORYBOOK_").lower(): value for name, value in variables.items()}
    return Settings(**{"device": "cpu", "sq_adapter": None, **fields})


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


def get_tensor_shapes(model_class, config):
    with torch.device("meta"):
        if hasattr(model_class, "from_config"):
            model = model_class.from_config(config)
        else:
            model = model_class(model_class.config_class.from_dict(json.loads(json.dumps(config))))
    return {name: tuple(tensor.shape) for name, tensor in model.state_dict().items()}


def write_weights(path, shapes, dtype=torch.float16):
    """Save random tensors of `shapes`, scaled so that activations neither vanish nor overflow."""
    generator = torch.Generator().manual_seed(len(shapes))

    def create_tensor(name, shape):
        if name.endswith(".alpha"):
            return torch.tensor(8.0)
        if len(shape) <= 1 and not name.endswith("bias"):
            return torch.ones(shape)
        bound = 0.05 if len(shape) == 1 else math.sqrt(3 / math.prod(shape[1:]))
        return torch.empty(shape).uniform_(-bound, bound, generator=generator)

    path.parent.mkdir(parents=True, exist_ok=True)
    weights = {name: create_tensor(name, shape).to(dtype) for name, shape in shapes.items()}
    save_file(weights, path, metadata={"format": "pt"})


def write_stable_diffusion(directory, configs, lora_shapes, ip_adapter_shapes):
    """Write all weights. The checkpoint's JSON and tokenizer files must already exist."""
    checkpoint, lora, ip_adapter, taesd = (directory / name for name in REPOSITORY_NAMES.values())

    def read_shapes(model_class, component):
        return get_tensor_shapes(
            model_class, json.loads((checkpoint / component / "config.json").read_text())
        )

    # The published files use CLIP's older tensor names, which have an extra prefix.
    text_shapes = read_shapes(CLIPTextModel, "text_encoder")
    text_shapes = {f"text_model.{name}": shape for name, shape in text_shapes.items()}
    safety_shapes = {
        f"vision_model.{name}" if name.startswith("vision_model.") else name: shape
        for name, shape in read_shapes(StableDiffusionSafetyChecker, "safety_checker").items()
    }
    write_weights(checkpoint / "text_encoder/model.fp16.safetensors", text_shapes)
    write_weights(checkpoint / "safety_checker/model.fp16.safetensors", safety_shapes)
    for component, model_class in {"unet": UNet2DConditionModel, "vae": AutoencoderKL}.items():
        path = checkpoint / component / "diffusion_pytorch_model.fp16.safetensors"
        write_weights(path, read_shapes(model_class, component))
    write_weights(lora / "pytorch_lora_weights.safetensors", lora_shapes)
    write_weights(ip_adapter / "models/ip-adapter_sd15.safetensors", ip_adapter_shapes)
    encoder = get_tensor_shapes(CLIPVisionModelWithProjection, configs["image_encoder"])
    write_json(ip_adapter / "models/image_encoder/config.json", configs["image_encoder"])
    write_weights(ip_adapter / "models/image_encoder/model.safetensors", encoder, torch.float32)
    write_json(taesd / "config.json", {"_class_name": "AutoencoderTiny", **configs["taesd"]})
    tiny_vae = get_tensor_shapes(AutoencoderTiny, configs["taesd"])
    write_weights(taesd / "diffusion_pytorch_model.safetensors", tiny_vae, torch.float32)
    return build_environment(directory)
