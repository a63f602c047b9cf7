"""The rules by which a page's text is cut short, generated again or replaced."""

from collections.abc import Callable

from storybook.book import Book, Page, Request
from storybook.writer import contradictions, plan_coverage, planning
from storybook.writer.padding import remove_padding
from storybook.writer.prompt_template import PromptTemplate
from storybook.writer.prompts import get_time_of_day


def create_defect_counter(book: Book, page: Page, template: PromptTemplate) -> Callable[[str], int]:
    """Count omitted or contradicted items, and a copied hint or inventions. English only."""
    request = book.request
    if not (template.uses_plan and request.is_english):
        return lambda _: 0
    items = planning.list_required_items(request, page)

    def count_plan_defects(text: str) -> int:
        count = sum(plan_coverage.count_omissions(item, text) for item in items)
        count += sum(contradictions.has_dropped_negation(item, text) for item in items)
        if request.kind != "picture-book":  # A picture book has no first-person narrator.
            count += sum(contradictions.has_changed_subject(item, text) for item in items)
        return count

    def count_story_defects(text: str) -> int:
        # An omission is worse than a copy, so it counts double.
        return 2 * count_plan_defects(text) + plan_coverage.has_copied_phrase(text, request.hint)

    if request.kind != "diary":
        return count_story_defects
    source_text = _join_sources(book, page)
    paraphrase_source = _join_paraphrase_sources(book, page)

    def count_diary_defects(text: str) -> int:
        count = count_plan_defects(text) + plan_coverage.count_unknown_names(text, source_text)
        if template.limits_paraphrase:
            count += plan_coverage.count_unsupported_sentences(text, paraphrase_source)
        return count

    return count_diary_defects


def create_shortener(book: Book, page: Page, template: PromptTemplate) -> Callable[[str], str]:
    """Return a function that removes the padding of a small model's diary page."""
    if not _limits_paraphrase(book.request, template):
        return lambda text: text
    source_stems = plan_coverage.extract_stems(_join_paraphrase_sources(book, page))
    return lambda text: remove_padding(text, source_stems)


def build_fallback_text(book: Book, page: Page, template: PromptTemplate) -> str:
    """Return the user's own clauses for a small model's diary page, as sentences, or ""."""
    if not _limits_paraphrase(book.request, template):
        return ""
    items = planning.split_hint(page.plan if page.plan_edited else book.request.hint)
    planned_items = (item for item in dict.fromkeys(items) if item in page.plan)
    return " ".join(f"{item[0].upper()}{item[1:]}." for item in planned_items)


def _limits_paraphrase(request: Request, template: PromptTemplate) -> bool:
    return template.limits_paraphrase and request.kind == "diary" and request.is_english


def _join_paraphrase_sources(book: Book, page: Page) -> str:
    """Omit later pages' events, which a small model gives to the wrong person if told early."""
    later_pages = book.pages[book.get_page_index(page.id) + 1 :]
    return _join_sources(book, page, "\n".join(other.plan for other in later_pages))


def _join_sources(book: Book, page: Page, excluded_text: str = "") -> str:
    """Return what the user, the camera and the captioner said, without `excluded_text`'s items."""
    request, taken_at = book.request, page.picture and page.picture.taken_at
    statements = [*planning.split_hint(request.hint), *(other.plan for other in book.pages)]
    return " ".join(
        [page.plan, request.place, get_time_of_day(taken_at) if taken_at else ""]
        + [statement for statement in statements if statement not in excluded_text]
        + [f"{member.name} {member.who}" for member in request.cast]
        + [other.description for other in book.pages]
    )
