"""Tiny diffusion pipelines with the real architectures and random weights."""

from pathlib import Path

from diffusers import AutoencoderKLFlux2, Flux2Transformer2DModel, UNet2DConditionModel
from tokenizers.pre_tokenizers import ByteLevel
from transformers import Qwen3ForCausalLM

from tests.support.tiny_models.repositories import (
    get_tensor_shapes,
    write_json,
    write_stable_diffusion,
    write_weights,
)

IMAGE_SIZE = 128
HIDDEN_SIZE = 32
FEATURE_SIZE = 24

_CLIP_CONFIG = {
    "hidden_size": HIDDEN_SIZE,
    "intermediate_size": HIDDEN_SIZE,
    "num_attention_heads": 2,
    "num_hidden_layers": 1,
}
_VISION_CONFIG = {**_CLIP_CONFIG, "image_size": 224, "patch_size": 56}
_UNET_CONFIG = {
    "sample_size": IMAGE_SIZE // 8,
    "block_out_channels": [16, 32],
    "down_block_types": ["CrossAttnDownBlock2D", "DownBlock2D"],
    "up_block_types": ["UpBlock2D", "CrossAttnUpBlock2D"],
    "layers_per_block": 1,
    "norm_num_groups": 8,
    "attention_head_dim": 2,
    "cross_attention_dim": HIDDEN_SIZE,
}
_VAE_CONFIG = {
    "sample_size": IMAGE_SIZE,
    "block_out_channels": [8] * 4,
    "down_block_types": ["DownEncoderBlock2D"] * 4,
    "up_block_types": ["UpDecoderBlock2D"] * 4,
    "layers_per_block": 1,
    "norm_num_groups": 4,
}
_TAESD_CONFIG = {
    "encoder_block_out_channels": [8] * 4,
    "decoder_block_out_channels": [8] * 4,
    "num_encoder_blocks": [1] * 4,
    "num_decoder_blocks": [1] * 4,
}
_TINY_CONFIGS = {
    "unet": _UNET_CONFIG,
    "vae": _VAE_CONFIG,
    "text_encoder": _CLIP_CONFIG,
    "safety_checker": {"vision_config": _VISION_CONFIG, "projection_dim": FEATURE_SIZE},
    "image_encoder": {**_VISION_CONFIG, "projection_dim": FEATURE_SIZE},
    "taesd": _TAESD_CONFIG,
}
_KLEIN_CONFIGS = {
    "transformer": {
        "num_layers": 1,
        "num_single_layers": 1,
        "num_attention_heads": 1,
        "attention_head_dim": 16,
        "axes_dims_rope": [4] * 4,
        "joint_attention_dim": 3 * 8,
        "guidance_embeds": False,
    },
    "text_encoder": {"hidden_size": 8},
    "vae": _VAE_CONFIG,
}


def build_tiny_illustrator(directory: Path, configs=None) -> dict[str, str]:
    """Write the default illustrator's four repositories, and return their environment variables."""
    configs = configs or _TINY_CONFIGS
    checkpoint = directory / "dreamshaper-8"
    alphabet = sorted(ByteLevel.alphabet())
    tokens = [
        *alphabet,
        *(f"{character}</w>" for character in alphabet),
        "<|startoftext|>",
        "<|endoftext|>",
    ]
    files = {
        "model_index.json": {
            "_class_name": "StableDiffusionPipeline",
            "feature_extractor": ["transformers", "CLIPImageProcessor"],
            "safety_checker": ["stable_diffusion", "StableDiffusionSafetyChecker"],
            "scheduler": ["diffusers", "DEISMultistepScheduler"],
            "text_encoder": ["transformers", "CLIPTextModel"],
            "tokenizer": ["transformers", "CLIPTokenizer"],
            "unet": ["diffusers", "UNet2DConditionModel"],
            "vae": ["diffusers", "AutoencoderKL"],
        },
        "feature_extractor/preprocessor_config.json": {"size": 224, "crop_size": 224},
        "safety_checker/config.json": configs["safety_checker"],
        "scheduler/scheduler_config.json": {
            "_class_name": "DEISMultistepScheduler",
            "beta_start": 0.00085,
            "beta_end": 0.012,
            "beta_schedule": "scaled_linear",
            "steps_offset": 1,
            "clip_sample": False,
            "set_alpha_to_one": False,
            "timestep_spacing": "leading",
        },
        "text_encoder/config.json": {
            "vocab_size": len(tokens),
            **configs["text_encoder"],
            "bos_token_id": 0,
            "eos_token_id": 2,
        },
        "tokenizer/tokenizer_config.json": {"model_max_length": 77},
        "tokenizer/vocab.json": {token: index for index, token in enumerate(tokens)},
        "unet/config.json": configs["unet"],
        "vae/config.json": configs["vae"],
    }
    for name, value in files.items():
        write_json(checkpoint / name, value)
    (checkpoint / "tokenizer/merges.txt").write_text("#version: 0.2\n")
    unet_shapes = get_tensor_shapes(UNet2DConditionModel, configs["unet"])
    return write_stable_diffusion(
        directory,
        configs,
        _get_lora_shapes(unet_shapes),
        _get_ip_adapter_shapes(unet_shapes, configs),
    )


