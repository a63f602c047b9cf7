"""The Engine protocol, which local and server models implement, and its types."""

from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from storybook.writer.prompt_template import FORMAT_1


@dataclass(frozen=True)
class Message:
    role: Literal["user", "assistant"]
    parts: tuple[str | Path, ...]
    """Text and image paths. Engines cache by path, so a path's content must not change."""
    has_captions: bool = False
    """Whether the text includes the images' captions, so that a text-only model can answer."""

    @property
    def requires_vision(self) -> bool:
        return not self.has_captions and any(isinstance(part, Path) for part in self.parts)


def create_user_message(*parts: str | Path) -> Message:
    return Message("user", parts)


def create_assistant_message(text: str) -> Message:
    return Message("assistant", (text,))


@dataclass(frozen=True)
class SamplingParams:
    """Field names and order are part of the key of cached teacher replies."""

    max_tokens: int
    temperature: float = 0.0
    top_p: float = 0.9
    seed: int = 0
    avoid: str | None = None
    """Bans the word trigrams of this text and of the reply so far. None disables the ban."""
    not_starting_like: tuple[str, ...] = ()
    """Rejected replies. A first token that is a prefix of one of them is banned."""
    banned_phrases: tuple[str, ...] = field(default=(), repr=False)
    """Phrases of up to three words that a local model may not write. Only the last has case."""
    allows_backtracking: bool = field(default=True, repr=False)
    """Whether a local model may replace its last tokens at a ban, which delays their streaming."""
    min_words: int = field(default=0, repr=False)
    """A local model may not end its reply with fewer words."""
    use_model_defaults: bool = field(default=False, repr=False)
    """Whether the model's recommended settings replace `temperature`, `top_p` and the penalty."""
    presence_penalty: float = field(default=0, repr=False)
    """A local model subtracts this from the logit of each token that its reply already has."""


@dataclass(frozen=True)
class WriterInfo:
    model: str
    detail: str
    """Quantization and device, or the server. Part of the key of cached teacher replies."""
    adapter: str | None = None
    storyllava: bool = False
    multilingual: bool = True
    supports_concurrency: bool = False
    """True on a CUDA GPU or a server, where the illustrator can run at the same time."""
    template: str = FORMAT_1
    """The name of the prompt template."""
    temperature: float = 0.7
    top_p: float = 0.8
    presence_penalty: float = 1.5
    """A local model's recommended sampling settings. The defaults are those of Qwen3.5."""
    captioner: str | None = None
    """The model that captions for this writer, unless it is the writer or `compact`."""

    @property
    def caption_key(self) -> str:
        """The key under which the library caches this writer's captions."""
        return self.captioner or self.name

    @property
    def name(self) -> str:
        return f"{self.model} + {self.adapter}" if self.adapter else self.model


class OutOfTokensError(Exception):
    """The reply reached `max_tokens` before an end-of-sequence token."""


class Engine(Protocol):
    info: WriterInfo

    def generate_stream(
        self, messages: Sequence[Message], sampling: SamplingParams
    ) -> Generator[str, None, None]:
        """Yield the reply's text chunks, then raise OutOfTokensError if it was truncated."""
        ...

    def prefill(self, messages: Sequence[Message]) -> None:
        """Cache `messages`, so that a prompt with the same prefix starts sooner."""
        ...

    def classify_occasion(self, image_paths: Sequence[Path]) -> str:
        """Return the event that the photos show, such as "wedding", or "" if it is unknown."""
        ...


def generate_text(engine: Engine, messages: Sequence[Message], sampling: SamplingParams) -> str:
    """Return the full reply to `messages`, even if it was truncated at `max_tokens`."""
    chunks = []
    with suppress(OutOfTokensError):
        for chunk in engine.generate_stream(messages, sampling):
            chunks.append(chunk)
    return "".join(chunks).strip()
