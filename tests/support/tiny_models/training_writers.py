"""Tiny random LLaVA models, records to train them on, and readers of a run's output."""

import json
from pathlib import Path

import torch
import transformers
from PIL import Image
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

from storybook.settings import Settings
from storybook.writer.loader import load_local_engine
from train.data.jsonl import write_jsonl
from train.data.preference_pairs import PreferencePair, replace_page_text
from train.data.records import Record, RecordPage
from train.training.llava_builder import build_llava_model

ADAPTER_FILE_NAME = "adapter_model.safetensors"
CHAT_TEMPLATE = (
    "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% else %}<|pad|>{% endif %}"
)
TEXT_CONFIG = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 8192,
    "initializer_range": 0.2,
}
ANIMALS = ("duck", "fox", "owl", "cat", "hen", "pig", "ram")


def save_llava_components(directory, config_class=transformers.LlamaConfig, **config_overrides):
    """Save the projector stage's inputs, and return (vision_directory, language_directory)."""
    torch.manual_seed(0)
    vision_directory, language_directory = directory / "vision", directory / "language"
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    backend = Tokenizer(models.BPE({token: index for index, token in enumerate(alphabet)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        eos_token="<|end|>",
        pad_token="<|pad|>",
        chat_template=CHAT_TEMPLATE,
    )
    tokenizer.add_tokens(["<|user|>", "<|assistant|>"], special_tokens=True)
    token_ids = {"eos_token_id": tokenizer.eos_token_id, "pad_token_id": tokenizer.pad_token_id}
    config = config_class(vocab_size=len(tokenizer), **token_ids, **TEXT_CONFIG | config_overrides)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(language_directory)
    tokenizer.save_pretrained(language_directory)
    vision_config = transformers.SiglipVisionConfig(
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=2,
        num_attention_heads=2,
        image_size=32,
        patch_size=16,
    )
    transformers.SiglipVisionModel(vision_config).save_pretrained(vision_directory)
    image_processor = transformers.SiglipImageProcessor(size={"height": 32, "width": 32})
    image_processor.save_pretrained(vision_directory)
    return vision_directory, language_directory


def save_writer(directory, **config_overrides):
    """Save a LLaVA model and its processor in `directory`/writer, and return that path."""
    components = save_llava_components(directory, **config_overrides)
    for component in build_llava_model(*components, torch.float32):
        component.save_pretrained(directory / "writer")
    return directory / "writer"


def load_app_engine(writer, adapter="none"):
    settings = Settings(writer=str(writer), adapter=str(adapter), quantization="none")
    return load_local_engine(settings, fall_back=False)


def make_records(directory: Path, count, pages=3):
    """Write one image per animal and `records.jsonl` to `directory`, and return the records."""
    image_paths = [directory / f"{animal}.png" for animal in ANIMALS]
    for index, path in enumerate(image_paths):
        Image.new("RGB", (40, 40), (index * 40, 250 - index * 35, 90)).save(path)
    records = []
    for index in range(count):
        paths = [image_paths[(index + offset) % len(image_paths)] for offset in range(pages)]
        record_pages = tuple(
            RecordPage(image=str(path), note=f"A {path.stem}.", text=f"We met {path.stem} {index}.")
            for path in paths
        )
        records.append(Record(id=f"story-{index}", title=f"Day {index}", pages=record_pages))
    write_jsonl(records, directory / "records.jsonl")
    return records


def make_pairs(directory: Path, records):
    """Write and return `pairs.jsonl`, which alternates whole-story and single-page pairs."""
    pairs = [
        PreferencePair(
            id=record.id,
            page=2 if index % 2 else None,
            chosen=record,
            rejected=replace_page_text(record, 2, text="The image shows."),
        )
        for index, record in enumerate(records)
    ]
    write_jsonl(pairs, directory / "pairs.jsonl")
    return pairs


def write_lines(path, values):
    path.write_text("".join(f"{json.dumps(value)}\n" for value in values), encoding="utf-8")
    return path


def read_report(output_directory):
    return json.loads((output_directory / "report.json").read_bytes())


def read_checkpoint_weights(output_directory):
    return torch.load(output_directory / "run/checkpoint.pt")["weights"]
