"""Assigns the user's words to pages, with no model.

A plan item is one clause of the hint, or one cast member. A page's plan line lists its items.
"""

import math
import re
import zlib
from collections.abc import Iterator, Sequence
from itertools import groupby

from storybook import limits
from storybook.book import Book, Character, Page, Request
from storybook.writer.contradictions import PAST_VERB, SUBJECT
from storybook.writer.plan_coverage import count_omissions, extract_stems

ITEM_SEPARATOR = "; "
_MAX_ITEMS_PER_PAGE = 8
_MIN_CLAUSE_WORDS = 3
_MAX_CLAUSE_WORDS = 12
_POSITION_COST = 0.4
"""The cost per page between an item and its evenly spaced position. A shared word is worth 1."""
_CROWDING_COST = 0.6

_LIST_MARKER = re.compile(
    r"^[ \t]*+(?:[-*+•\u2013]|\(?\d{1,2}[.)])[ \t]|(?<!\S)\d{1,2}\) |(\([^()]*\))", re.MULTILINE
)
"""Group 1 is parenthesized text, as in "(she is 5) ", which contains no marker."""
_SENTENCE_BOUNDARY = re.compile(
    r"(?<!\bMr)(?<!\bMrs)(?<!\bMs)(?<!\bDr)(?<!\bSt)(?<!\bMt)(?<!\b[A-HJ-Z])[.!?…]++(?:\s|$)"
    r"|[;\n。！？；]|\s[-\u2013—]\s|—"
)
_CLAUSE_BOUNDARY = re.compile(r"(,\s+|\s+(?=(?:and then|but)\s))(?![^()]*\))")
_CONJUNCTION_BOUNDARY = re.compile(r"\s(?=(?:and|so|then)\s)(?![^()]*\))")
_CONTINUATION = re.compile(
    r"(?:who|which|whose)\b|(?:[A-Z]\w*\s)?(?:and|&)\s[A-Z]\w*$|but\b.*(?:never|not|n['’]t)\b"
    rf"|never (?!mention)|but {PAST_VERB}|(?:but|so) (?:it|s?he|they)\b"
)
"""Matches a fragment that refers to the previous one, or that may reverse its meaning."""
_APPOSITIVE = re.compile(r",(?: [A-Z]\w*)+$")
"""Matches the name in "Our director, Paula Renwick", whose predicate follows the next comma."""
_PREDICATE = re.compile(rf"(?:and )?(?:then )?(?={PAST_VERB})")
_COORDINATED_PREDICATE = re.compile(rf"\b(?:and|then) {PAST_VERB}")
_LEADING_WORDS = re.compile(
    r"^(?:(?:and|then|but|so|oh|also|anyway|please|pl[sz]|mention|include)\b,?\s+)*"
    r"(?:(?:(?:write|tell|make)(?: me| it)? )?(?:an? (?:\w+ )?(?:story|book|tale) )?about\s+)?",
    re.IGNORECASE,
)
_INSTRUCTION = re.compile(
    r"(?:make|keep|tell|write)\s(?:it|this|the|in|as)\b"
    r"|(?:avoid|use|do not|don['’]?t|leave out|never mention|no mention)\b",
    re.IGNORECASE,
)
_PLOT_LINE = re.compile(r"^[ *#-]*(?:page )?(\d{1,3})[*.:) -]+(\S.*)$", re.I | re.MULTILINE)


def split_hint(hint: str) -> list[str]:
    """Return the clauses of `hint` in order, without instructions such as "keep it short"."""
    items = []
    for sentence in _SENTENCE_BOUNDARY.split(_LIST_MARKER.sub(lambda m: m[1] or "\n", hint)):
        for clause in _split_clauses(" ".join(sentence.split())):
            item = _LEADING_WORDS.sub("", clause).strip(" ,:")
            if _is_instruction(item):
                break  # The remaining clauses may list what to leave out.
            if extract_stems(item):
                items.append(item)
    return items


def compute_plan_key(book: Book) -> int:
    """Return a checksum of the inputs of the plan, for comparison with `Book.plan_key`."""
    cast = [(member.name, member.who) for member in book.request.cast]
    return zlib.crc32(repr((book.request.hint, cast, [page.id for page in book.pages])).encode())


def is_plannable(page: Page) -> bool:
    return not page.text and not page.plan_edited


def create_plan(book: Book, plot: str = "", occasion: str = "") -> dict[str, str]:
    """Return a plan line for each plannable page of `book`, by page id.

    `plot` is a model's numbered lines. Each is kept, and items that no page covers are added.
    `occasion` goes on the book's first page.
    """
    plot_lines = {int(number): line.strip(" *\r") for number, line in _PLOT_LINE.findall(plot)}
    pages = [page for page in book.pages if is_plannable(page)]
    if not pages:
        return {}
    lines = [[plot_lines.get(book.get_page_index(page.id) + 1, "")] for page in pages]
    if pages[0] is book.pages[0]:
        lines[0].append(occasion)
    decided_texts = [line[0] for line in lines]
    decided_texts += [f"{p.text} {p.plan * p.plan_edited}" for p in book.pages if p not in pages]

    def is_missing(item: str) -> bool:
        return all(count_omissions(item, text) for text in decided_texts)

    # Word overlap cannot tell whether a plot in another language covers an item.
    if not plot_lines or book.request.is_english:
        items = list(filter(is_missing, split_hint(book.request.hint)))
        items = items[: _MAX_ITEMS_PER_PAGE * len(pages)]
        for item, index in zip(items, _align_items(items, pages), strict=True):
            lines[index].append(item)
        members = [m for m in _list_unmentioned_cast(book.request) if is_missing(m.name)]
        for position, member in enumerate(members):
            index = _find_first_appearance(member, pages, default=position // 2 % len(pages))
            lines[index].append(_format_member(member))
    return {page.id: _join_items(line) for page, line in zip(pages, lines, strict=True)}


def list_required_items(request: Request, page: Page) -> list[str]:
    """Return the user's items in the plan of `page`. A model's plot is not binding."""
    if page.plan_edited:
        return split_hint(page.plan)
    items = [*split_hint(request.hint), *(m.name for m in _list_unmentioned_cast(request))]
    return [item for item in items if page.plan and not count_omissions(item, page.plan)]


def _split_clauses(sentence: str) -> list[str]:
    """Split at commas and conjunctions, but keep lists of names and short phrases attached."""
    first, *rest = _CLAUSE_BOUNDARY.split(sentence)
    clauses = [first]
    for separator, fragment in zip(rest[::2], rest[1::2], strict=True):
        is_short = min(len(clauses[-1].split()), len(fragment.split())) < _MIN_CLAUSE_WORDS
        ends_subject = re.match(PAST_VERB, fragment) and _APPOSITIVE.search(clauses[-1])
        is_attached = is_short or ends_subject or _CONTINUATION.match(fragment)
        if is_attached and not _is_instruction(_LEADING_WORDS.sub("", fragment)):
            clauses[-1] += separator + fragment
        else:
            clauses.append(fragment)
    return list(_repeat_subjects([part for c in clauses for part in _split_long_clause(c)]))


def _repeat_subjects(clauses: Sequence[str]) -> Iterator[str]:
    """Give each predicate in "Tom ran, fell and got up" its subject, as they may be pages apart.

    With no conjunction, as in "Tom fell, had lunch", the omitted subject may be the narrator.
    """
    subject = None
    for lacks_subject, group in groupby(clauses, lambda clause: bool(_PREDICATE.match(clause))):
        run = list(group)
        if lacks_subject and subject and any(map(_COORDINATED_PREDICATE.search, run)):
            yield from (subject[0] + _PREDICATE.sub("", clause, count=1) for clause in run)
        else:
            yield from run
        subject = SUBJECT.match(_LEADING_WORDS.sub("", run[-1]))


def _split_long_clause(clause: str) -> list[str]:
    if len(clause.split()) <= _MAX_CLAUSE_WORDS:
        return [clause]
    first, *rest = _CONJUNCTION_BOUNDARY.split(clause)
    parts = [first]
    for fragment in rest:
        joins_names = parts[-1].split()[-1].istitle() and fragment.split()[1].istitle()
        is_attached = joins_names or _CONTINUATION.match(fragment)
        if is_attached or min(len(parts[-1].split()), len(fragment.split())) <= _MIN_CLAUSE_WORDS:
            parts[-1] += f" {fragment}"
        else:
            parts.append(fragment)
    return parts


def _is_instruction(clause: str) -> bool:
    return bool(_INSTRUCTION.match(clause))


def _align_items(items: Sequence[str], pages: Sequence[Page]) -> list[int]:
    """Return each item's page index: the order-preserving assignment with the lowest cost."""
    max_group_size = math.ceil(len(items) / len(pages)) + 1
    item_stems = [extract_stems(item) for item in items]
    # Maps a count of assigned items to its lowest cost and the page indices that give it.
    best: dict[int, tuple[float, list[int]]] = {0: (0, [])}
    for page_index, page in enumerate(pages):
        caption_stems = extract_stems(page.description)
        costs = [
            _POSITION_COST * abs(page_index - index * len(pages) / len(items))
            - len(stems & caption_stems)
            for index, stems in enumerate(item_stems)
        ]
        for start, (cost, indices) in list(best.items()):
            for size in range(1, min(max_group_size, len(items) - start) + 1):
                total = cost + sum(costs[start : start + size]) + _CROWDING_COST * size**2
                if total < best.get(start + size, (math.inf,))[0]:
                    best[start + size] = total, indices + [page_index] * size
    return best[len(items)][1]


def _list_unmentioned_cast(request: Request) -> list[Character]:
    hint_text = " ".join(split_hint(request.hint))
    return [member for member in request.cast if count_omissions(member.name, hint_text)]


def _find_first_appearance(member: Character, pages: Sequence[Page], default: int) -> int:
    """Return the index of the first page whose caption matches `member`, or `default`."""
    stems = extract_stems(f"{member.name} {member.who}")
    matches = (i for i, page in enumerate(pages) if stems & extract_stems(page.description))
    return next(matches, default)


def _format_member(member: Character) -> str:
    return f"{member.name} ({member.who})" if member.who else member.name


def _join_items(items: Sequence[str]) -> str:
    return ITEM_SEPARATOR.join(filter(None, items))[: limits.MAX_SCENE_CHARACTERS]
