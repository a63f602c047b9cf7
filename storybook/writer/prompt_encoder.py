"""Converts messages to token ids and input embeddings, for inference and training.

Each image is encoded once, and its features are inserted into every prompt that contains it.
A text-only model gets the same prompts without the images.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import torch

from storybook.errors import UnavailableError
from storybook.photos import read_photo
from storybook.writer.engine import Message

# A dynamic-resolution model uses one token per 32 × 32 pixels.
_DYNAMIC_RESOLUTION_PIXELS = 512
_FIXED_RESOLUTION_PIXELS = 768
_MIN_IMAGE_SIZE_PIXELS = 32
_IMAGE_CACHE_SIZE = 128
_TEXT_ONLY_IMAGE_MARKER = "<picture>"
_TOKEN_INPUT_NAMES = ("input_ids", "attention_mask", "mm_token_type_ids", "token_type_ids")


@dataclass(frozen=True)
class EncodedImage:
    ids: tuple[int, ...]
    """The image's placeholder tokens, with the model's delimiter tokens."""
    features: torch.Tensor  # [placeholders, hidden_size]
    grid: torch.Tensor | None = None  # [1, 3], for models with multimodal RoPE


_EMPTY_IMAGE = EncodedImage((), torch.empty(0))


@dataclass(frozen=True)
class Prompt:
    ids: list[int]
    keys: list[int | Path]
    """Prefix cache keys: `ids`, with an image's path in place of each of its tokens."""
    images: list[EncodedImage]
    image_end_offsets: list[int]


def has_vision_tower(config: Any) -> bool:
    return "vision_config" in config.sub_configs


class PromptEncoder:
    def __init__(self, model: Any, processor: Any) -> None:
        self.model = model
        self.processor = processor
        self.supports_images = has_vision_tower(model.config)
        self.tokenizer = processor.tokenizer if self.supports_images else processor
        self.encode_image = lru_cache(_IMAGE_CACHE_SIZE)(self._encode_image)

    def render(self, messages: Sequence[Message], *, generation_prompt: bool = True) -> str:
        """Return `messages` in the model's chat template."""
        format_content = _format_multimodal if self.supports_images else _format_text_only
        text: str = self.processor.apply_chat_template(
            [{"role": message.role, "content": format_content(message)} for message in messages],
            add_generation_prompt=generation_prompt,
            tokenize=False,
            enable_thinking=False,
        )
        return text

    def encode(self, messages: Sequence[Message], *, generation_prompt: bool = True) -> Prompt:
        text = self.render(messages, generation_prompt=generation_prompt)
        marker = self.processor.image_token if self.supports_images else _TEXT_ONLY_IMAGE_MARKER
        first_segment, *segments = text.split(marker)
        paths = [part for message in messages for part in message.parts if isinstance(part, Path)]
        ids = self.tokenize(first_segment)
        prompt = Prompt(ids, list(ids), [], [])
        for path, segment in zip(paths, segments, strict=True):
            image = self.encode_image(path) if self.supports_images else _EMPTY_IMAGE
            text_ids = self.tokenize(segment)
            prompt.images.append(image)
            prompt.image_end_offsets.append(len(prompt.ids) + len(image.ids))
            prompt.ids.extend([*image.ids, *text_ids])
            prompt.keys.extend([path] * len(image.ids) + text_ids)
        return prompt

    def tokenize(self, text: str) -> list[int]:
        ids: list[int] = self.tokenizer.encode(text, add_special_tokens=False)
        return ids

    def embed(self, ids: Sequence[int], images: Sequence[EncodedImage] = ()) -> torch.Tensor:
        """Return [tokens, hidden_size], with the features of `images` at their placeholders."""
        embedding_layer = self.model.get_input_embeddings()
        token_ids = torch.tensor(ids, device=embedding_layer.weight.device)
        embeddings: torch.Tensor = embedding_layer(token_ids)
        if not any(image.ids for image in images):
            return embeddings
        features = torch.cat([image.features for image in images]).to(embeddings)
        image_mask = token_ids == self.model.config.image_token_id
        return embeddings.masked_scatter(image_mask[:, None], features)

    def compute_position_ids(self, prompt: Prompt) -> torch.Tensor:
        """Return [1, tokens], or [3, 1, tokens] for a model with multimodal RoPE."""
        grids = [image.grid for image in prompt.images if image.grid is not None]
        if not grids:
            return torch.arange(len(prompt.ids))[None]
        ids = torch.tensor([prompt.ids])
        image_mask = (ids == self.model.config.image_token_id).int()
        position_ids, _ = self.model.base_model.get_rope_index(ids, image_mask, torch.cat(grids))
        return torch.as_tensor(position_ids)

    @torch.no_grad()
    def _encode_image(self, path: Path) -> EncodedImage:
        inputs = self.preprocess_image(path)
        device, dtype = self.model.device, self.model.dtype
        vision_inputs = {
            name: value.to(device, dtype if value.is_floating_point() else None)
            for name, value in inputs.items()
            if name not in _TOKEN_INPUT_NAMES and isinstance(value, torch.Tensor)
        }
        output = self.model.get_image_features(**vision_inputs, return_dict=True)
        if output.get("deepstack_features"):
            raise UnavailableError(
                f"The {self.model.config.model_type} architecture uses DeepStack image features, "
                "which the local engine does not support. Use it through STORYBOOK_SERVER_URL."
            )
        ids = tuple(inputs["input_ids"][0].tolist())
        return EncodedImage(ids, output.pooler_output[0].cpu(), inputs.get("image_grid_thw"))

    def preprocess_image(self, path: Path) -> Any:
        """Return the processor's output for the image at `path`, as a single tile."""
        config = self.processor.image_processor.to_dict()
        size = _DYNAMIC_RESOLUTION_PIXELS if "merge_size" in config else _FIXED_RESOLUTION_PIXELS
        image = read_photo(path, size).image
        # Processors reject an extreme aspect ratio, such as that of a long panorama.
        width, height = (max(length, _MIN_IMAGE_SIZE_PIXELS) for length in image.size)
        options: dict[str, Any] = {}
        if "do_image_splitting" in config:
            options = {"do_image_splitting": False, "size": {"longest_edge": size}}
        return self.processor(
            text=[self.processor.image_token],
            images=[[image.resize((width, height))]],
            add_special_tokens=False,
            return_tensors="pt",
            **options,
        )


def _format_multimodal(message: Message) -> list[dict[str, str]]:
    return [
        {"type": "image"} if isinstance(part, Path) else {"type": "text", "text": part}
        for part in message.parts
    ]


def _format_text_only(message: Message) -> str:
    return "".join(_TEXT_ONLY_IMAGE_MARKER if isinstance(p, Path) else p for p in message.parts)
