"""The Engine for a local model, with prefix caching across requests."""

from collections.abc import Generator, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from storybook.errors import StorybookError
from storybook.jobs.context import raise_if_cancelled
from storybook.writer.engine import Message, OutOfTokensError, SamplingParams, WriterInfo
from storybook.writer.occasion import OccasionClassifier
from storybook.writer.onnx_decoder import OnnxDecoder
from storybook.writer.prompt_encoder import Prompt, PromptEncoder
from storybook.writer.sampler import Sampler
from storybook.writer.saved_caches import CacheContents, SavedCaches
from storybook.writer.token_drafter import TokenDrafter
from storybook.writer.torch_decoder import Decoder

_MAX_BACKTRACK_TOKENS = 3


class LocalEngine:
    def __init__(self, encoder: PromptEncoder, decoder: Decoder, info: WriterInfo) -> None:
        self.info = info
        self.encoder = encoder
        self.decoder = decoder
        self.caption_engine: LocalEngine | None = None
        """If set, the engine that handles messages with `requires_vision`."""
        self.occasion_classifier: OccasionClassifier | None = None
        self.cache_contents = CacheContents([])
        model, tokenizer = encoder.model, encoder.tokenizer
        self._saved_caches: SavedCaches | None = None
        self._drafter: TokenDrafter | None = None
        if isinstance(decoder, OnnxDecoder):
            self._saved_caches = SavedCaches(decoder)
            self._drafter = TokenDrafter(tokenizer.get_vocab())
        text_config = model.config.get_text_config()
        self._context_length = text_config.max_position_embeddings
        self._decode_token = cache(lambda token_id: str(tokenizer.decode([token_id])))
        eos_ids = model.generation_config.eos_token_id
        eos_ids = eos_ids if isinstance(eos_ids, list) else [eos_ids]
        self._eos_ids = {*eos_ids, tokenizer.eos_token_id} - {None}
        # Qwen's <think> and <tool_call> are added tokens that are not marked as special.
        special_ids = {
            token_id
            for token_id, token in tokenizer.added_tokens_decoder.items()
            if token.special or (token.content.startswith("<") and token.content.endswith(">"))
        }
        if encoder.supports_images:
            special_ids.add(model.config.image_token_id)
        self.suppressed_ids = [i for i in special_ids - self._eos_ids if i < text_config.vocab_size]

    def select_engine(self, messages: Sequence[Message]) -> "LocalEngine":
        if self.caption_engine and any(message.requires_vision for message in messages):
            return self.caption_engine
        return self

    def prefill(self, messages: Sequence[Message]) -> None:
        prompt = self.encoder.encode(messages)
        if len(prompt.ids) < self._context_length:
            self._prefill_prompt(prompt, messages)

    def classify_occasion(self, image_paths: Sequence[Path]) -> str:
        classifier = self.occasion_classifier
        return classifier.classify_album(image_paths) if classifier else ""

    def generate_stream(
        self, messages: Sequence[Message], sampling: SamplingParams
    ) -> Generator[str, None, None]:
        engine = self.select_engine(messages)
        decode = partial(engine.encoder.tokenizer.decode, clean_up_tokenization_spaces=False)
        # The previous chunk is decoded again as context, since it decides leading spaces.
        context_ids: list[int] = []
        pending_ids: list[int] = []
        for token_ids in engine._generate_tokens(messages, sampling):
            pending_ids += token_ids
            chunk = decode(context_ids + pending_ids)[len(decode(context_ids)) :]
            if chunk and not chunk.endswith("\ufffd"):  # A character may span several tokens.
                context_ids, pending_ids = pending_ids, []
                yield chunk

    def _generate_tokens(
        self, messages: Sequence[Message], sampling: SamplingParams
    ) -> Iterator[list[int]]:
        """Yield, at each step, the token ids that backtracking can no longer change."""
        prompt = self.encoder.encode(messages)
        if len(prompt.ids) + sampling.max_tokens > self._context_length:
            raise StorybookError(
                f"The prompt and reply need {len(prompt.ids) + sampling.max_tokens:,} tokens, and "
                f"the limit of {self.info.model} is {self._context_length:,}. "
                "Shorten the hint, captions or pages."
            )
        logits = self._prefill_prompt(prompt, messages)
        first_position = int(self.encoder.compute_position_ids(prompt).max()) + 1
        max_backtrack = _MAX_BACKTRACK_TOKENS if self.decoder.can_truncate_cache else 0
        if sampling.use_model_defaults:
            sampling = replace(
                sampling,
                temperature=self.info.temperature,
                top_p=self.info.top_p,
                presence_penalty=self.info.presence_penalty,
            )
        sampler = Sampler(sampling, self._decode_token, max_backtrack)
        while len(sampler.token_ids) < sampling.max_tokens:
            logits[self.suppressed_ids] = -np.inf
            if sampler.token_ids and not sampler.can_end:  # The first logits may be cached.
                logits[list(self._eos_ids)] = -np.inf
            yielded_count = sampler.committed_count
            token_id = sampler.sample_token(logits)
            if token_id in self._eos_ids:
                yield sampler.token_ids[yielded_count:-1]
                return
            yield sampler.token_ids[yielded_count : sampler.committed_count]
            step = len(sampler.token_ids) - 1
            logits = self._run_step(token_id, len(prompt.ids) + step, first_position + step)
        yield sampler.token_ids[sampler.committed_count :]
        raise OutOfTokensError

    @torch.inference_mode()
    def _run_step(self, token_id: int, index: int, position: int) -> NDArray[np.float32]:
        """Cache `token_id` at `index`, and return the logits that follow it."""
        contents = self.cache_contents
        if contents.logits is not None and contents.keys[index:] == [token_id]:
            return contents.logits.copy()  # The previous step's draft was right.
        if index < len(contents.keys):  # The draft was wrong, or the sampler backtracked.
            self._truncate_cache(index)
        draft_id = self._drafter.draft_token([*contents.keys, token_id]) if self._drafter else None
        if draft_id is None or index + 1 == self._context_length:
            embeddings = self.encoder.embed([token_id])
            return self._extend_cache([token_id], embeddings, torch.tensor([[position]]))
        assert isinstance(self.decoder, OnnxDecoder)
        raise_if_cancelled()
        token_ids = [token_id, draft_id]
        logits, contents.logits = self.decoder.run_graph(self.encoder.embed(token_ids), 2)
        contents.keys += token_ids
        return np.asarray(logits)

    @torch.inference_mode()
    def _prefill_prompt(self, prompt: Prompt, messages: Sequence[Message]) -> NDArray[np.float32]:
        """Run the uncached suffix of `prompt`, and return the logits of the reply's first token."""
        # A caption's cache is never used again.
        if self._saved_caches and not any(message.requires_vision for message in messages):
            self.cache_contents = self._saved_caches.switch_cache(self.cache_contents, prompt.keys)
        if self.cache_contents.matches_prompt(prompt.keys):
            return np.asarray(self.cache_contents.logits)
        reusable_count = self._count_reusable_tokens(prompt, is_first_turn=len(messages) == 1)
        start, end = self._truncate_cache(reusable_count), len(prompt.ids)
        snapshot_names = dict.fromkeys(prompt.image_end_offsets[-1:], "images")
        if not self.decoder.can_truncate_cache:
            snapshot_names[end - self._count_generation_prompt_tokens(messages)] = "turn"
        boundaries = {*prompt.image_end_offsets, *snapshot_names, end}
        offsets = sorted(offset for offset in boundaries if offset > start)
        chunk_size = self.decoder.prefill_chunk_size
        embeddings = self.encoder.embed(prompt.ids, prompt.images)
        positions = self.encoder.compute_position_ids(prompt)
        for segment_start, segment_end in pairwise([start, *offsets]):
            for offset in range(segment_start, segment_end, chunk_size):
                chunk = slice(offset, min(offset + chunk_size, segment_end))
                logits = self._extend_cache(
                    prompt.keys[chunk], embeddings[chunk], positions[..., chunk]
                )
            if segment_end in snapshot_names:
                self.decoder.save_cache_snapshot(snapshot_names[segment_end])
        return logits

    def _count_reusable_tokens(self, prompt: Prompt, *, is_first_turn: bool) -> int:
        prefix_length = self.cache_contents.count_shared_keys(prompt.keys[:-1])
        if is_first_turn or prefix_length < max(prompt.image_end_offsets, default=0):
            # Floating-point results depend on chunk boundaries. Resuming only at a fixed boundary
            # makes a seed's output independent of earlier requests.
            start = max((i for i in prompt.image_end_offsets if i <= prefix_length), default=0)
            return prefix_length - (prefix_length - start) % self.decoder.prefill_chunk_size
        return prefix_length

    def _count_generation_prompt_tokens(self, messages: Sequence[Message]) -> int:
        """Count the tokens that open a reply, which some templates omit from past turns."""
        history = self.encoder.render(messages, generation_prompt=False)
        return len(self.encoder.tokenize(self.encoder.render(messages)[len(history) :]))

    def _truncate_cache(self, length: int) -> int:
        kept_count = self.decoder.truncate_cache(length)
        del self.cache_contents.keys[kept_count:]
        self.cache_contents.logits = None
        return kept_count

    def _extend_cache(
        self, keys: Sequence[int | Path], embeddings: torch.Tensor, position_ids: torch.Tensor
    ) -> NDArray[np.float32]:
        raise_if_cancelled()
        try:
            logits = self.decoder.forward(embeddings, position_ids)
        except BaseException:
            self.cache_contents = CacheContents([])  # Only some layers have cached the new tokens.
            raise
        self.cache_contents.keys += keys
        self.cache_contents.logits = logits
        return logits
