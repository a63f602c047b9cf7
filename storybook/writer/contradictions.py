"""Detects by pattern a page that changes a plan item's subject or drops its negation."""

import re

from storybook.text import split_sentences
from storybook.writer.plan_coverage import extract_stems

PAST_VERB = (
    r"(?:\w{2,}ed|ate|bought|broke|brought|came|caught|did|drank|drew|drove|fell|flew|forgot|found"
    r"|gave|got|had|hit|kept|left|lost|made|met|put|ran|rode|sang|sat|saw|slept|stole|swam|threw"
    r"|told|took|went|won|wore)\b"
)
SUBJECT = re.compile(
    rf"(?:(?:[A-Z]\w* (?:and )?)+|s?he |they |i |we )(?=(?:\w+ly )?(?P<verb>{PAST_VERB}))"
)
"""Matches the names or the pronoun at the start of a clause in the past tense."""

_FIRST_PERSON = re.compile(r"\b(?:i|me|my|we|us|our)\b", re.IGNORECASE)
_IMPLIED_NARRATOR = re.compile(rf"(?P<verb>{PAST_VERB}) (?:my|our)\b", re.IGNORECASE)
_THIRD_PERSON = {"he", "she", "they", "who"}
_NEGATION = re.compile(
    r"\b(?:no|not|never|nobody|nothing|without|refused"
    r"|(?:ca|could|did|does|do|had|has|is|was|were|wo|would)n['’]?t)\b",
    re.IGNORECASE,
)
_CLAUSE_BOUNDARY = re.compile(r"[.!?;]|\bbut\b")
_NEGATED_WORD = re.compile(rf"{_NEGATION.pattern} (?:even |really |to )?(\w+)", re.IGNORECASE)


def has_changed_subject(item: str, text: str) -> bool:
    """Return whether `text` gives the narrator's action in `item` to another, or the reverse."""
    if not (match := SUBJECT.match(item) or _IMPLIED_NARRATOR.match(item)):
        return False
    verb_pattern = rf"(\w+) (?:(?:all|had|\w+ly) )*?{match['verb'].lower()}\b"
    text_subjects = set(re.findall(verb_pattern, text))
    narrators = {word for word in text_subjects if word.lower() in ("i", "we")}
    if not _FIRST_PERSON.search(match[0]):
        # A capitalized stop word, as in "Finally got home", is not a name.
        is_person = match[0].strip().lower() in _THIRD_PERSON or extract_stems(match[0])
        return bool(is_person and narrators) and narrators == text_subjects
    if narrators:
        return False
    if any(word.istitle() or word in _THIRD_PERSON for word in text_subjects):
        return True
    stems = extract_stems(item)
    closest = max(split_sentences(text)[0], key=lambda s: len(stems & extract_stems(s)), default="")
    return bool(stems & extract_stems(closest)) and not _FIRST_PERSON.search(closest)


def has_dropped_negation(item: str, text: str) -> bool:
    """Return whether a clause with no negation has a word that `item` has only negated."""
    negated_stems = extract_stems(" ".join(_NEGATED_WORD.findall(item)))
    negated_stems -= extract_stems(_NEGATED_WORD.sub("", item))
    return any(
        negated_stems & extract_stems(clause) and not _NEGATION.search(clause)
        for clause in _CLAUSE_BOUNDARY.split(text)
    )
