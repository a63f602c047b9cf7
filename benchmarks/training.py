"""Times an SFT step on five photos against a plain TRL script: `python -m benchmarks.training`.

Both train a rank-16 LoRA on the same conversation for STEP_COUNT steps.
"""

import tempfile
import time
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from peft import LoraConfig
from PIL import Image
from transformers import AutoProcessor
from trl import SFTConfig, SFTTrainer  # type: ignore[attr-defined]

from storybook.files import ASSETS_DIRECTORY
from storybook.runtime import hardware
from storybook.settings import read_settings
from storybook.writer.presets import COMPACT
from train.data.records import Record, RecordPage
from train.stages import sft
from train.training.trainer import Trainer
from train.training.turns import Turn, iterate_story_turns

STEP_COUNT = 3
PHOTOS = sorted(ASSETS_DIRECTORY.glob("examples/wildlife-park/*.jpg"))
CAPTION = "An animal is standing in a grassy field near some trees."
TEXT = "We walked on until we met another animal in the grass. It looked at us, and we looked back."


def time_storybook_steps(turns: list[Turn], output_directory: Path) -> list[float]:
    options = sft.Options(data=(output_directory,), output=output_directory, cache_features=False)
    trainer = Trainer(options, read_settings())
    model = sft.SftObjective(options, trainer).model
    optimizer = torch.optim.AdamW(p for p in model.parameters() if p.requires_grad)
    step_seconds = []
    for _ in range(STEP_COUNT):
        start_time = time.perf_counter()
        with trainer.autocast():
            ((log_probs,),) = model([[turns]])
        (-log_probs.mean()).backward()
        optimizer.step()
        step_seconds.append(time.perf_counter() - start_time)
    return step_seconds


def time_trl_step(last_turn: Turn, output_directory: Path) -> float:
    def format_part(part: str | Path) -> dict[str, Any]:
        is_text = isinstance(part, str)
        return {"type": "text" if is_text else "image", "text": part if is_text else None}

    request, reply = last_turn
    messages = [{"role": m.role, "content": [*map(format_part, m.parts)]} for m in request]
    messages.append({"role": "assistant", "content": [format_part(reply)]})
    row = {"messages": messages, "images": [Image.open(photo) for photo in PHOTOS]}
    trainer = SFTTrainer(
        COMPACT.model,
        SFTConfig(
            str(output_directory),
            max_steps=STEP_COUNT,
            per_device_train_batch_size=1,
            max_length=None,
            gradient_checkpointing=False,
            bf16=hardware.get_compute_dtype(hardware.select_device()) == torch.bfloat16,
            save_strategy="no",
        ),
        train_dataset=Dataset.from_list([row]),
        processing_class=AutoProcessor.from_pretrained(COMPACT.model, do_image_splitting=False),
        peft_config=LoraConfig(r=16, target_modules=r".*text_model.*_proj"),
    )
    return float(trainer.train().metrics["train_runtime"]) / STEP_COUNT


def main() -> None:
    pages = tuple(RecordPage(image=str(photo), note=CAPTION, text=TEXT) for photo in PHOTOS)
    turns = list(iterate_story_turns(Record(id="park", title="The Park", pages=pages), Path()))
    with tempfile.TemporaryDirectory() as directory:
        cold_seconds, *warm_seconds = time_storybook_steps(turns, Path(directory))
        print(f"Storybook: {cold_seconds:.1f} s, or {min(warm_seconds):.1f} s with cached features")
        print(f"TRL: {time_trl_step(turns[-1], Path(directory)):.1f} s")


if __name__ == "__main__":
    main()
