"""Tiny writers with the real architectures and repository layout, and random weights."""

from importlib.metadata import distribution

import torch
import transformers as tf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

SPECIAL_TOKENS = ["<|im_start|>", "<|im_end|>", "<|vision_start|>", "<|vision_end|>"]
SPECIAL_TOKENS += ["<|image_pad|>", "<|video_pad|>", "<image>"]
LLAVA_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{% for part in m.content %}"
    "{{ '<image>' if part.type == 'image' else part.text }}{% endfor %}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
TEXT_ONLY_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role + '\n' + m.content }}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
LAYER_SIZES = {"hidden_size": 64, "intermediate_size": 128, "num_attention_heads": 2}


def create_byte_tokenizer(added_tokens=()):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({token: index for index, token in enumerate(alphabet)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens(SPECIAL_TOKENS)
    backend.add_tokens(list(added_tokens))
    return tf.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<|im_end|>")


def save_vision_model(directory, config, processor):
    torch.manual_seed(0)
    tf.AutoModelForImageTextToText.from_config(config).save_pretrained(directory)
    processor.save_pretrained(directory)
    return directory


def save_qwen(directory):
    """Save the architecture of the Qwen presets: recurrent layers and multimodal RoPE."""
    tokenizer = create_byte_tokenizer(["<think>", "</think>", "<tool_call>"])
    rope = {"rope_type": "default", "rope_theta": 100, "partial_rotary_factor": 0.5}
    config = tf.Qwen3_5Config(
        text_config={
            **LAYER_SIZES,
            "vocab_size": len(tokenizer),
            "num_hidden_layers": 2,
            "layer_types": ["linear_attention", "full_attention"],
            "num_key_value_heads": 1,
            "head_dim": 32,
            "linear_key_head_dim": 32,
            "linear_value_head_dim": 32,
            "linear_num_key_heads": 2,
            "linear_num_value_heads": 2,
            "initializer_range": 0.1,
            "rope_parameters": {**rope, "mrope_section": [3, 3, 2], "mrope_interleaved": True},
        },
        vision_config={"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2}
        | {"out_hidden_size": 64},
        tie_word_embeddings=True,
        **get_qwen_token_ids(tokenizer),
    )
    return save_vision_model(directory, config, create_qwen_processor(tokenizer))


def get_qwen_token_ids(tokenizer):
    get_id = tokenizer.convert_tokens_to_ids
    return {
        "image_token_id": get_id("<|image_pad|>"),
        "video_token_id": get_id("<|video_pad|>"),
        "vision_start_token_id": get_id("<|vision_start|>"),
        "vision_end_token_id": get_id("<|vision_end|>"),
    }


def create_qwen_processor(tokenizer):
    template = distribution("trl").locate_file("trl/chat_templates/qwen3_5_think.jinja")
    return tf.Qwen3VLProcessor(
        tf.Qwen2VLImageProcessor(patch_size=16),
        tokenizer,
        tf.Qwen3VLVideoProcessor(),
        chat_template=template.read_text(encoding="utf-8"),
    )


def save_llava(directory):
    tokenizer = create_byte_tokenizer()
    config = tf.LlavaConfig(
        text_config=tf.LlamaConfig(
            **LAYER_SIZES,
            vocab_size=len(tokenizer),
            num_hidden_layers=2,
            num_key_value_heads=1,
            initializer_range=0.1,
        ),
        vision_config=tf.SiglipVisionConfig(**LAYER_SIZES, num_hidden_layers=2, image_size=32),
        image_token_index=tokenizer.convert_tokens_to_ids("<image>"),
        vision_feature_select_strategy="full",
    )
    processor = tf.LlavaProcessor(
        tf.SiglipImageProcessor(size={"height": 32, "width": 32}),
        tokenizer,
        patch_size=16,
        vision_feature_select_strategy="full",
        chat_template=LLAVA_TEMPLATE,
    )
    return save_vision_model(directory, config, processor)


def save_text_only(directory):
    tokenizer = create_byte_tokenizer()
    tokenizer.chat_template = TEXT_ONLY_TEMPLATE
    config = tf.LlamaConfig(
        **LAYER_SIZES, vocab_size=len(tokenizer), num_hidden_layers=2, initializer_range=0.1
    )
    torch.manual_seed(0)
    tf.LlamaForCausalLM(config).to(torch.bfloat16).save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory
