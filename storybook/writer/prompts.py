"""Builds prompts from a template, for both inference and training.

A book is one conversation: the album and instructions, the title, then one turn per page. Each
prompt extends the previous one, so an engine can reuse its prefix cache.
"""

import datetime as dt
from collections.abc import Callable
from pathlib import Path

from storybook import limits
from storybook.book import WORDS_PER_PAGE, Book, Page, Picture, Request
from storybook.text import sanitize_prompt_text
from storybook.writer.engine import Message, create_assistant_message, create_user_message
from storybook.writer.prompt_template import FORMAT_1, MessageName, load_template

PAGES_PER_WINDOW = 12
"""A long book is generated in windows of this many pages, to fit the model's context."""
_WINDOW_OVERLAP_PAGES = 3
_MAX_HISTORY_PAGE_CHARACTERS = 700
_MAX_CAPTION_CHARACTERS = 240

ImagePathResolver = Callable[[Picture], Path | None]
"""Returns a picture's path, or None to use only its caption."""

_PERIODS_BY_END_HOUR = {
    5: "night",
    8: "early morning",
    11: "morning",
    14: "midday",
    18: "afternoon",
    22: "evening",
    24: "night",
}


def get_word_count_range(request: Request, template_name: str = FORMAT_1) -> tuple[int, int]:
    """Return the minimum and maximum number of words per page."""
    if request.kind == "picture-book":
        return WORDS_PER_PAGE[request.ages]
    return load_template(template_name).min_diary_words if request.kind == "diary" else 15, 45


def get_time_of_day(timestamp: dt.datetime) -> str:
    return next(name for hour, name in _PERIODS_BY_END_HOUR.items() if timestamp.hour < hour)


def build_caption_prompt(image_path: Path) -> list[Message]:
    return [create_user_message(image_path, "Say what this picture shows, in one plain sentence.")]


