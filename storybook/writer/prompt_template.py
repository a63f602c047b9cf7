"""Loads prompt templates: the wording and decoding rules in `assets/prompts/NAME.toml`."""

import tomllib
from functools import cache
from typing import Any, Literal

import jinja2
from pydantic import Field

from storybook.book import FrozenModel, Kind
from storybook.errors import StorybookError
from storybook.files import ASSETS_DIRECTORY

FORMAT_1 = "format-1"

MessageName = Literal[
    "album_entry", "instructions", "plot", "title", "scene", "scene_from_text", "page", "rewrite"
]

_TEMPLATE_DIRECTORY = ASSETS_DIRECTORY / "prompts"
_compile_message = cache(
    jinja2.Environment(trim_blocks=True, undefined=jinja2.StrictUndefined).from_string
)


class PromptTemplate(FrozenModel):
    messages: dict[MessageName, str]
    """Jinja sources. If `plot` is absent or renders as empty, the model is asked for no plot."""
    images: Literal["album", "every-page", "current-page"]
    """Whether photos go in the first message, in each page's message, or only in the last one."""
    temperature: float | None = None
    """The temperature for pages. Each temperature is None to use the model's own settings."""
    title_temperature: float | None = None
    scene_temperature: float | None = None
    overused_title_words: tuple[str, ...] = ()
    """Words, with their case, that are banned in a picture book's title."""
    allows_title_backtracking: bool = True
    """False shows a slow model's first word sooner. A ban on title words still backtracks."""
    overused_phrases: dict[Kind, tuple[str, ...]] = Field(default_factory=dict)
    """Phrases that are banned in pages, by kind of book."""
    uses_plan: bool = False
    """Whether pages get plan lines, and are retried if they omit them."""
    uses_occasion: bool = False
    """Whether a story with no hint gets its album's occasion as the first page's plan line."""
    limits_paraphrase: bool = False
    """Whether a diary sentence must keep to the words of its note and captions."""
    bans_repeats: bool = True
    """Whether repeated word trigrams and repeated sentences are rejected."""
    supports_verse: bool = False
    """Whether `Request.rhyme` is allowed and line breaks are kept."""
    enforces_min_words: bool = False
    """Whether a local model is prevented from ending a page below the minimum word count."""
    min_diary_words: int = 15
    max_words_factor: float = 1
    """A page is cut at the last sentence within this multiple of the maximum word count."""

    def render_message(self, name: MessageName, variables: dict[str, object]) -> str:
        return _compile_message(self.messages.get(name, "")).render(variables).strip("\n")


def list_template_names() -> list[str]:
    return sorted(path.stem for path in _TEMPLATE_DIRECTORY.glob("*.toml"))


@cache
def load_template(name: str) -> PromptTemplate:
    return PromptTemplate(**_read_fields(name))


def _read_fields(name: str) -> dict[str, Any]:
    """Return the fields of template `name`, merged over those of the template that it extends."""
    if name not in (names := list_template_names()):
        raise StorybookError(
            f"There is no prompt template {name!r}. This version has {', '.join(names)}."
        )
    fields = tomllib.loads((_TEMPLATE_DIRECTORY / f"{name}.toml").read_text(encoding="utf-8"))
    base = _read_fields(fields.pop("extends")) if "extends" in fields else {}
    return base | fields | {"messages": base.get("messages", {}) | fields.get("messages", {})}
