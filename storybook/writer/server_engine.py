"""The Engine for an OpenAI-compatible server. Photos are sent to that server."""

import base64
import logging
import weakref
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import openai

from storybook.errors import UnavailableError
from storybook.events import Notice
from storybook.jobs.context import RunningJob, current_job
from storybook.photos import encode_jpeg, read_photo
from storybook.runtime.server_client import ServerClient
from storybook.runtime.server_errors import (
    ImagesUnsupportedError,
    RequestRejectedError,
    ServerError,
    TransientServerError,
)
from storybook.writer.engine import Message, OutOfTokensError, SamplingParams, WriterInfo
from storybook.writer.reasoning_filter import ReasoningFilter, resembles_reasoning
from storybook.writer.server_dialect import ServerDialect
from storybook.writer.truncation_detector import TruncationDetector

_IMAGE_SIZE_PIXELS = 512
_MAX_CHARACTERS_PER_TOKEN = 8
_TRUNCATION_MESSAGE = (
    "The server {host} read only {token_count:,} tokens of a longer prompt, so the writer missed "
    "instructions or earlier pages. Raise the server's context length to 16,384 tokens "
    "(in Ollama: Settings, Context length, or OLLAMA_CONTEXT_LENGTH)."
)

logger = logging.getLogger(__name__)


@dataclass
class _Reply:
    reasoning_filter: ReasoningFilter
    character_count: int = 0
    """Of the answer text that has been yielded."""
    has_reasoning: bool = False
    finish_reason: str | None = None


@dataclass(frozen=True)
class _EncodedImage:
    data_url: str
    size: tuple[int, int]


