"""Which cast members are in each page, and which pictures the user approved as references."""

import re
from collections.abc import Sequence

from storybook.book import Book, Character, Page
from storybook.errors import NotFoundError

# Thai, Lao, Chinese, Japanese and Korean put no space between a name and what follows it.
_SPACED_LETTER = r"[^\W_\u0e00-\u0eff\u2e80-\u9fff\uac00-\ud7af]"
_PRONOUN = re.compile(r"\b(?:he|him|she|they|them|we|us|both|together)\b", re.IGNORECASE)


def compile_word_pattern(*words: str) -> re.Pattern[str]:
    """Return a pattern that matches any of the literal `words` as a whole word, longest first."""
    alternatives = (
        (f"(?<!{_SPACED_LETTER})" if re.match(_SPACED_LETTER, word[0]) else "")
        + re.escape(word)
        + (f"(?!{_SPACED_LETTER})" if re.match(_SPACED_LETTER, word[-1]) else "")
        for word in sorted(words, key=len, reverse=True)
    )
    return re.compile("|".join(alternatives))


def resolve_page_characters(book: Book) -> dict[str, tuple[Character, ...]]:
    """Return the cast members in each page, by page id: the user's choice, or else a proposal.

    A proposal has the members that the page names. It also has those of the preceding page if it
    names none, or if a pronoun comes before its first name.
    """
    cast = book.request.cast
    if not cast:
        return {page.id: () for page in book.pages}
    pattern = compile_word_pattern(*(member.name.casefold() for member in cast))
    previous_names: set[str] = set()
    result = {}
    for page in book.pages:
        if page.characters is None:
            names = _propose_names(page, pattern, previous_names) or {cast[0].name.casefold()}
        else:
            names = {name.casefold() for name in page.characters}
        result[page.id] = tuple(member for member in cast if member.name.casefold() in names)
        previous_names = names or previous_names
    return result


def set_page_characters(book: Book, page_id: str, names: Sequence[str] | None) -> Book:
    """Set the cast members in a page. None restores the proposal, and () means nobody."""
    cast_names = [member.name for member in book.request.cast]
    if unknown_names := [name for name in names or () if name not in cast_names]:
        raise NotFoundError(f"{unknown_names[0]} is not in this book's cast.")
    return book.replace_page(book.get_page(page_id).but(characters=names))


def set_picture_approval(book: Book, page_id: str, is_approved: bool = True) -> Book:
    """Make a page's current picture a reference for later illustrations, or stop using it."""
    page = book.get_page(page_id)
    if page.picture is None:
        raise NotFoundError("The page has no picture.")
    return book.replace_page(page.but(approved_picture_id=page.picture.id if is_approved else None))


def _propose_names(page: Page, pattern: re.Pattern[str], previous_names: set[str]) -> set[str]:
    text = page.text.casefold()
    names = set(pattern.findall(f"{text}\n{page.description.casefold()}"))
    has_leading_pronoun = _PRONOUN.search(pattern.split(text, maxsplit=1)[0])
    return names | previous_names if has_leading_pronoun or not names else names