class PromptBuilder:
    """The prompts for one state of `book`. A page is identified by its 0-based `index`."""

    def __init__(
        self, book: Book, get_image_path: ImagePathResolver, template_name: str = FORMAT_1
    ) -> None:
        self._book = book
        self._get_image_path = get_image_path
        self._template = load_template(template_name)
        request = book.request
        min_words, max_words = get_word_count_range(request, template_name)
        cast = (", ".join(filter(None, (member.name, member.who))) for member in request.cast)
        self._book_variables: dict[str, object] = {
            "kind": request.kind,
            "ages": request.ages,
            "tone": request.tone,
            "rhyme": request.rhyme,
            "is_english": request.is_english,
            "language": sanitize_prompt_text(request.language),
            "cast": sanitize_prompt_text("; ".join(cast)),
            "hint": sanitize_prompt_text(request.hint)[: limits.MAX_HINT_CHARACTERS],
            "place": sanitize_prompt_text(request.place),
            "opening_plan": sanitize_prompt_text(book.pages[0].plan if book.pages else ""),
            "has_photos": not all(map(_has_generated_scene, book.pages)),
            "page_count": len(book.pages),
            "min_words": min_words,
            "max_words": max_words,
        }

    def build_plot_prompt(self) -> list[Message]:
        """Return the request for a plot, or an empty list if the template asks for none."""
        pages = list(map(self._get_page_variables, range(len(self._book.pages))))
        for variables, page in zip(pages, self._book.pages, strict=True):
            variables["plan"] = variables["plan"] if page.plan_edited else ""
        request = self._template.render_message("plot", self._book_variables | {"pages": pages})
        return [self._build_first_message(0, request)] if request else []

    def build_title_prompt(self) -> list[Message]:
        return self._build_history(0)[:1]

    def build_scene_prompt(self, index: int, *, from_text: bool = False) -> list[Message]:
        """Return the request for a page's scene. With `from_text`, it quotes the page's text."""
        name: MessageName = "scene_from_text" if from_text else "scene"
        return [
            *self._build_history(index),
            create_user_message(self._render_page_message(name, index)),
        ]

    def build_page_prompt(self, index: int) -> list[Message]:
        has_image = self._template.images != "album"
        return [*self._build_history(index), *self._build_page_messages(index, has_image)]

    def build_rewrite_prompt(self, index: int, instruction: str) -> list[Message]:
        """Return the page's prompt and text, followed by a request to apply `instruction`."""
        request = self._render_page_message(
            "rewrite", index, instruction=sanitize_prompt_text(instruction)
        )
        reply = self._build_page_reply(index)
        return [*self.build_page_prompt(index), reply, create_user_message(request)]

    def _build_history(self, index: int) -> list[Message]:
        """Return the turns before page `index`: the title, the first page and the window."""
        start = index - index % PAGES_PER_WINDOW
        window = range(len(self._book.pages))[start : start + PAGES_PER_WINDOW]
        variables = self._book_variables | {"pages": list(map(self._get_page_variables, window))}
        messages = [
            self._build_first_message(start, self._template.render_message("title", variables)),
            create_assistant_message(sanitize_prompt_text(self._book.title)),
        ]
        recent_indices = range(max(0, start - _WINDOW_OVERLAP_PAGES), index)
        for page_index in sorted({0, *recent_indices}) if index else []:
            if self._book.pages[page_index].text:
                has_image = self._template.images == "every-page"
                messages += self._build_page_messages(page_index, has_image)
                messages.append(self._build_page_reply(page_index))
        return messages

    def _build_first_message(self, start: int, request: str) -> Message:
        """The album precedes the instructions, so it can be prefilled before options are set."""
        parts: list[str | Path] = []
        # The first window has the captions of all pages, for the title and the opening.
        end = start + PAGES_PER_WINDOW if start else len(self._book.pages)
        for index, page in enumerate(self._book.pages[start:end], start):
            if not _has_generated_scene(page):
                if self._template.images == "album" and index < start + PAGES_PER_WINDOW:
                    parts += self._list_image_paths(page)
                parts.append(f"{self._render_page_message('album_entry', index)}\n")
        instructions = self._template.render_message("instructions", self._book_variables)
        return Message("user", (*parts, f"\n{instructions}\n{request}"), has_captions=True)

    def _build_page_messages(self, index: int, has_image: bool) -> list[Message]:
        page = self._book.pages[index]
        paths = self._list_image_paths(page) if has_image else []
        message = Message(
            "user", (*paths, self._render_page_message("page", index)), has_captions=bool(paths)
        )
        if _has_generated_scene(page) and (caption := _format_caption(page)):
            scene_request = create_user_message(self._render_page_message("scene", index))
            return [scene_request, create_assistant_message(caption), message]
        return [message]

    def _build_page_reply(self, index: int) -> Message:
        text = self._book.pages[index].text
        lines = text.splitlines() if self._template.supports_verse else [text]
        text = "\n".join(map(sanitize_prompt_text, lines))
        return create_assistant_message(text[:_MAX_HISTORY_PAGE_CHARACTERS])

    def _list_image_paths(self, page: Page) -> list[Path]:
        is_photo = page.picture and not _has_generated_scene(page)
        path = self._get_image_path(page.picture) if page.picture and is_photo else None
        return [path] if path else []

    def _render_page_message(self, name: MessageName, index: int, **extra_variables: str) -> str:
        variables = self._book_variables | self._get_page_variables(index) | extra_variables
        return self._template.render_message(name, variables)

    def _get_page_variables(self, index: int) -> dict[str, object]:
        page, page_count = self._book.pages[index], len(self._book.pages)
        is_diary = self._book.request.kind == "diary"
        taken_at = page.picture.taken_at if page.picture and is_diary else None
        suffix = " (the ending)" if index + 1 == page_count else ""
        return {
            "number": index + 1,
            "label": f"Page {index + 1} of {page_count}{suffix}",
            "caption": _format_caption(page),
            "time_of_day": get_time_of_day(taken_at) if taken_at else "",
            "plan": sanitize_prompt_text(page.plan),
            "text": sanitize_prompt_text(page.text)[:_MAX_HISTORY_PAGE_CHARACTERS],
        }


def _format_caption(page: Page) -> str:
    return sanitize_prompt_text(page.description)[:_MAX_CAPTION_CHARACTERS]


def _has_generated_scene(page: Page) -> bool:
    return page.picture is None or (page.predicted and page.picture.source == "drawn")
