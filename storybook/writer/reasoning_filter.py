"""Removes reasoning blocks, such as <think>...</think>, from a streamed reply."""

import re

_OPENING_TAGS = ("<think>", "<thinking>", "<thought>", "[THINK]")
_CLOSING_TAGS = ("</think>", "</thinking>", "</thought>", "[/THINK]")
_TAGS = (*_OPENING_TAGS, *_CLOSING_TAGS)
_TAG_PATTERN = re.compile("|".join(map(re.escape, _TAGS)))
_MAX_TAG_LENGTH = max(map(len, _TAGS))
_TYPICAL_REASONING_START = re.compile(
    r"(?i)\s*(okay|ok\b|alright|hmm|got it|so,|first,|thinking process|here's a thinking"
    r"|the user|we need|we are asked|i need|let me|let's)"
)


class ReasoningFilter:
    """Some chat templates end with the opening tag, so the reply has only the closing one.

    With `hold_leading_text`, text before the first tag is withheld until `flush`, and is
    discarded if that tag is a closing one.
    """

    def __init__(self, *, hold_leading_text: bool) -> None:
        self.has_reasoning = False
        """Whether a block with any text has been seen."""
        self.has_unopened_block = False
        self._is_holding = hold_leading_text
        self._is_inside_block = False
        self._has_output = False
        self._has_tag = False
        self._buffer = ""

    @property
    def held_text(self) -> str:
        return self._buffer if self._is_holding else ""

    def feed(self, chunk: str) -> str:
        """Return the answer text that `chunk` completes."""
        self._buffer += chunk
        output = ""
        while match := _TAG_PATTERN.search(self._buffer):
            text, self._buffer = self._buffer[: match.start()], self._buffer[match.end() :]
            is_opening = match[0] in _OPENING_TAGS
            if not (is_opening or self._has_tag):
                self.has_unopened_block = self._is_inside_block = True
            output += self._consume_text(text)
            self._is_inside_block, self._is_holding, self._has_tag = is_opening, False, True
        if self._is_holding:
            return output
        end = _find_partial_tag(self._buffer)
        text, self._buffer = self._buffer[:end], self._buffer[end:]
        return output + self._consume_text(text)

    def flush(self) -> str:
        """Return the withheld text, except for an incomplete tag at its end."""
        text, self._buffer = self._buffer, ""
        return self._consume_text(text[: _find_partial_tag(text)])

    def _consume_text(self, text: str) -> str:
        if self._is_inside_block:
            self.has_reasoning |= bool(text.strip())
            return ""
        text = text if self._has_output else text.lstrip()
        self._has_output |= bool(text)
        return text


def resembles_reasoning(text: str) -> bool:
    """Return whether `text` starts as reasoning usually does. A false positive costs a retry."""
    return bool(_TYPICAL_REASONING_START.match(text))


def _find_partial_tag(text: str) -> int:
    """Return the index of the suffix that could become a tag, or `len(text)`."""
    indices = range(max(0, len(text) - _MAX_TAG_LENGTH), len(text))
    matches = (index for index in indices if any(tag.startswith(text[index:]) for tag in _TAGS))
    return next(matches, len(text))
