"""A preset at its real size, with random weights and a synthetic vocabulary.

    python -m tests.support.full_size_models.writers OUTPUT_DIRECTORY PRESET

PRESET is duo, small, standard, standard-gpu or large.
It generates random words with sentence punctuation, so `write_book` completes.
"""

import json
import sys
from itertools import product
from pathlib import Path

import torch
import transformers as tf
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from storybook.runtime.hardware import select_device
from tests.support.processes import ROOT
from tests.support.tiny_models.writers import (
    SPECIAL_TOKENS,
    TEXT_ONLY_TEMPLATE,
    create_qwen_processor,
    get_qwen_token_ids,
)
from train.data.records import read_records

VOCABULARY_SIZE = 248_320
_SMALL_VISION_CONFIG = {"depth": 24, "hidden_size": 1024, "intermediate_size": 4096}
_ROPE_PARAMETERS = {
    "rope_type": "default",
    "rope_theta": 10_000_000,
    "partial_rotary_factor": 0.25,
    "mrope_section": [11, 11, 10],
    "mrope_interleaved": True,
}
# The RoPE values and transformers' default sizes are those of the published 9B configuration.
CONFIGS_BY_PRESET = {
    "small": (
        {"hidden_size": 1024, "intermediate_size": 3584, "num_hidden_layers": 24}
        | {"num_attention_heads": 8, "num_key_value_heads": 2, "linear_num_value_heads": 16},
        {"depth": 12, "hidden_size": 768, "intermediate_size": 3072, "num_heads": 12},
    ),
    "standard": (
        {"hidden_size": 2048, "intermediate_size": 6144, "num_hidden_layers": 24}
        | {"num_attention_heads": 8, "num_key_value_heads": 2, "linear_num_value_heads": 16},
        _SMALL_VISION_CONFIG,
    ),
    "standard-gpu": ({"hidden_size": 2560, "intermediate_size": 9216}, _SMALL_VISION_CONFIG),
    "large": ({"hidden_size": 4096}, {}),
}
DUO_CONFIG = {
    "vocab_size": 49_152,
    "hidden_size": 2048,
    "intermediate_size": 8192,
    "num_hidden_layers": 24,
    "num_attention_heads": 32,
    "max_position_embeddings": 8192,
    "tie_word_embeddings": True,
}


def create_full_size_tokenizer(vocabulary_size):
    """Train BPE on English, then pad with synthetic words, one in ten ending in a period."""
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    records = read_records(sorted((ROOT / "train/teacher").glob("plain-*.jsonl")))
    texts = [f"{page.note} {page.text}" for record in records for page in record.pages]
    texts += [(ROOT / "assets/prompts/format-1.toml").read_text(encoding="utf-8")] * 20
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    backend.train_from_iterator(
        texts, trainers.BpeTrainer(vocab_size=12_000, initial_alphabet=alphabet)
    )
    tokenizer_json = json.loads(backend.to_str())
    vocabulary = tokenizer_json["model"]["vocab"]
    syllables = ["".join(pair) for pair in product("bdfgklmnprstvwz", "aeiou")]
    for parts in product(syllables, repeat=3):
        if len(vocabulary) < vocabulary_size - len(SPECIAL_TOKENS):
            word = "".join(parts).title() + "." * (len(vocabulary) % 10 == 0)
            vocabulary.setdefault(f"Ġ{word}", len(vocabulary))
    backend = Tokenizer.from_str(json.dumps(tokenizer_json))
    backend.add_special_tokens(SPECIAL_TOKENS)
    return tf.PreTrainedTokenizerFast(tokenizer_object=backend, eos_token="<|im_end|>")


def save_full_size_qwen(directory, preset):
    text_config, vision_config = CONFIGS_BY_PRESET[preset]
    tokenizer = create_full_size_tokenizer(VOCABULARY_SIZE)
    config = tf.Qwen3_5Config(
        text_config={
            **text_config,
            "vocab_size": VOCABULARY_SIZE,
            "max_position_embeddings": 262_144,
            "rope_parameters": _ROPE_PARAMETERS,
        },
        vision_config={**vision_config, "out_hidden_size": text_config["hidden_size"]},
        tie_word_embeddings=preset != "large",
        **get_qwen_token_ids(tokenizer),
    )
    create_qwen_processor(tokenizer).save_pretrained(directory)
    return save_random_model(directory, tf.AutoModelForImageTextToText, config)


def save_full_size_duo(directory):
    tokenizer = create_full_size_tokenizer(DUO_CONFIG["vocab_size"])
    tokenizer.chat_template = TEXT_ONLY_TEMPLATE
    tokenizer.save_pretrained(directory)
    config = tf.LlamaConfig(**DUO_CONFIG, eos_token_id=tokenizer.eos_token_id)
    return save_random_model(directory, tf.AutoModelForCausalLM, config)


def save_random_model(directory, model_class, config):
    torch.manual_seed(0)
    with select_device():
        model = model_class.from_config(config, dtype=torch.bfloat16)
    model.save_pretrained(directory)
    return model.num_parameters()


def save_full_size_writer(directory, preset):
    """Save `preset`, and return its parameter count."""
    if preset == "duo":
        return save_full_size_duo(directory)
    return save_full_size_qwen(directory, preset)


if __name__ == "__main__":
    print(f"{save_full_size_writer(Path(sys.argv[1]), sys.argv[2]) / 1e9:.2f} billion parameters")
