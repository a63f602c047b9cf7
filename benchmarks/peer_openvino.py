"""The default illustrator with its UNet, text encoder, TAESD and safety checker on OpenVINO.

Needs `pip install openvino nncf`. Shapes are static, and the performance hint is LATENCY.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import nncf
import openvino
import torch
from diffusers.models.unets.unet_2d_condition import UNet2DConditionOutput
from torch import Tensor, nn
from transformers.modeling_outputs import BaseModelOutputWithPooling

from storybook.illustrator.sq_adapter import build_conditioning
from storybook.illustrator.stable_diffusion import SQIllustrator
from storybook.runtime.hardware import get_cpu_thread_count

_UNQUANTIZED_OPERATORS = {"int8-convolutions": ["MatMul", "ScaledDotProductAttention"], "int8": []}
"""By precision. Activation scales are static, from one calibration sample."""


def convert_illustrator(
    illustrator: SQIllustrator, unet_inputs: Sequence[Tensor], precision: str, cache_directory: Path
) -> None:
    """Replace the forward passes of the fp32 `illustrator`. Only the UNet gets `precision`.

    `unet_inputs` are latents, a timestep, text states and style tokens.
    """

    def convert_module(
        name: str, module: nn.Module, forward: Callable[..., Tensor], *inputs: Tensor
    ) -> Callable[..., Tensor]:
        module_precision = precision if name == "unet" else "fp32"
        path = cache_directory / f"{name}-{module_precision}.xml"
        if not path.exists():
            _export_module(_ExportedCall(module, forward), inputs, module_precision, path)
        return _compile_model(path)

    unet, clip = illustrator.unet, illustrator.text_encoder.model
    taesd = illustrator.autoencoder.model.decoder
    vision_model = illustrator.safety_checker.model.vision_model

    def run_unet(latents: Tensor, timestep: Tensor, text: Tensor, style: Tensor) -> Any:
        return unet(latents, timestep, build_conditioning(text, style)).sample

    predict_noise = convert_module("unet", unet, run_unet, *unet_inputs)
    token_ids = torch.zeros(unet_inputs[2].shape[:2], dtype=torch.long)
    encode_text = convert_module("text-encoder", clip, lambda ids: clip(ids)[0], token_ids)
    pixels = torch.zeros(1, 3, *[vision_model.config.image_size] * 2)
    pool_image = convert_module(
        "safety-checker", vision_model, lambda x: vision_model(x)[1], pixels
    )
    taesd.forward = convert_module("taesd", taesd, taesd.forward, unet_inputs[0])
    unet.forward = lambda latents, timestep, condition: UNet2DConditionOutput(
        predict_noise(latents, timestep, condition[0], *condition[1])
    )
    clip.forward = lambda ids: BaseModelOutputWithPooling(encode_text(ids))
    vision_model.forward = lambda image: (None, pool_image(image))


class _ExportedCall(nn.Module):
    """Gives `module` a signature of plain tensors, for torch.export."""

    def __init__(self, module: nn.Module, forward: Callable[..., Tensor]) -> None:
        super().__init__()
        self.module, self._forward = module, forward

    def forward(self, *inputs: Tensor) -> Tensor:
        return self._forward(*inputs)


def _export_module(module: nn.Module, inputs: Sequence[Tensor], precision: str, path: Path) -> None:
    program = torch.export.export(module, tuple(inputs))
    model = openvino.convert_model(program, input=[list(tensor.shape) for tensor in inputs])
    if precision != "fp32":
        # Bias correction and SmoothQuant take minutes, and do not make inference faster.
        parameters = nncf.AdvancedQuantizationParameters(
            disable_bias_correction=True,
            smooth_quant_alphas=nncf.AdvancedSmoothQuantParameters(matmul=-1),
        )
        model = nncf.quantize(
            model,
            nncf.Dataset([[tensor.numpy() for tensor in inputs]]),
            subset_size=1,
            model_type=nncf.ModelType.TRANSFORMER,
            ignored_scope=nncf.IgnoredScope(
                types=_UNQUANTIZED_OPERATORS[precision], validate=False
            ),
            advanced_parameters=parameters,
        )
    openvino.save_model(model, path)


def _compile_model(path: Path) -> Callable[..., Tensor]:
    config = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": get_cpu_thread_count()}
    model = openvino.Core().compile_model(path, "CPU", config)
    return lambda *inputs: torch.from_numpy(model([tensor.numpy() for tensor in inputs])[0])
