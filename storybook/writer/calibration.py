"""Measures the inputs of a language model's linear layers, which guide its quantization."""

import json
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from storybook.files import ASSETS_DIRECTORY
from storybook.runtime.calibrated_matmul import InputStatistics
from storybook.writer.engine import Message, create_user_message
from storybook.writer.prompt_encoder import PromptEncoder

_CONVERSATION_PATH = ASSETS_DIRECTORY / "decoding" / "calibration.json"
_PHOTO_PATH = ASSETS_DIRECTORY / "samples" / "pet" / "01.jpg"


@torch.no_grad()
def measure_layer_inputs(encoder: PromptEncoder) -> dict[nn.Module, InputStatistics]:
    """Return the input statistics of each linear layer, on one photo and one short book."""
    (_, first_request), *turns = json.loads(_CONVERSATION_PATH.read_bytes())
    messages = [create_user_message(_PHOTO_PATH, first_request)]
    messages += [Message(role, (text,)) for role, text in turns]
    statistics = {}

    def record_inputs(layer: nn.Module, inputs: Tensor) -> None:
        # The first token is an attention sink, whose huge activations would hide all others.
        rows = inputs.flatten(0, -2)[1:].float()
        means = rows.mean(0)
        statistics[layer] = InputStatistics((rows - means).square().mean(0).sqrt(), means)

    def run_in_fp32(layer: nn.Linear, inputs: Tensor) -> Tensor:
        """fp16 arithmetic is slow on a CPU, and the whole model in fp32 may not fit in memory."""
        record_inputs(layer, inputs)
        bias = None if layer.bias is None else layer.bias.float()
        return nn.functional.linear(inputs.float(), layer.weight.float(), bias).to(inputs.dtype)

    layers: list[Any] = [m for m in encoder.model.modules() if isinstance(m, nn.Linear)]
    for layer in layers:
        layer.forward = partial(run_in_fp32, layer)
    prompt = encoder.encode(messages, generation_prompt=False)
    embeddings = encoder.embed(prompt.ids, prompt.images)[None].float()
    output = encoder.model.get_decoder()(inputs_embeds=embeddings, use_cache=False)
    record_inputs(encoder.model.get_output_embeddings(), output.last_hidden_state)
    for layer in layers:
        del layer.forward
    return statistics