class ServerEngine:
    def __init__(
        self,
        url: str,
        model: str | None = None,
        key: str | None = None,
        template: str | None = None,
    ) -> None:
        self._client = ServerClient(url, key)
        self._host = self._client.host
        # Replaced only after a request succeeds, so a bad prompt cannot remove a parameter.
        self._dialect = ServerDialect()
        self._has_succeeded = False
        self._truncation_detector = TruncationDetector()
        self._notified_jobs: weakref.WeakSet[RunningJob] = weakref.WeakSet()
        self.info = WriterInfo(
            model or self._get_only_model(),
            f"on the server {self._host}",
            supports_concurrency=True,
            template=template or "full-server",
        )

    def prefill(self, messages: Sequence[Message]) -> None:
        """Do nothing: the server manages its own prefix cache."""

    def classify_occasion(self, image_paths: Sequence[Path]) -> str:
        """Return "": a writer on a server uses no local model."""
        return ""

    def generate_stream(
        self, messages: Sequence[Message], sampling: SamplingParams
    ) -> Generator[str, None, None]:
        """Yield the reply's text chunks. A failed request raises a subclass of ServerError."""
        dialect = self._dialect
        while True:
            holds_text = dialect.starts_in_reasoning is not False
            reply = _Reply(ReasoningFilter(hold_leading_text=holds_text))
            try:
                yield from self._stream_answer(messages, sampling, dialect, reply)
            except ServerError as error:
                if reply.character_count or reply.reasoning_filter.held_text:
                    if not _is_holding_reasoning(dialect, reply):
                        yield from filter(None, [reply.reasoning_filter.flush()])
                    raise
                dialect = self._adapt_dialect(dialect, error)
                continue
            if not _is_reasoning_only(dialect, reply):
                break
            if not (larger_dialect := dialect.increase_reasoning_budget()):
                raise RequestRejectedError(
                    f"{self.info.model} on {self._host} reasoned for {dialect.reasoning_budget:,} "
                    "tokens without answering. Turn off thinking on the server, or choose a model "
                    "that does not reason."
                )
            dialect = larger_dialect
        self._remember_dialect(dialect, reply)
        text = reply.reasoning_filter.flush()
        if _exceeds_limit(len(text), sampling, dialect):
            text = text[: sampling.max_tokens * _MAX_CHARACTERS_PER_TOKEN]
            reply.finish_reason = "length"
        if text:
            yield text
        self._check_finish_reason(reply, has_answer=bool(text or reply.character_count))

    def _stream_answer(
        self,
        messages: Sequence[Message],
        sampling: SamplingParams,
        dialect: ServerDialect,
        reply: _Reply,
    ) -> Generator[str, None, None]:
        """Send one request, yield the text outside reasoning blocks, and update `reply`."""
        if not dialect.supports_images:
            messages = self._remove_images(messages)
        contents: Any = [{"role": m.role, "content": _format_content(m)} for m in messages]

        def request_chunks(api: openai.OpenAI) -> Generator[Any, None, None]:
            parameters = dialect.build_parameters(sampling)
            with api.chat.completions.create(
                model=self.info.model, messages=contents, stream=True, extra_body=parameters
            ) as stream:
                yield from stream

        prompt_token_count = 0
        with closing(self._client.stream(request_chunks)) as chunks:
            for chunk in chunks:
                prompt_token_count = getattr(chunk.usage, "prompt_tokens", 0) or prompt_token_count
                text = _read_chunk(chunk, reply)
                if reply.character_count and reply.reasoning_filter.has_unopened_block:
                    self._reject_leaked_reasoning(dialect)
                is_unbudgeted = reply.has_reasoning and not dialect.reasoning_budget
                if is_unbudgeted and not (text or reply.character_count or reply.finish_reason):
                    reply.finish_reason = "length"  # Reasoning would use up the answer's tokens.
                    return
                if text:
                    dialect = self._remember_dialect(dialect, reply)
                    reply.character_count += len(text)
                    yield text
                if _exceeds_limit(reply.character_count, sampling, dialect):
                    reply.finish_reason = reply.finish_reason or "length"
                    return
        if prompt_token_count:
            self._report_truncation(messages, prompt_token_count)
        # vLLM and SGLang report a shutdown as "abort", and gateways an upstream failure as "error".
        if reply.finish_reason in (None, "abort", "error"):
            raise self._client.create_disconnect_error()

    def _adapt_dialect(self, dialect: ServerDialect, error: ServerError) -> ServerDialect:
        """Return the dialect to retry with after `error`, or raise if there is none."""
        adapted_dialect = None
        if isinstance(error, ImagesUnsupportedError) and dialect.supports_images:
            adapted_dialect = replace(dialect, supports_images=False)
        elif error.status_code in (400, 422) and type(error) is RequestRejectedError:
            adapted_dialect = dialect.adapt_to_rejection(error)
            if not (adapted_dialect or self._has_succeeded):
                adapted_dialect = dialect.adapt_to_unnamed_rejection(error)
        if adapted_dialect is None:
            raise error
        return adapted_dialect

    def _remember_dialect(self, dialect: ServerDialect, reply: _Reply) -> ServerDialect:
        if reply.has_reasoning and not dialect.reasoning_budget:
            dialect = dialect.increase_reasoning_budget() or dialect
        if reply.reasoning_filter.has_unopened_block:
            dialect = replace(dialect, starts_in_reasoning=True)
        elif dialect.starts_in_reasoning is None:
            dialect = replace(dialect, starts_in_reasoning=False)
        self._dialect, self._has_succeeded = dialect, True
        return dialect

    def _reject_leaked_reasoning(self, dialect: ServerDialect) -> None:
        """Fail a reply whose yielded text turned out to be reasoning, unless it was withheld."""
        if dialect.starts_in_reasoning is False:
            self._dialect = replace(dialect, starts_in_reasoning=True)
            raise TransientServerError(
                f"{self.info.model} on {self._host} started its reply with reasoning. Try again."
            )

    def _check_finish_reason(self, reply: _Reply, *, has_answer: bool) -> None:
        if reply.finish_reason == "length":
            raise OutOfTokensError
        if str(reply.finish_reason).startswith("content_filter"):
            raise RequestRejectedError(f"The server {self._host} filtered the reply.")
        if reply.has_reasoning and not has_answer:
            raise RequestRejectedError(
                f"{self.info.model} on {self._host} replied with reasoning and no answer. "
                "Turn off thinking on the server, or choose a model that does not reason."
            )

    def _remove_images(self, messages: Sequence[Message]) -> list[Message]:
        if any(message.requires_vision for message in messages):
            raise ImagesUnsupportedError(
                f"{self.info.model} on {self._host} cannot read images. Choose a vision model."
            )
        return [
            replace(message, parts=tuple(part for part in message.parts if isinstance(part, str)))
            for message in messages
        ]

    def _report_truncation(self, messages: Sequence[Message], token_count: int) -> None:
        """Emit one Notice per job, or log a warning outside a job, if the prompt was truncated."""
        parts = [
            _encode_image(part).size if isinstance(part, Path) else part
            for message in messages
            for part in message.parts
        ]
        if not self._truncation_detector.is_truncated(parts, token_count):
            return
        message = _TRUNCATION_MESSAGE.format(host=self._host, token_count=token_count)
        if (job := current_job.get()) is None:
            logger.warning(message)
        elif job not in self._notified_jobs:
            self._notified_jobs.add(job)
            job.emit_event(Notice(message))

    def _get_only_model(self) -> str:
        try:
            names = self._client.list_models()
        except ServerError as error:
            raise UnavailableError(str(error)) from error
        if len(names) != 1:
            choices = ", ".join(names[:8]) or "none"
            raise UnavailableError(
                f"Set STORYBOOK_SERVER_MODEL to one of the models on {self._host}: {choices}."
            )
        return names[0]


