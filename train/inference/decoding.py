"""An Engine wrapper that overrides temperature and top-p, or uses beam search, for pages."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from storybook.errors import UnavailableError
from storybook.writer.engine import Message, OutOfTokensError, SamplingParams
from storybook.writer.local_engine import LocalEngine


@dataclass(frozen=True)
class DecodingOptions:
    temperature: float | None = None
    top_p: float | None = None
    beams: int = 1


class SamplingOverrideEngine:
    def __init__(self, engine: LocalEngine, options: DecodingOptions) -> None:
        self.info = engine.info
        self._engine, self._options = engine, options

    def prefill(self, messages: Sequence[Message]) -> None:
        self._engine.prefill(messages)

    def classify_occasion(self, image_paths: Sequence[Path]) -> str:
        return self._engine.classify_occasion(image_paths)

    def generate_stream(
        self, messages: Sequence[Message], sampling: SamplingParams
    ) -> Generator[str, None, None]:
        if len(messages) == 1:  # Caption and title prompts keep their own parameters.
            return self._engine.generate_stream(messages, sampling)
        sampling = replace(
            sampling,
            temperature=self._options.temperature or sampling.temperature,
            top_p=self._options.top_p or sampling.top_p,
        )
        if self._options.beams > 1:
            return self._run_beam_search(messages, sampling)
        return self._engine.generate_stream(messages, sampling)

    def _run_beam_search(
        self, messages: Sequence[Message], sampling: SamplingParams
    ) -> Generator[str, None, None]:
        encoder = self._engine.encoder
        prompt = encoder.encode(messages)
        if any(image.grid is not None for image in prompt.images):
            raise UnavailableError("--beams above 1 requires a model with a fixed image size.")
        torch.manual_seed(sampling.seed)
        with torch.inference_mode():
            token_ids = encoder.model.generate(
                inputs_embeds=encoder.embed(prompt.ids, prompt.images)[None],
                num_beams=self._options.beams,
                do_sample=True,
                temperature=sampling.temperature,
                top_p=sampling.top_p,
                max_new_tokens=sampling.max_tokens,
            )[0]
        yield encoder.tokenizer.decode(token_ids, skip_special_tokens=True)
        if len(token_ids) == sampling.max_tokens:
            raise OutOfTokensError
