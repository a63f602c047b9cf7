"""Replays a story's calls on stock transformers with NF4, one `generate` per call."""

import pickle
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from PIL import Image
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForImageTextToText,
    AutoProcessor,
    BitsAndBytesConfig,
)

from benchmarks.story_calls import RecordedCall, Timing, replay_calls
from storybook.runtime.hardware import get_compute_dtype, select_device
from storybook.settings import Settings


class _TokenTimer:
    """A streamer that records each token's arrival time. The first `put` is the prompt."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, _: object) -> None:
        self.times.append(time.perf_counter())

    def end(self) -> None:
        del self.times[0]


class StockTransformers:
    def __init__(self, model: str) -> None:
        device = select_device(Settings().device)
        # fp32 where bf16 would be emulated, which is the peer's fastest dtype.
        self._dtype = get_compute_dtype(device)
        nf4 = BitsAndBytesConfig(
            load_in_4bit=True,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_compute_dtype=self._dtype,
            llm_int8_skip_modules=[".*(vision|visual|connector|lm_head|in_proj_[ab]$).*"],
        )
        self._supports_images = hasattr(AutoConfig.from_pretrained(model), "vision_config")
        self._processor = AutoProcessor.from_pretrained(model, do_image_splitting=False)
        model_class = AutoModelForImageTextToText if self._supports_images else AutoModelForCausalLM
        self._model: Any = model_class.from_pretrained(
            model, dtype=self._dtype, quantization_config=nf4, device_map={"": device}
        )

    def replay_calls(self, calls: Sequence[RecordedCall]) -> Timing:
        timing, start_time = Timing(), time.perf_counter()
        for call in calls:
            conversation = [
                {"role": message.role, "content": self._format_content(message.parts)}
                for message in call.messages
            ]
            inputs = self._processor.apply_chat_template(
                conversation,
                add_generation_prompt=True,
                tokenize=True,
                return_dict=True,
                return_tensors="pt",
                enable_thinking=False,
            ).to(self._model.device)
            timer, token_count = _TokenTimer(), len(call.reply_tokens)
            self._model.generate(
                **(inputs.to(dtype=self._dtype) if self._supports_images else inputs),
                min_new_tokens=token_count,
                max_new_tokens=token_count,
                do_sample=True,
                use_cache=True,
                streamer=timer,
            )
            timing.decoded_token_count += token_count - 1
            timing.decoding_seconds += timer.times[-1] - timer.times[0]
        timing.seconds = time.perf_counter() - start_time
        return timing

    def _format_content(self, parts: Sequence[str | Path]) -> object:
        if self._supports_images:
            return [self._format_part(part) for part in parts]
        return "".join(part for part in parts if isinstance(part, str))

    def _format_part(self, part: str | Path) -> dict[str, object]:
        if isinstance(part, str):
            return {"type": "text", "text": part}
        image = Image.open(part)
        if hasattr(self._processor.image_processor, "merge_size"):
            image.thumbnail((512, 512))  # The same image token count as Storybook's.
        return {"type": "image", "image": image}


if __name__ == "__main__":
    calls = pickle.load(sys.stdin.buffer)
    models = {call.model for call in calls}
    peers = {model: StockTransformers(model).replay_calls for model in models}
    timing = replay_calls(calls, peers)
    first_replay_end = time.time()
    if select_device(Settings().device).type == "cuda":
        timing = replay_calls(calls, peers)  # A GPU's first calls also load its kernels.
    print(timing.seconds, timing.tokens_per_second, time.time() - first_replay_end)