def build_klein(directory: Path, configs=_KLEIN_CONFIGS) -> dict[str, str]:
    """Write klein's repository. Its safety checker comes from `build_tiny_illustrator`."""
    tokens = [*sorted(ByteLevel.alphabet()), "<|endoftext|>", "<|im_start|>", "<|im_end|>"]
    text_encoder = {
        "model_type": "qwen3",
        "vocab_size": len(tokens),
        "num_hidden_layers": 28,  # The pipeline reads layers 9, 18 and 27.
        "num_attention_heads": 1,
        "num_key_value_heads": 1,
        "head_dim": 8,
        "intermediate_size": 8,
        "tie_word_embeddings": True,
        **configs["text_encoder"],
    }
    files = {
        "model_index.json": {
            "_class_name": "Flux2KleinPipeline",
            "is_distilled": True,
            "scheduler": ["diffusers", "FlowMatchEulerDiscreteScheduler"],
            "text_encoder": ["transformers", "Qwen3ForCausalLM"],
            "tokenizer": ["transformers", "Qwen2TokenizerFast"],
            "transformer": ["diffusers", "Flux2Transformer2DModel"],
            "vae": ["diffusers", "AutoencoderKLFlux2"],
        },
        "scheduler/scheduler_config.json": {"shift": 3.0, "use_dynamic_shifting": True},
        "text_encoder/config.json": text_encoder,
        "tokenizer/tokenizer_config.json": {"additional_special_tokens": tokens[-2:]},
        "tokenizer/vocab.json": {token: index for index, token in enumerate(tokens)},
        "transformer/config.json": configs["transformer"],
        "vae/config.json": configs["vae"],
    }
    for name, value in files.items():
        write_json(directory / name, value)
    (directory / "tokenizer/merges.txt").write_text("#version: 0.2\n")
    template = "<|im_start|>user\n{{ messages[0].content }}<|im_end|>\n<|im_start|>assistant\n"
    (directory / "tokenizer/chat_template.jinja").write_text(template)
    language_model = get_tensor_shapes(Qwen3ForCausalLM, text_encoder)
    del language_model["lm_head.weight"]
    write_weights(directory / "text_encoder/model.safetensors", language_model)
    for component, model_class in {
        "transformer": Flux2Transformer2DModel,
        "vae": AutoencoderKLFlux2,
    }.items():
        path = directory / component / "diffusion_pytorch_model.safetensors"
        write_weights(path, get_tensor_shapes(model_class, configs[component]))
    return {"STORYBOOK_ILLUSTRATOR": "klein", "STORYBOOK_KLEIN_MODEL": str(directory)}


def _get_lora_shapes(unet_shapes, rank=4):
    shapes = {}
    for name, shape in unet_shapes.items():
        if name.endswith(("to_q.weight", "to_k.weight", "proj_in.weight", "conv1.weight")):
            key = "lora_unet_" + name.removesuffix(".weight").replace(".", "_")
            shapes[f"{key}.lora_down.weight"] = (rank, *shape[1:])
            shapes[f"{key}.lora_up.weight"] = (shape[0], rank, *[1] * (len(shape) - 2))
            shapes[f"{key}.alpha"] = ()
    return shapes


def _get_ip_adapter_shapes(unet_shapes, configs):
    hidden_size = configs["unet"]["cross_attention_dim"]
    feature_size = configs["image_encoder"]["projection_dim"]
    shapes = {
        "image_proj.proj.weight": (4 * hidden_size, feature_size),
        "image_proj.proj.bias": (4 * hidden_size,),
        "image_proj.norm.weight": (hidden_size,),
        "image_proj.norm.bias": (hidden_size,),
    }
    keys = [shape for name, shape in unet_shapes.items() if name.endswith("attn2.to_k.weight")]
    for index, shape in enumerate(keys):
        for projection in ("to_k_ip", "to_v_ip"):
            shapes[f"ip_adapter.{2 * index + 1}.{projection}.weight"] = shape
    return shapes
