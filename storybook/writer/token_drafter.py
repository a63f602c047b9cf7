"""Guesses the next token from n-grams, for speculative decoding.

A CPU decodes two tokens in little more time than one, since it reads the weights once. A guess
only saves a step: every token is still sampled from the model's own logits.
"""

from collections.abc import Mapping, Sequence

from storybook.files import ASSETS_DIRECTORY

NGRAMS_PATH = ASSETS_DIRECTORY / "decoding" / "ngrams.txt"
"""Each line is a context of SmolLM2 tokens, then its most frequent successor in stories."""
MAX_CONTEXT_LENGTH = 3


class TokenDrafter:
    def __init__(self, vocabulary: Mapping[str, int]) -> None:
        self._successors: dict[tuple[object, ...], int] = {}
        for line in NGRAMS_PATH.read_text(encoding="utf-8").splitlines():
            if all(token in vocabulary for token in line.split()):
                *context, successor = (vocabulary[token] for token in line.split())
                self._successors[tuple(context)] = successor

    def draft_token(self, keys: Sequence[object]) -> int | None:
        """Return a likely successor of `keys`. Longer contexts, and then `keys`, take priority."""
        earlier_indices = [i for i in range(len(keys) - 1, 0, -1) if keys[i - 1] == keys[-1]]
        for length in range(MAX_CONTEXT_LENGTH, 0, -1):
            context = keys[-length:]
            copies = (keys[i] for i in earlier_indices if keys[max(0, i - length) : i] == context)
            copy = next((key for key in copies if isinstance(key, int)), None)
            successor = self._successors.get(tuple(context))
            # After a single token, the table is right more often than the prompt.
            for candidate in (copy, successor) if length > 1 else (successor, copy):
                if candidate is not None:
                    return candidate
        return None
