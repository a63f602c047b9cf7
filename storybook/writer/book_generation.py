"""Generates a book's captions, plan, title, scenes and pages, in order, for any prompt template.

Results are yielded for the caller to save. This module does not access the library.
"""

import zlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from storybook import limits
from storybook.book import Book, Page
from storybook.errors import StorybookError
from storybook.events import Noted, Progress, Words
from storybook.text import split_sentences, split_words
from storybook.writer import page_defects, planning, prompts
from storybook.writer.engine import Engine, Message, SamplingParams, generate_text
from storybook.writer.passage_generation import (
    MAX_ATTEMPTS,
    PassageRules,
    generate_passage,
    stream_drafts,
)
from storybook.writer.plan_coverage import extract_stems
from storybook.writer.prompt_template import load_template
from storybook.writer.prompts import ImagePathResolver, PromptBuilder

_MAX_TOKENS_PER_WORD = 4
_SCENE_WORD_RANGE = (1, 45)
_MAX_TITLE_WORDS = 10
_TRIGRAM_BAN_PAGE_COUNT = 12
_MAX_PLOT_PAGES = 32
"""A longer book's plot would not fit in a context of 4,096 tokens."""
_MAX_PLOT_TOKENS_PER_PAGE = 60


@dataclass(frozen=True)
class TextResult:
    """The final text of `page_id`, or the title when `page_id` is None."""

    page_id: str | None
    text: str


@dataclass(frozen=True)
class SceneResult:
    """The scene description for a page that has no picture."""

    page_id: str
    scene: str


@dataclass(frozen=True)
class PlanResult:
    """Plan lines by page id, and the value for `Book.plan_key`."""

    lines: dict[str, str]
    plan_key: int

    def apply(self, book: Book) -> Book:
        """Return `book` with the plan lines, except on pages whose line the user edited."""
        pages = (
            page if page.plan_edited else page.but(plan=self.lines.get(page.id, page.plan))
            for page in book.pages
        )
        return book.but(pages=tuple(pages), plan_key=self.plan_key)


GenerationEvent = Progress | Noted | Words | PlanResult | SceneResult | TextResult


def generate_caption(engine: Engine, image_path: Path) -> str:
    """Return a one-sentence caption. Decoding is greedy, so it is independent of a book's seed."""
    prompt, text = prompts.build_caption_prompt(image_path), ""
    with closing(stream_drafts(engine, prompt, SamplingParams(60, avoid=""))) as drafts:
        for draft, is_final in drafts:
            text = text if is_final else draft  # The final draft may have an added period.
            sentences, remainder = split_sentences(text)
            if sentences and remainder:
                break
    return _get_first_sentence(text)[: limits.MAX_SCENE_CHARACTERS]


def needs_scene(book: Book, page: Page) -> bool:
    """Return whether `write_book` would generate a scene for `page`."""
    return not page.description and (
        not page.text or (book.request.illustrate and not page.picture)
    )


def prefill_book(engine: Engine, book: Book, get_image_path: ImagePathResolver) -> None:
    """Cache the first prompt that `write_book` would send for `book`, which has its captions."""
    writer = _BookWriter(engine, get_image_path)
    book = PlanResult(writer.create_plan(book), book.plan_key).apply(book)
    builder = writer.create_prompt_builder(book)
    engine.prefill(builder.build_plot_prompt() or builder.build_title_prompt())


def write_book(
    engine: Engine, book: Book, get_image_path: ImagePathResolver
) -> Iterator[GenerationEvent]:
    """Generate the captions, plan, title, scenes and page texts that `book` lacks."""
    _check_request(engine, book)
    book = yield from _caption_missing_images(engine, book, get_image_path)
    writer = _BookWriter(engine, get_image_path)
    book = yield from writer.update_plan(book)
    if not book.title:
        yield Progress("Writing the title", phase="title")
        book = book.but(title=(yield from writer.generate_title(book)))
        yield Words(None, book.title, book.title)
        yield TextResult(None, book.title)
    for index, page in enumerate(book.pages):
        if page.text and not needs_scene(book, page):
            continue
        label = (
            f"Choosing a scene for page {index + 1}" if page.text else f"Writing page {index + 1}"
        )
        yield Progress(label, index, len(book.pages), page_id=page.id, phase="text")
        if needs_scene(book, page):
            page = page.but(scene=writer.generate_scene(book, index))
            book = book.replace_page(page)
            yield SceneResult(page.id, page.scene)
        if not page.text:
            prompt = writer.create_prompt_builder(book).build_page_prompt(index)
            rules = writer.create_page_rules(book, index)
            text = yield from writer.generate_page(book, index, prompt, rules)
            book = book.replace_page(page.but(text=text))
            yield TextResult(page.id, text)


