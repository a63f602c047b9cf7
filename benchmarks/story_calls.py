"""Records a story's engine calls, so that a peer can replay exactly the same work."""

import time
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from numpy.typing import NDArray

from storybook.writer.engine import Message, SamplingParams
from storybook.writer.local_engine import LocalEngine


@dataclass
class RecordedCall:
    model: str
    messages: Sequence[Message]
    ids: list[int]
    keys: list[int | Path]
    """The prompt's token ids, with the image path in place of each image token."""
    reply_tokens: list[int] = field(default_factory=list)


@dataclass
class Timing:
    seconds: float = 0
    decoded_token_count: int = 0
    decoding_seconds: float = 0

    @property
    def tokens_per_second(self) -> float:
        return self.decoded_token_count / self.decoding_seconds


def replay_calls(
    calls: Sequence[RecordedCall], peers: Mapping[str, Callable[[Sequence[RecordedCall]], Timing]]
) -> Timing:
    """Replay each model's `calls` on its peer. The decoding rate is the last model's."""
    timings = [
        peers[model](list(model_calls))
        for model, model_calls in groupby(calls, lambda call: call.model)
    ]
    return replace(timings[-1], seconds=sum(part.seconds for part in timings))


class RecordingEngine:
    """Wraps a local engine, and records its calls and decoding time."""

    def __init__(self, engine: LocalEngine) -> None:
        self.info, self.prefill = engine.info, engine.prefill
        self.engine = engine
        self.calls: list[RecordedCall] = []
        self.timing = Timing()
        self.occasion_seconds = 0.0
        """Work that llama.cpp cannot do, and so is not replayed."""

    def classify_occasion(self, image_paths: Sequence[Path]) -> str:
        start_time = time.perf_counter()
        occasion = self.engine.classify_occasion(image_paths)
        self.occasion_seconds += time.perf_counter() - start_time
        return occasion

    def generate_stream(
        self, messages: Sequence[Message], sampling: SamplingParams
    ) -> Generator[str, None, None]:
        engine = self.engine.select_engine(messages)
        prompt = engine.encoder.encode(messages)
        call = RecordedCall(engine.info.model, messages, prompt.ids, prompt.keys)
        self.calls.append(call)
        prefill_prompt = engine._prefill_prompt
        chunks: list[str] = []
        prefill_end_times: list[float] = []

        # The engine buffers a few tokens, so decoding is timed from the end of the prefill.
        def time_prefill(*arguments: Any) -> NDArray[np.float32]:
            logits = prefill_prompt(*arguments)
            prefill_end_times.append(time.perf_counter())
            return logits

        try:
            with patch.object(engine, "_prefill_prompt", time_prefill):
                for chunk in engine.generate_stream(messages, sampling):
                    chunks.append(chunk)
                    yield chunk
        finally:
            # A random model's text can tokenize to more tokens than it generated.
            generated_tokens = [
                key for key in engine.cache_contents.keys[len(prompt.ids) :] if isinstance(key, int)
            ]
            call.reply_tokens = min(
                engine.encoder.tokenize("".join(chunks)), generated_tokens, key=len
            )
            if engine is self.engine:
                self.timing.decoding_seconds += time.perf_counter() - prefill_end_times[-1]
                self.timing.decoded_token_count += len(call.reply_tokens)
