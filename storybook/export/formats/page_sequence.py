"""Selects the pages before and after the story, for a binding."""

from dataclasses import dataclass

from storybook.export.formats.print_specs import PrintSpec
from storybook.export.layout.document import Document


@dataclass(frozen=True)
class PageSequence:
    """The names of one-page parts, which `matter.typ` renders. No name occurs twice."""

    front: list[str]
    back: list[str]
    last: list[str]
    """The parts after any padding."""
    page_count: int
    """The page count before padding, if no text overflows its page."""


def select_page_sequence(document: Document, spec: PrintSpec) -> PageSequence:
    design, has_covers = document.design, not spec.printer
    front = _select_names(
        cover=has_covers,
        bookplate="bookplate" in design.fillers,
        title=not has_covers,
        dedication=design.dedication,
    )
    unavailable = {"bookplate", *(["gallery"] if len(document.illustrated_pages) < 2 else [])}
    fillers = [name for name in design.fillers if name not in unavailable]
    back = ["end", *fillers, *_select_names(author=document.has_author_page)]
    last = _select_names(back=has_covers and (design.blurb or spec.page_multiple > 1))
    has_copyright = not has_covers or document.has_copyright_details
    has_facing_pages = any(page.has_facing_pages for page in document.pages)
    # The story starts on an even page, so that facing pages are seen together.
    if len(front) % 2 == 0 and (has_copyright or has_facing_pages):
        front.insert(1, "copyright" if has_copyright else "title")
    elif has_copyright:
        back.append("copyright")

    page_count = len(front)
    for page in document.pages:
        page_count += 2 + (page_count + 1) % 2 if page.has_facing_pages else 1
    page_count += len(back) + len(last)
    if spec.count_padding(page_count) > 1 and not spec.count_padding(page_count - 1):
        back.remove("end")  # It alone would need another sheet.
        page_count -= 1
    elif spec.count_padding(page_count) and "title" not in front and not has_facing_pages:
        front.insert(len(front) - ("dedication" in front), "title")
        page_count += 1
    return PageSequence(front, back, last, page_count)


def _select_names(**conditions: object) -> list[str]:
    return [name for name, condition in conditions.items() if condition]