def rewrite_page(
    engine: Engine, book: Book, page_id: str, instruction: str, get_image_path: ImagePathResolver
) -> Iterator[GenerationEvent]:
    """Generate text for `page_id` that follows `instruction` and differs from its versions."""
    _check_request(engine, book)
    index = book.get_page_index(page_id)
    page = book.pages[index]
    yield Progress(f"Rewriting page {index + 1}", page_id=page_id, phase="text")
    book = yield from _caption_missing_images(engine, book, get_image_path)
    writer = _BookWriter(engine, get_image_path)
    rules, has_instruction = writer.create_page_rules(book, index), bool(instruction.strip())
    prompt = writer.create_prompt_builder(book).build_page_prompt(index)
    if has_instruction and not page.text:
        # Adapters are trained to apply an instruction to existing text, so generate a draft first.
        *_, draft = writer.generate_page(book, index, prompt, rules)
        page = page.but(text=draft.settled)
        book = book.replace_page(page)
    # The instruction may ask for longer text, and takes priority over the plan.
    rules = replace(rules, word_range=(rules.word_range[0], rules.word_range[1] * 2))
    if has_instruction:
        rules = PassageRules(
            rules.word_range, rules.existing_texts, allows_verse=rules.allows_verse
        )
    # Text that lacks its plan line, as after an edit of the plan, is no basis for a rewrite.
    if page.text and not rules.count_defects(page.text):
        prompt = writer.create_prompt_builder(book).build_rewrite_prompt(index, instruction)
    versions = {page.text, *(version.text for version in page.earlier_texts)}
    for attempt in range(MAX_ATTEMPTS):
        seed = _derive_seed(book, len(versions), attempt)
        seeded_book = book.but(request=book.request.but(seed=seed))
        # Without a trigram ban the model copies the page, but an instruction may need its words.
        banned_text = page.text if attempt or not has_instruction else ""
        text = yield from writer.generate_page(
            seeded_book, index, prompt, rules, attempt / 10, banned_text
        )
        if text not in versions:
            yield TextResult(page_id, text)
            return
    raise StorybookError(
        f"The writer repeated page {index + 1} in {MAX_ATTEMPTS} attempts. Try another instruction."
    )


def _caption_missing_images(
    engine: Engine, book: Book, get_image_path: ImagePathResolver
) -> Generator[GenerationEvent, None, Book]:
    for index, page in enumerate(book.pages):
        if page.picture and not page.picture.description and (path := get_image_path(page.picture)):
            yield Progress(f"Describing photo {index + 1}", index, len(book.pages), phase="caption")
            picture = page.picture.but(description=generate_caption(engine, path))
            book = book.replace_page(page.but(picture=picture))
            yield Noted(picture)
    return book


