"""Top-p sampling with a ban on repeated word trigrams and on given phrases."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from storybook.text import split_words
from storybook.writer.engine import SamplingParams

_TOP_K = 24
_WORD_SEPARATOR = re.compile(r"[^\w'’]")

_Candidate = tuple[float, int]
"""The gap between the highest logit and a token's logit, and that token's id."""


class Sampler:
    """Samples one reply. The time per token does not grow with the number of words.

    The ban applies to lowercase words, since a ban on tokens makes a model misspell names. A
    trigram's last word often has no good alternative ("sat at a glass"), so up to `max_backtrack`
    tokens may be replaced ("sat by a table").
    """

    def __init__(
        self, sampling: SamplingParams, decode_token: Callable[[int], str], max_backtrack: int = 0
    ) -> None:
        self.token_ids: list[int] = []
        self.committed_count = 0
        """The length of the prefix of `token_ids` that backtracking can no longer change."""
        self._sampling = sampling
        self._decode_token = decode_token
        can_backtrack = sampling.allows_backtracking and sampling.avoid is not None
        self._max_backtrack = max_backtrack if can_backtrack else 0
        self._random = np.random.default_rng(sampling.seed)
        self._alternatives: list[list[_Candidate]] = []
        self._reached_min_words = False
        # The trigram index covers `sampling.avoid` and the first `_indexed_count` tokens.
        self._words_by_bigram: defaultdict[tuple[str, ...], set[str]] = defaultdict(set)
        self._indexed_count = 0
        self._last_indexed_words: list[str] = []
        self._index_words(split_words(sampling.avoid or ""))

    @property
    def can_end(self) -> bool:
        """Whether the reply has `min_words` words."""
        min_words = self._sampling.min_words
        self._reached_min_words = self._reached_min_words or (
            len(self._decode_words(self.token_ids)) >= min_words
        )
        return self._reached_min_words

    def sample_token(self, logits: NDArray[np.float32]) -> int:
        """Append a token to `token_ids`, or replace an uncommitted suffix with one. Return it."""
        candidates, alternatives = self._list_candidates(logits), self._alternatives
        indices = [i for i in range(self.committed_count, len(self.token_ids)) if alternatives[i]]
        index = min(indices, key=lambda i: alternatives[i][0], default=None)
        if index is not None and alternatives[index][0][0] < candidates[0][0]:
            del self.token_ids[index:], alternatives[index + 1 :]
            _, token_id = alternatives[index].pop(0)
        else:
            _, token_id = candidates.pop(self._sample_index(candidates))
            # Replacing the continuation of a word would misspell it.
            continues_word = self.token_ids and self._decode_token(token_id)[:1].isalnum()
            alternatives.append([] if continues_word else candidates)
        self.token_ids.append(token_id)
        if len(self.token_ids) - self.committed_count > self._max_backtrack:
            self._commit_token()
        return token_id

    def _commit_token(self) -> None:
        index = self.committed_count
        if _WORD_SEPARATOR.match(self._decode_token(self.token_ids[index])):
            self._index_words(self._decode_words(self.token_ids[self._indexed_count : index]))
            self._indexed_count = index
        self.committed_count += 1

    def _list_candidates(self, logits: NDArray[np.float32]) -> list[_Candidate]:
        """Return the allowed top-k tokens by descending logit, or all k if none is allowed."""
        if self._sampling.presence_penalty:
            logits = logits.copy()
            logits[self.token_ids] -= self._sampling.presence_penalty
        top_ids = np.argpartition(logits, -_TOP_K)[-_TOP_K:]
        gaps = logits[top_ids].max() - logits[top_ids]
        candidates = sorted(zip(gaps.tolist(), top_ids.tolist(), strict=True))
        banned_texts = {f" {word}" for word in self._find_banned_words()}
        banned_texts |= self._find_banned_suffixes()
        rejected_replies = () if self.token_ids else self._sampling.not_starting_like

        def is_allowed(candidate: _Candidate) -> bool:
            text = self._decode_token(candidate[1])
            repeats_start = any(reply.startswith(text.lstrip()) for reply in rejected_replies)
            return text not in banned_texts and not repeats_start

        return list(filter(is_allowed, candidates)) or candidates

    def _sample_index(self, candidates: list[_Candidate]) -> int:
        if self._sampling.temperature == 0:
            return 0
        gaps = np.array([gap for gap, _ in candidates])
        weights = np.exp((gaps[0] - gaps) / self._sampling.temperature)
        cumulative = np.cumsum(weights) / weights.sum()
        nucleus = cumulative[: np.searchsorted(cumulative, self._sampling.top_p) + 1]
        return int(np.searchsorted(nucleus, self._random.random() * nucleus[-1]))

    def _find_banned_words(self) -> set[str]:
        words = self._last_indexed_words + self._decode_words(self.token_ids[self._indexed_count :])
        phrase_endings = {
            word
            for *context, word in map(str.split, self._sampling.banned_phrases)
            if context == words[len(words) - len(context) :]
        }
        if self._sampling.avoid is None:
            return phrase_endings
        last_bigram = tuple(words[-2:])
        unindexed = {word for bigram, word in _iterate_trigrams(words) if bigram == last_bigram}
        return phrase_endings.union(unindexed, self._words_by_bigram.get(last_bigram, ()))

    def _find_banned_suffixes(self) -> set[str]:
        """Return the texts that would complete a banned word that the last token began."""
        prefix = "".join(map(self._decode_token, self.token_ids[-1:])).lstrip()
        phrases = self._sampling.banned_phrases if prefix else ()
        return {phrase.removeprefix(prefix) for phrase in phrases if phrase.startswith(prefix)}

    def _index_words(self, new_words: list[str]) -> None:
        words = self._last_indexed_words + new_words
        for bigram, word in _iterate_trigrams(words):
            self._words_by_bigram[bigram].add(word)
        self._last_indexed_words = words[-2:]

    def _decode_words(self, token_ids: list[int]) -> list[str]:
        return split_words("".join(map(self._decode_token, token_ids)))


def _iterate_trigrams(words: list[str]) -> Iterator[tuple[tuple[str, str], str]]:
    return zip(pairwise(words), words[2:], strict=False)
