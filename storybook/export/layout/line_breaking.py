"""Estimated line breaking for fixed-layout EPUB, where no layout engine is available."""

import itertools
import re
from collections.abc import Iterator

from storybook.design_values import Typeface
from storybook.export.layout.document import list_sentences
from storybook.export.layout.fonts import measure_width_ems

# Lines are underfilled, so that an e-reader never needs more lines than estimated.
USABLE_WIDTH_FRACTION = 0.96
# Only U+0020 separates tokens, because browsers do not break at a no-break space.
_TOKEN = re.compile(r"\n|[^ \n]+| +")


def split_overflow(
    text: str, width_ems: float, line_count: int, typeface: Typeface = "literata"
) -> tuple[str, str]:
    """Return the part of `text` that fits the box and the overflow, preferring a sentence end."""
    line_starts = _iterate_line_starts(text, width_ems * USABLE_WIDTH_FRACTION, typeface)
    offset = next(itertools.islice(line_starts, line_count - 1, None), len(text))
    if offset < len(text):
        sentence_end = len("".join(list_sentences(text[:offset])[:-1]))
        offset = sentence_end if sentence_end > offset / 2 else offset
    return text[:offset].rstrip(), text[offset:].lstrip()


def _iterate_line_starts(text: str, width_ems: float, typeface: Typeface) -> Iterator[int]:
    """Yield the offset in `text` of every line after the first."""
    line_width = 0.0
    for token in _TOKEN.finditer(text):
        if token[0] == "\n":
            yield token.end()
            line_width = 0
        elif token[0][0] == " ":
            line_width += measure_width_ems(token[0], typeface)
        else:
            word_prefix = token[0][: int(width_ems * 8)]  # A longer prefix cannot fit one line.
            if line_width and line_width + measure_width_ems(word_prefix, typeface) > width_ems:
                yield token.start()
                line_width = 0
            for offset, character in enumerate(token[0], start=token.start()):
                character_width = measure_width_ems(character, typeface)
                if line_width and line_width + character_width > width_ems:
                    yield offset
                    line_width = 0
                line_width += character_width