class _BookWriter:
    """Generates single parts of a book, with the prompt template of `engine`."""

    def __init__(self, engine: Engine, get_image_path: ImagePathResolver) -> None:
        self._engine = engine
        self._get_image_path = get_image_path
        self._template = load_template(engine.info.template)

    def create_prompt_builder(self, book: Book) -> PromptBuilder:
        return PromptBuilder(book, self._get_image_path, self._engine.info.template)

    def update_plan(self, book: Book) -> Generator[GenerationEvent, None, Book]:
        """Plan the blank pages, unless the stored plan is for the same hint, cast and pages."""
        plan_key = planning.compute_plan_key(book)
        is_outdated = plan_key != book.plan_key and any(map(planning.is_plannable, book.pages))
        if not (self._template.uses_plan and is_outdated):
            return book
        plot, prompt = "", self.create_prompt_builder(book).build_plot_prompt()
        if prompt and len(book.pages) <= _MAX_PLOT_PAGES:
            yield Progress("Planning the story", phase="title")
            max_tokens = _MAX_PLOT_TOKENS_PER_PAGE * len(book.pages)
            seed = _derive_seed(book, "plot")
            sampling = self._create_sampling(max_tokens, self._template.temperature, seed)
            plot = generate_text(self._engine, prompt, sampling)
        result = PlanResult(self.create_plan(book, plot), plan_key)
        yield result
        return result.apply(book)

    def create_plan(self, book: Book, plot: str = "") -> dict[str, str]:
        request, occasion = book.request, ""
        needs_occasion = request.kind == "story" and not planning.split_hint(request.hint)
        if self._template.uses_occasion and needs_occasion:
            photos = (p.picture for p in book.pages if p.picture and p.picture.source == "photo")
            paths = list(filter(None, map(self._get_image_path, photos)))
            occasion = self._engine.classify_occasion(paths) if paths else ""
        return planning.create_plan(book, plot, occasion)

    def generate_title(self, book: Book) -> Generator[Words, None, str]:
        prompt = self.create_prompt_builder(book).build_title_prompt()
        is_picture_book = book.request.kind == "picture-book"
        banned_phrases = self._template.overused_title_words if is_picture_book else ()
        allows_backtracking = bool(banned_phrases) or self._template.allows_title_backtracking
        for attempt in range(MAX_ATTEMPTS):
            seed = _derive_seed(book, "title", attempt)
            sampling = self._create_sampling(32, self._template.title_temperature, seed)
            sampling = replace(
                sampling, banned_phrases=banned_phrases, allows_backtracking=allows_backtracking
            )
            title = ""
            drafts = stream_drafts(self._engine, prompt, sampling, keeps_line_breaks=True)
            with closing(drafts):
                for draft, _ in drafts:
                    title = _extract_title(draft)
                    yield Words(None, title)
            if title:
                return title
        raise StorybookError(
            f"The writer gave no title in {MAX_ATTEMPTS} attempts. Try another seed."
        )

    def generate_scene(self, book: Book, index: int) -> str:
        has_text = bool(book.pages[index].text)
        prompt = self.create_prompt_builder(book).build_scene_prompt(index, from_text=has_text)
        seed = _derive_seed(book, "scene", index)
        sampling = self._create_sampling(90, self._template.scene_temperature, seed)
        rules = PassageRules(_SCENE_WORD_RANGE, [page.description for page in book.pages])
        *_, (_, scene) = generate_passage(self._engine, prompt, sampling, rules)
        return _get_first_sentence(scene)[: limits.MAX_SCENE_CHARACTERS]

    def create_page_rules(self, book: Book, index: int) -> PassageRules:
        template, request, page = self._template, book.request, book.pages[index]
        min_words, max_words = prompts.get_word_count_range(request, self._engine.info.template)
        if template.uses_plan and request.kind != "picture-book":
            max_words = max(max_words, 2 * len(split_words(page.plan)))
        other_texts = [other.text for other in book.pages if other.id != page.id]
        # A diary page that is forced to continue invents something.
        enforces_min_words = template.enforces_min_words and request.kind != "diary"
        # A rewrite needs a new text.
        fallback_text = "" if page.text else page_defects.build_fallback_text(book, page, template)
        return PassageRules(
            word_range=(min_words, round(max_words * template.max_words_factor)),
            min_generated_words=min_words if enforces_min_words else 0,
            existing_texts=other_texts if template.bans_repeats else None,
            allows_verse=template.supports_verse,
            count_defects=page_defects.create_defect_counter(book, page, template),
            shorten_text=page_defects.create_shortener(book, page, template),
            fallback_text=fallback_text,
        )

    def generate_page(
        self,
        book: Book,
        index: int,
        prompt: Sequence[Message],
        rules: PassageRules,
        temperature_offset: float = 0,
        banned_text: str = "",
    ) -> Generator[Words, None, str]:
        """Stream page `index`. A trigram ban covers `banned_text` and the preceding pages."""
        preceding_pages = book.pages[max(0, index - _TRIGRAM_BAN_PAGE_COUNT) : index]
        sampling = self._create_sampling(
            rules.word_range[1] * _MAX_TOKENS_PER_WORD,
            self._template.temperature and self._template.temperature + temperature_offset,
            _derive_seed(book, "page", index),
            " ".join([*(page.text for page in preceding_pages), banned_text]),
        )
        sampling = replace(sampling, banned_phrases=self._list_banned_phrases(book, prompt))
        settled = ""
        for draft, settled in generate_passage(self._engine, prompt, sampling, rules):
            yield Words(book.pages[index].id, draft, settled)
        return settled

    def _list_banned_phrases(self, book: Book, prompt: Sequence[Message]) -> tuple[str, ...]:
        """Return the overused phrases that share no word with the hint or the page's request."""
        requested_stems = extract_stems(f"{book.request.hint} {prompt[-1].parts[-1]}")
        phrases = self._template.overused_phrases.get(book.request.kind, ())
        return tuple(phrase for phrase in phrases if not extract_stems(phrase) & requested_stems)

    def _create_sampling(
        self, max_tokens: int, temperature: float | None, seed: int, banned_text: str = ""
    ) -> SamplingParams:
        return SamplingParams(
            max_tokens,
            temperature or 0,
            seed=seed,
            avoid=banned_text if self._template.bans_repeats else None,
            use_model_defaults=temperature is None,
        )


def _extract_title(draft: str) -> str:
    words = _get_first_sentence(draft.partition("\n")[0]).split()[:_MAX_TITLE_WORDS]
    return " ".join(words).strip("\"“”'.,:; ")[: limits.MAX_TITLE_CHARACTERS]


def _get_first_sentence(text: str) -> str:
    sentences, remainder = split_sentences(text)
    return sentences[0] if sentences else remainder


def _derive_seed(book: Book, *labels: object) -> int:
    """Return a 31-bit seed. A change to `labels` changes the story that a book's seed gives."""
    return zlib.crc32(repr((book.request.seed, *labels)).encode()) // 2


def _check_request(engine: Engine, book: Book) -> None:
    if not book.request.is_english and not engine.info.multilingual:
        raise StorybookError(
            f"{engine.info.model} writes only English. For {book.request.language}, "
            "choose the standard or large writer."
        )
    if book.request.rhyme and not load_template(engine.info.template).supports_verse:
        raise StorybookError(
            f"{engine.info.name} cannot write in rhyme. Turn rhyme off, or choose the standard or "
            "large writer or a model server."
        )
