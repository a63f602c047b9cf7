"""Removes the clauses that a small model invents to make a diary page longer."""

import re
from itertools import pairwise

from storybook.writer.contradictions import PAST_VERB
from storybook.writer.plan_coverage import extract_stems

_OPTIONAL_CLAUSE = re.compile(
    rf",? and (?=(?:I|we|it|s?he|they) |{PAST_VERB})|, (?=(?:so|but|which|still|\w+ing) )"
    r"|(?<=[a-z]{3}[.!?]) (?=[A-Z])"
)
"""Matches before a clause or sentence without which the preceding text is still complete."""


def remove_padding(text: str, source_stems: set[str]) -> str:
    """Cut `text` before its first optional clause that has a word outside `source_stems`."""
    offsets = [match.start() for match in _OPTIONAL_CLAUSE.finditer(text)]
    for start, end in pairwise([*offsets, len(text)]):
        if extract_stems(text[start:end]) - source_stems:
            prefix = text[:start]
            return prefix if prefix.endswith((".", "!", "?")) else f"{prefix}."
    return text
