"""Pure edits that change every page of a book. Saved together, they are one undo step."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from storybook import edits
from storybook.book import Book, Page
from storybook.characters import compile_word_pattern
from storybook.errors import StorybookError

_STORY_MATTER_FIELDS = ("dedication", "blurb")
_ALL_MATTER_FIELDS = (*_STORY_MATTER_FIELDS, "copyright", "credits", "about_author")
_REGENERATION_FIELDS = frozenset({"hint", "ages", "tone"})


def rename_character(book: Book, name: str, new_name: str) -> Book:
    """Replace the whole word `name`, as written or in capitals. Authorship is unchanged.

    Case matters, so renaming Rose leaves "a rose" as it is.
    """
    name, new_name = " ".join(name.split()), " ".join(new_name.split())
    if not (name and new_name):
        raise StorybookError("Give both the character's name and the new name.")
    cast_names = {member.name for member in book.request.cast}
    if name != new_name and {name, new_name} <= cast_names:
        raise StorybookError(f"The cast already has a character called {new_name}.")
    replacements = {name.upper(): new_name.upper(), name: new_name}
    # Matching a longer cast name, such as "Big Bear" for "Bear", leaves that name unchanged.
    longer_names = [other for other in cast_names if name in other and other != name]
    pattern = compile_word_pattern(*longer_names, *replacements)
    substitute = partial(pattern.sub, lambda match: replacements.get(match[0], match[0]))
    cast = [
        member.but(**_substitute_fields(member, substitute, "name", "who", "look"))
        for member in book.request.cast
    ]
    pages = [
        page.but(
            text=substitute(page.text),
            characters=page.characters and tuple(map(substitute, page.characters)),
        )
        for page in book.pages
    ]
    request = book.request.but(hint=substitute(book.request.hint), cast=cast)
    result = book.but(request=request, pages=pages)
    result = _substitute_descriptions(result, substitute, _STORY_MATTER_FIELDS)
    if result == book and name != new_name:
        raise StorybookError(f"The name “{name}” is not in this book. Check its capitals.")
    return result


def replace_text(
    book: Book, find: str, replacement: str, match_case: bool = False, whole_words: bool = True
) -> Book:
    """Replace the literal text `find`. A generated page that changes counts as edited.

    Without `match_case`, a match's capitals carry over to `replacement`.
    """
    if not find.strip():
        raise StorybookError("Give the text to find.")
    source = compile_word_pattern(find).pattern if whole_words else re.escape(find)
    pattern = re.compile(source, re.NOFLAG if match_case else re.IGNORECASE)

    def get_replacement(match: re.Match[str]) -> str:
        if match[0] == find:
            return replacement
        if match[0].isupper() and len(match[0]) > 1:
            return replacement.upper()
        return replacement[:1].upper() + replacement[1:] if match[0][0].isupper() else replacement

    substitute = partial(pattern.sub, get_replacement)
    result = _substitute_descriptions(book, substitute, _ALL_MATTER_FIELDS)
    for page in book.pages:
        if (text := substitute(page.text)) != page.text:
            result = edits.set_text(result, page.id, text)
    if result == book:
        raise StorybookError(f"There is no “{find}” to replace in this book.")
    return result


def mark_for_regeneration(book: Book, **changes: Any) -> Book:
    """Apply `changes` (`hint`, `ages` or `tone`), and mark unedited generated pages as stale."""
    if unknown_names := changes.keys() - _REGENERATION_FIELDS:
        raise StorybookError(f"Only hint, ages and tone can change, not {min(unknown_names)}.")
    if book.request.kind == "diary":
        raise StorybookError("A diary entry is written again when its note changes.")
    if all(page.author != "model" for page in book.pages):
        raise StorybookError("You wrote or edited every page, so none can be written again.")
    request = book.request.but(**changes)
    if request.ages != book.request.ages:  # Only a picture book's prompt has an age range.
        request = request.but(kind="picture-book")
    has_new_hint = request.hint != book.request.hint
    request = request.but(seed=(request.seed + 1) % 2**63)  # The same seed may repeat the text.

    def mark_page(page: Page) -> Page:
        if page.author != "model":
            return page
        is_replaceable = not page.picture or page.picture.source == "drawn"
        if has_new_hint and page.predicted and is_replaceable and not page.is_picture_approved:
            # The old scene would lead the writer back to the old plot.
            earlier_pictures = (*page.earlier_pictures, *filter(None, [page.picture]))
            page = page.but(scene="", picture=None, earlier_pictures=earlier_pictures)
        return page.but(stale=bool(page.text))

    return book.but(request=request, pages=tuple(map(mark_page, book.pages)), plan_key=0)


def _substitute_fields(
    model: object, substitute: Callable[[str], str], *field_names: str
) -> dict[str, str]:
    return {name: substitute(getattr(model, name)) for name in field_names}


def _substitute_descriptions(
    book: Book, substitute: Callable[[str], str], matter_fields: tuple[str, ...]
) -> Book:
    """Apply `substitute` to the title, `matter_fields`, and each scene, plan and caption."""
    pages = [
        page.but(
            picture=page.picture
            and page.picture.but(description=substitute(page.picture.description)),
            **_substitute_fields(page, substitute, "scene", "plan"),
        )
        for page in book.pages
    ]
    design = book.design.but(**_substitute_fields(book.design, substitute, *matter_fields))
    return book.but(title=substitute(book.title), pages=pages, design=design)
