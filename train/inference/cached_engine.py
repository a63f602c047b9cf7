"""An Engine wrapper that caches replies on disk and retries transient server errors.

An interrupted stage resumes by running again: completed requests are cache hits.
"""

import hashlib
import json
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import tenacity

from storybook.errors import PhotoError, UnavailableError, format_error
from storybook.files import compute_file_sha256, write_atomically
from storybook.pipeline.model_provider import load_writer
from storybook.runtime.server_errors import ServerSettingsError, TransientServerError
from storybook.settings import Quantization, Settings
from storybook.writer import presets
from storybook.writer.engine import Engine, Message, OutOfTokensError, SamplingParams
from storybook.writer.lora import find_adapter

from ..options import CacheOptions

MAX_PARSE_ATTEMPTS = 3
RETRY_DELAYS_SECONDS = (1, 4, 15, 60)
_KEY_FIELDS = ("max_tokens", "temperature", "top_p", "seed", "avoid", "not_starting_like")

Reply = tuple[list[str], bool]
"""The text chunks, and whether the model stopped before `max_tokens`."""


class CachedEngine:
    """`weights_version` distinguishes different weights that are saved under the same name."""

    def __init__(
        self, engine: Engine, cache_directory: Path, weights_version: str = "", max_workers: int = 1
    ) -> None:
        self.info = engine.info
        self._engine, self._cache_directory = engine, cache_directory
        self._weights_version, self._max_workers = weights_version, max_workers

    def generate_and_parse[T](
        self,
        messages: Sequence[Message],
        sampling: SamplingParams,
        parse: Callable[[str], T | None],
    ) -> T | None:
        """Return the first non-None `parse` of a complete reply, within MAX_PARSE_ATTEMPTS."""
        for attempt in range(MAX_PARSE_ATTEMPTS):
            temperature = max(sampling.temperature, 0.3 * attempt)
            parameters = replace(sampling, seed=sampling.seed + attempt, temperature=temperature)
            chunks, is_complete = self._get_reply(messages, parameters)
            if is_complete and (result := parse("".join(chunks).strip())) is not None:
                return result
        return None

    def map[T, R](self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Yield `function(item)` in input order, with at most `max_workers` calls in flight."""
        if self._max_workers == 1:
            yield from map(function, items)
            return
        with ThreadPoolExecutor(self._max_workers) as executor:
            futures: deque[Future[R]] = deque()
            for item in items:
                futures.append(executor.submit(function, item))
                if len(futures) == self._max_workers:
                    yield futures.popleft().result()
            yield from (future.result() for future in futures)

    def generate_stream(
        self, messages: Sequence[Message], sampling: SamplingParams
    ) -> Generator[str, None, None]:
        chunks, is_complete = self._get_reply(messages, sampling)
        yield from chunks
        if not is_complete:
            raise OutOfTokensError

    def prefill(self, messages: Sequence[Message]) -> None:
        """Do nothing, because the reply may be cached."""

    def classify_occasion(self, image_paths: Sequence[Path]) -> str:
        return self._engine.classify_occasion(image_paths)

    def _get_reply(self, messages: Sequence[Message], sampling: SamplingParams) -> Reply:
        retry = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(TransientServerError),
            wait=tenacity.wait_chain(*map(tenacity.wait_fixed, RETRY_DELAYS_SECONDS)),
            stop=tenacity.stop_after_attempt(len(RETRY_DELAYS_SECONDS) + 1),
            reraise=True,
        )
        key = self._format_cache_key(messages, sampling)
        try:
            return get_or_compute(
                self._cache_directory, key, lambda: retry(self._generate_reply, messages, sampling)
            )
        except (TransientServerError, ServerSettingsError) as error:
            raise UnavailableError(str(error)) from error  # Later requests would fail too.

    def _format_cache_key(self, messages: Sequence[Message], sampling: SamplingParams) -> str:
        """Return the key in its stored format. Any change to it invalidates users' caches."""
        turns = [
            (m.role, [part if isinstance(part, str) else hash_image(part) for part in m.parts])
            for m in messages
        ]
        is_caption = any(message.requires_vision for message in messages)
        name = self.info.caption_key if is_caption else self.info.name
        model = f"{name!r}, {self.info.detail!r}, {self._weights_version!r}"
        parameters = ", ".join(f"{name}={getattr(sampling, name)!r}" for name in _KEY_FIELDS)
        return f"({model}, {turns!r}, Sampling({parameters}))"

    def _generate_reply(self, messages: Sequence[Message], sampling: SamplingParams) -> Reply:
        chunks = []
        try:
            for chunk in self._engine.generate_stream(messages, sampling):
                chunks.append(chunk)
        except OutOfTokensError:
            return chunks, False
        return chunks, True


def load_cached_engine(
    settings: Settings,
    options: CacheOptions,
    model: str | None,
    url: str | None,
    *,
    adapter: str = "none",
    quantization: Quantization | None = None,
) -> CachedEngine:
    """Load `model` locally or from `url`, with no fallback. The default is `settings.writer`."""
    overrides = {
        "writer": model or settings.writer,
        "adapter": adapter,
        "quantization": quantization or settings.quantization,
        "server_url": url,
        "server_model": model,
        "server_key": settings.teacher_key,
    }
    engine = load_writer(settings.model_copy(update=overrides), fall_back=False)
    if url:
        return CachedEngine(engine, options.cache_directory, max_workers=options.parallel)
    from storybook.writer.local_engine import LocalEngine

    from .feature_cache import enable_feature_cache

    if isinstance(engine, LocalEngine):
        enable_feature_cache(engine, settings.cache)
    version = _get_weights_version(engine.info.model, adapter)
    return CachedEngine(engine, options.cache_directory, version)


def get_or_compute[T](cache_directory: Path, key: str, compute: Callable[[], T]) -> T:
    """Return the JSON value cached under `key`. On a miss, store `compute()` first."""
    digest = hashlib.sha256(key.encode()).hexdigest()
    path = cache_directory / digest[:2] / f"{digest}.json"
    if not path.is_file():
        write_atomically(path, json.dumps(compute()).encode())
    value: T = json.loads(path.read_bytes())
    return value


@lru_cache(256)
def hash_image(path: Path) -> bytes:
    try:
        return bytes.fromhex(compute_file_sha256(path))
    except OSError as error:
        raise PhotoError(format_error(error)) from None


def _get_weights_version(model: str, adapter_name: str) -> str:
    weight_paths = sorted(Path(model).expanduser().glob("*.safetensors"))
    adapter = find_adapter(adapter_name, presets.find_preset(model))
    return repr(
        ([path.stat().st_mtime_ns for path in weight_paths], adapter and adapter.compute_digest())
    )
