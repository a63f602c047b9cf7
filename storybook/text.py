"""Sentence and word splitting, prompt sanitizing and date formatting."""

import datetime as dt
import re
from collections import Counter

# The lookbehind and possessive quantifiers keep matching linear on a run of punctuation.
_SENTENCE_END = re.compile(r"""(?<![.!?…؟।])[.!?…؟।]++["'”’»)\]]*+(?=\s|$)|[。！？]+[」』”]*""")
_ABBREVIATION = re.compile(r"\b(?:Mrs?|Ms|Dr|St|Mt|Prof|Jr|vs|e\.g|i\.e|[A-HJ-Z])\.$")
_MAX_ABBREVIATION_LENGTH = len("Prof.")
_NON_SPACE = re.compile(r"\S")
_QUOTATION_MARK = re.compile('["“”„「」]')
_WORD = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]{1,2}|\w+(?:['’]\w+)*")
_BRACKET_REPLACEMENTS = str.maketrans("<>[]", "‹›()")


def split_sentences(text: str) -> tuple[list[str], str]:
    """Return the complete sentences in `text` and the remainder; together they equal `text`.

    A quotation is never split, and `"Look!" she said.` is one sentence. Runs in linear time.
    """
    sentences: list[str] = []
    start = scanned_end = 0
    quotation_marks: Counter[str] = Counter()
    has_word = False
    for end in (match.end() for match in _SENTENCE_END.finditer(text)):
        quotation_marks.update(_QUOTATION_MARK.findall(text, scanned_end, end))
        has_word = has_word or bool(_WORD.search(text, scanned_end, end))
        scanned_end = end
        next_character = _NON_SPACE.search(text, end)
        if (
            has_word
            and not (next_character and next_character[0].islower())
            and not _ABBREVIATION.search(text, max(start, end - _MAX_ABBREVIATION_LENGTH), end)
            and not _has_open_quotation(quotation_marks)
        ):
            sentences.append(text[start:end])
            start, has_word = end, False
            quotation_marks.clear()
    return sentences, text[start:]


def split_words(text: str) -> list[str]:
    """Return lowercase words. In scripts without spaces, two characters count as one word."""
    return _WORD.findall(text.lower())


def sanitize_prompt_text(text: str) -> str:
    """Return `text` on one line, without the brackets that delimit chat control tokens."""
    return " ".join(text.translate(_BRACKET_REPLACEMENTS).split())


def format_long_date(day: dt.date) -> str:
    return f"{day:%A} {day.day} {day:%B} {day.year}"


def _has_open_quotation(counts: Counter[str]) -> bool:
    curly_count = counts["“"] + counts["”"] + counts["„"]
    return bool(counts['"'] % 2 or curly_count % 2 or counts["「"] > counts["」"])
