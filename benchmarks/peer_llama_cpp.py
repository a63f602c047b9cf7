"""Replays a story's calls on llama.cpp, encoding each photo once and reusing the KV cache."""

import ctypes
import time
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import llama_cpp
from llama_cpp import mtmd_cpp as mtmd

from benchmarks.story_calls import RecordedCall, Timing
from storybook.photos import read_photo

_IMAGE_SIZE_PIXELS = 512
_IMAGE_TOKEN_COUNT = 64


class LlamaCpp:
    def __init__(self, model: Path, projector: Path | None, threads: int) -> None:
        self._llama: Any = llama_cpp.Llama(
            str(model),
            n_ctx=4096,
            n_threads=threads,
            n_threads_batch=threads,
            flash_attn=True,
            verbose=False,
        )
        if projector:
            options = mtmd.mtmd_context_params_default()
            options.use_gpu, options.print_timings, options.n_threads = False, False, threads
            self._vision = mtmd.mtmd_init_from_file(bytes(projector), self._llama.model, options)

    def replay_calls(self, calls: Sequence[RecordedCall]) -> Timing:
        timing, start_time = Timing(), time.perf_counter()
        encoded_images: dict[Path, tuple[Any, Any]] = {}
        cached_keys: list[int | Path] = []
        for call in calls:
            pairs = enumerate(zip(cached_keys, call.keys[:-1], strict=False))
            prefix_length = next(
                (index for index, (a, b) in pairs if a != b),
                min(len(cached_keys), len(call.keys) - 1),
            )
            while prefix_length and isinstance(call.keys[prefix_length - 1], Path):
                prefix_length -= 1
            self._llama.n_tokens = prefix_length
            for path, group in groupby(
                call.keys[prefix_length:], lambda k: isinstance(k, Path) and k
            ):
                ids = call.ids[self._llama.n_tokens :][: len(list(group))]
                if isinstance(path, Path):
                    encoded_images[path] = encoded_images.get(path) or self._encode_image(path)
                    self._llama.eval(ids[: -_IMAGE_TOKEN_COUNT - 1])  # Image delimiter tokens.
                    self._prefill_image(*encoded_images[path])
                    self._llama.eval(ids[-1:])
                else:
                    self._llama.eval(ids)
            decoding_start = time.perf_counter()
            for token in call.reply_tokens:
                # The recorded token is fed, so that every later prompt hits the same cache.
                self._llama.sample(temp=0.3, top_k=24, top_p=0.9)
                self._llama.eval([token])
            timing.decoded_token_count += len(call.reply_tokens)
            timing.decoding_seconds += time.perf_counter() - decoding_start
            cached_keys = [*call.keys, *call.reply_tokens]
        timing.seconds = time.perf_counter() - start_time
        return timing

    def _encode_image(self, path: Path) -> tuple[Any, Any]:
        pixels = (
            read_photo(path, 768).image.resize((_IMAGE_SIZE_PIXELS, _IMAGE_SIZE_PIXELS)).tobytes()
        )
        data = (ctypes.c_uint8 * len(pixels)).from_buffer_copy(pixels)
        bitmaps = (mtmd.mtmd_bitmap_p_ctypes * 1)(
            mtmd.mtmd_bitmap_init(_IMAGE_SIZE_PIXELS, _IMAGE_SIZE_PIXELS, data)
        )
        text = mtmd.mtmd_input_text()
        text.text = mtmd.mtmd_default_marker()
        text.text_len, text.parse_special = len(text.text), True
        chunks = mtmd.mtmd_input_chunks_init()
        mtmd.mtmd_tokenize(self._vision, chunks, ctypes.byref(text), bitmaps, 1)
        all_chunks = (
            mtmd.mtmd_input_chunks_get(chunks, index)
            for index in range(mtmd.mtmd_input_chunks_size(chunks))
        )
        # The last tile is the whole picture, the one that Storybook uses.
        *_, tile = (
            chunk
            for chunk in all_chunks
            if mtmd.mtmd_input_chunk_get_type(chunk) == mtmd.MTMD_INPUT_CHUNK_TYPE_IMAGE
        )
        assert mtmd.mtmd_input_chunk_get_n_tokens(tile) == _IMAGE_TOKEN_COUNT
        assert mtmd.mtmd_encode_chunk(self._vision, tile) == 0
        features = (ctypes.c_float * (_IMAGE_TOKEN_COUNT * self._llama.n_embd()))()
        ctypes.memmove(features, mtmd.mtmd_get_output_embd(self._vision), ctypes.sizeof(features))
        return tile, features

    def _prefill_image(self, tile: Any, features: Any) -> None:
        start, end = self._llama.n_tokens, llama_cpp.llama_pos()
        llama_cpp.llama_memory_seq_rm(llama_cpp.llama_get_memory(self._llama.ctx), 0, start, -1)
        no_callback = mtmd.mtmd_helper_post_decode_callback()
        status = mtmd.mtmd_helper_decode_image_chunk(
            self._vision,
            self._llama.ctx,
            tile,
            features,
            start,
            0,
            512,
            ctypes.byref(end),
            no_callback,
            None,
        )
        assert status == 0
        self._llama.n_tokens = end.value
