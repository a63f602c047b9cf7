"""Builds a LLaVA model from a SigLIP vision tower, a two-layer projector and a language model."""

from pathlib import Path
from typing import Any

import torch
from transformers import (
    AutoImageProcessor,
    AutoModelForCausalLM,
    AutoTokenizer,
    LlavaConfig,
    LlavaForConditionalGeneration,
    LlavaProcessor,
    SiglipVisionModel,
)
from transformers.models.llava.modeling_llava import LlavaMultiModalProjector

from storybook.errors import StorybookError
from storybook.runtime.pretrained import load_pretrained

_IMAGE_TOKEN = "<image>"
# Flattens each message's content list to the string that the language model's template expects.
_FLATTEN_CONTENT_TEMPLATE = """
{%- set joined = namespace(messages=[]) -%}
{%- for message in messages -%}
  {%- set content -%}
    {%- if message.content is string -%}{{ message.content }}{%- else -%}
      {%- for part in message.content -%}
        {{ part.text if part.type == "text" else "<image>" }}
      {%- endfor -%}
    {%- endif -%}
  {%- endset -%}
  {%- set joined.messages = joined.messages + [{"role": message.role, "content": content}] -%}
{%- endfor -%}
{%- set messages = joined.messages -%}
"""


def build_llava_model(
    vision_directory: Path, language_directory: Path, dtype: torch.dtype
) -> tuple[Any, Any]:
    """Return (model, processor). The projector is randomly initialized."""
    tokenizer: Any = AutoTokenizer.from_pretrained(language_directory)
    if not tokenizer.chat_template:
        raise StorybookError(f"{language_directory} has no chat template. Use an instruct model.")
    tokenizer.add_tokens([_IMAGE_TOKEN], special_tokens=True)
    cpu = torch.device("cpu")
    vision_tower = load_pretrained(SiglipVisionModel, vision_directory, cpu, dtype)
    language_model = load_pretrained(AutoModelForCausalLM, language_directory, cpu, dtype)
    if len(tokenizer) > language_model.config.vocab_size:
        language_model.resize_token_embeddings(len(tokenizer), pad_to_multiple_of=64)
    rope = getattr(language_model.config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        # Image tokens make a story cross LongRoPE's threshold, so one set of factors serves all.
        rope["short_factor"] = rope["long_factor"]
        decoder = language_model.base_model
        decoder.rotary_emb = type(decoder.rotary_emb)(language_model.config)
    config = LlavaConfig(
        vision_config=vision_tower.config,
        text_config=language_model.config,
        image_token_index=tokenizer.convert_tokens_to_ids(_IMAGE_TOKEN),
        image_seq_length=(vision_tower.config.image_size // vision_tower.config.patch_size) ** 2,
        vision_feature_select_strategy="full",  # SigLIP has no class token to drop.
        tie_word_embeddings=language_model.config.tie_word_embeddings,
    )
    with torch.device("meta"):
        model: Any = LlavaForConditionalGeneration(config)
    model.model.vision_tower = vision_tower
    model.model.multi_modal_projector = LlavaMultiModalProjector(config)
    model.model.language_model = language_model.base_model
    model.lm_head = language_model.get_output_embeddings()
    model.generation_config = language_model.generation_config
    processor = LlavaProcessor(
        image_processor=AutoImageProcessor.from_pretrained(vision_directory),
        tokenizer=tokenizer,
        patch_size=vision_tower.config.patch_size,
        vision_feature_select_strategy="full",
        chat_template=_FLATTEN_CONTENT_TEMPLATE + tokenizer.chat_template,
        image_token=_IMAGE_TOKEN,
    )
    return model.eval(), processor
