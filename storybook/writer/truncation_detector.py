"""Detects, from reported token counts, that a server silently dropped part of a prompt.

Ollama removes the oldest messages that exceed its context length, and reports only the tokens
that it kept. The server's tokenizer is unknown, so the detector computes a lower bound.
"""

from collections import Counter, deque
from collections.abc import Iterable

type PromptPart = str | tuple[int, int]
"""A text, or the pixel size of an image, which determines its token count."""

_HISTORY_LENGTH = 32
_TOLERANCE = 0.95
_MAX_TEMPLATE_TOKENS_PER_PART = 16


class TruncationDetector:
    def __init__(self) -> None:
        self._history: deque[tuple[Counter[PromptPart], int]] = deque(maxlen=_HISTORY_LENGTH)

    def is_truncated(self, parts: Iterable[PromptPart], token_count: int) -> bool:
        """Return whether `token_count` is too low for `parts`, given the earlier prompts."""
        prompt = Counter(parts)
        lower_bound = max(
            _compute_lower_bound(prompt, earlier_prompt, earlier_count)
            for earlier_prompt, earlier_count in [(Counter(), 0), *self._history.copy()]
        )
        if token_count < _TOLERANCE * lower_bound - _MAX_TEMPLATE_TOKENS_PER_PART:
            return True
        self._history.append((prompt, token_count))
        return False


def _compute_lower_bound(
    prompt: Counter[PromptPart], earlier_prompt: Counter[PromptPart], earlier_count: int
) -> int:
    """A text has at least one token per word, and at most one per byte."""
    token_count = earlier_count
    for part in (earlier_prompt - prompt).elements():
        if not isinstance(part, str):
            return 0
        token_count -= len(part.encode(errors="replace")) + _MAX_TEMPLATE_TOKENS_PER_PART
    added_texts = (part for part in (prompt - earlier_prompt).elements() if isinstance(part, str))
    return token_count + sum(len(text.split()) for text in added_texts)
