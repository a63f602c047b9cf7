"""Checks by word overlap whether a text omits a plan item, copies a hint or invents facts."""

import re

from num2words import num2words

from storybook.text import split_sentences, split_words

_STOP_WORD_TEXT = """
    a about after again all also an and any are as at back be because been before but by called
    came can could couldn't did didn't do down each finally for from get go got had has have he
    her here him his how i i'm if in into is it it's its just last let made me my named no not of
    off oh on one only or our out over really saw she so some still that the their them then there
    they this to too took up us very w was we went were what when where which while who will with
    would you your
"""
_STOP_WORDS = frozenset(_STOP_WORD_TEXT.split())
_NUMBER_TEXT = "zero one two three four five six seven eight nine ten eleven twelve"
_NUMBER_WORDS = {str(value): word for value, word in enumerate(_NUMBER_TEXT.split())}
_SUFFIX = re.compile(r"(?:(?<=\w{3})(?:ing|ed|es|e|s))?(?:'s)?$")
_STEM_LENGTH = 4
_PARENTHESES = re.compile(r"\([^()]*\)")
_WORD = re.compile(r"\w+(?:['’]\w+)*")
_MID_SENTENCE_WORD = re.compile(r"(?<=[\w,] )\w+(?:['’]\w+)*")
_SMALL_NUMBER = re.compile(r"(?<![\w:/.,])\d{1,2}(?=(?:st|nd|rd|th)?\b)(?![:/.,]\d)")
"""An age or a count. Times, dates and larger numbers have too many spellings to check."""
_MIN_COVERAGE = 0.6
"""The fraction of an item's content words that a paraphrase must keep."""
_MIN_COPIED_WORDS = 8
_MAX_NEW_WORDS_PER_SENTENCE = 1
"""Two content words that are not in the source can be an invented event, as in "waited for tea"."""
_RESTRICTED_WORD = re.compile(
    r"\b(?:glad|happ(?:y|il|ie|ine)|excit|proud|lov(?:e|ing)|enjoy|liked|fun\b|amaz|thrill|delight"
    r"|grateful|felt|feel|sad|scared|afraid|nervous|worri|surpris|bored|tired|wish|hope"
    r"|morning|afternoon|evening|night"
    r"|die[ds]?\b|dead|death|kill|buried|hurt|injur|sick|hospital|divorc|pregnan|drunk)"
)
"""A feeling, a time of day or a grave event, of which a single word can make a diary false."""


def extract_stems(text: str) -> set[str]:
    """Return the stems of the content words in `text`."""
    words = (_NUMBER_WORDS.get(word, word) for word in split_words(text.replace("’", "'")))
    return {_SUFFIX.sub("", word)[:_STEM_LENGTH] for word in words if word not in _STOP_WORDS}


def count_omissions(item: str, text: str) -> int:
    """Return the number of `item`'s names and numbers that `text` lacks, plus 1 for its event.

    Parenthesized words are optional.
    """
    item = _PARENTHESES.sub("", item)
    number_count = sum(not _has_number(text, digits) for digits in _SMALL_NUMBER.findall(item))
    words = [word for word in _WORD.findall(item) if not word[0].isdigit()]
    # A capitalized first word may be a name ("Dev forgot") or a verb ("Hiked up").
    names = [
        word
        for index, word in enumerate(words)
        if word[0].isupper() and (index or not word.endswith(("ed", "ing")))
    ]
    item_stems, text_stems = extract_stems(" ".join(words)), extract_stems(text)
    lacks_event = len(item_stems & text_stems) < _MIN_COVERAGE * len(item_stems)
    return len(extract_stems(" ".join(names)) - text_stems) + number_count + lacks_event


def count_unknown_names(text: str, source_text: str) -> int:
    """Return the number of capitalized mid-sentence words of `text` not in `source_text`."""
    names = (word for word in _MID_SENTENCE_WORD.findall(text) if word[0].isupper())
    unknown_stems = extract_stems(" ".join(name for name in names if not name.startswith("I'")))
    return len(unknown_stems - extract_stems(source_text))


def count_unsupported_sentences(text: str, source_text: str) -> int:
    """Return the number of sentences that add a restricted word, a number or several words."""
    source_stems = extract_stems(source_text)
    source_matches = set(_RESTRICTED_WORD.findall(source_text.lower()))
    return sum(
        len(new_stems := extract_stems(sentence) - source_stems) > _MAX_NEW_WORDS_PER_SENTENCE
        or any(map(str.isdigit, new_stems))
        or not source_matches.issuperset(_RESTRICTED_WORD.findall(sentence.lower()))
        for sentence in split_sentences(text)[0]
    )


def has_copied_phrase(text: str, source_text: str) -> bool:
    """Return whether a sentence has `_MIN_COPIED_WORDS` consecutive words of `source_text`."""
    source = f" {' '.join(split_words(source_text))} "
    return any(
        f" {' '.join(words[start : start + _MIN_COPIED_WORDS])} " in source
        for words in map(split_words, split_sentences(text)[0])
        for start in range(len(words) - _MIN_COPIED_WORDS + 1)
    )


def _has_number(text: str, digits: str) -> bool:
    """Return whether `text` has the number in digits, or spelled as a cardinal or an ordinal."""
    spellings = (num2words(int(digits), to=form) for form in ("cardinal", "ordinal"))
    words = "|".join(spelling.replace("-", "[- ]") for spelling in spellings)
    return bool(re.search(rf"(?<!\d){digits}(?!\d)|\b(?:{words})\b", text, re.IGNORECASE))