def _read_chunk(chunk: Any, reply: _Reply) -> str:
    """Update `reply` from a streamed chunk, and return the chunk's answer text."""
    text = ""
    for choice in chunk.choices or ():
        reply.finish_reason = choice.finish_reason or reply.finish_reason
        # Ollama and vLLM use the first name, and llama-server and LM Studio the second.
        for name in ("reasoning", "reasoning_content"):
            reply.has_reasoning |= bool(str(getattr(choice.delta, name, None) or "").strip())
        text += reply.reasoning_filter.feed(getattr(choice.delta, "content", None) or "")
    reply.has_reasoning |= reply.reasoning_filter.has_reasoning or _has_hidden_tokens(chunk.usage)
    return text


def _has_hidden_tokens(usage: Any) -> bool:
    """OpenAI itemizes reasoning tokens. Gemini includes them only in the total."""
    if not (usage and usage.prompt_tokens and usage.completion_tokens):
        return False
    visible_count = usage.prompt_tokens + usage.completion_tokens
    reasoning_count = getattr(usage.completion_tokens_details, "reasoning_tokens", 0)
    return bool(reasoning_count or (usage.total_tokens or 0) > visible_count)


def _exceeds_limit(character_count: int, sampling: SamplingParams, dialect: ServerDialect) -> bool:
    """Enforce `max_tokens` approximately, because the server's limit includes the budget."""
    max_characters = sampling.max_tokens * _MAX_CHARACTERS_PER_TOKEN
    return dialect.reasoning_budget > 0 and character_count > max_characters


def _is_holding_reasoning(dialect: ServerDialect, reply: _Reply) -> bool:
    """Return whether the withheld text of an incomplete `reply` is probably reasoning."""
    held_text = reply.reasoning_filter.held_text
    if dialect.starts_in_reasoning is None:
        return not reply.has_reasoning and resembles_reasoning(held_text)
    return dialect.starts_in_reasoning and bool(held_text)


def _is_reasoning_only(dialect: ServerDialect, reply: _Reply) -> bool:
    """Return whether `reply` reached the token limit before its answer, as hidden reasoning can."""
    if reply.finish_reason != "length" or reply.character_count:
        return False
    if reply.has_reasoning and not dialect.reasoning_budget:
        return True
    return not reply.reasoning_filter.held_text.strip() or _is_holding_reasoning(dialect, reply)


def _format_content(message: Message) -> str | list[dict[str, Any]]:
    if not any(isinstance(part, Path) for part in message.parts):
        return "".join(map(str, message.parts))
    return [
        {"type": "image_url", "image_url": {"url": _encode_image(part).data_url}}
        if isinstance(part, Path)
        else {"type": "text", "text": part}
        for part in message.parts
    ]


@lru_cache(64)
def _encode_image(image_path: Path) -> _EncodedImage:
    image = read_photo(image_path, _IMAGE_SIZE_PIXELS).image
    jpeg = encode_jpeg(image, quality=85)
    return _EncodedImage(f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}", image.size)
