"""Metrics of repetition within one story."""

from collections import Counter
from collections.abc import Iterable
from itertools import batched, combinations, pairwise
from statistics import fmean

from storybook.text import split_words

from .tokenization import tokenize_sentences, tokenize_words

_CHUNK_SIZE = 4


def compute_rovist_nr(story: str) -> float | None:
    """Return non-redundancy (Wang et al. 2022), at most 1, or None for under two sentences."""
    # The authors' code drops each sentence's last token, even if it is not punctuation.
    sentences = [tokenize_words(sentence)[:-1] for sentence in tokenize_sentences(story)]
    inter = _compute_overlaps(combinations(map(Counter, sentences), 2))
    intra = _compute_overlaps(
        pair
        for tokens in sentences
        for pair in pairwise(map(Counter, batched(tokens, _CHUNK_SIZE)))
    )
    return 1 - (fmean(inter) + fmean(intra or [0])) / 2 if inter else None


def compute_intra_repetition(story: str) -> float | None:
    """Return the percentage of trigrams that repeat an earlier one, or None for under 3 words."""
    words = split_words(story)
    trigrams = list(zip(words, words[1:], words[2:], strict=False))
    return 100 * (1 - len(set(trigrams)) / len(trigrams)) if trigrams else None


def _compute_overlaps(pairs: Iterable[tuple[Counter[str], Counter[str]]]) -> list[float]:
    """Divide equal token pairs by distinct tokens. Unlike the Jaccard index, this can exceed 1."""
    return [
        sum(count * second[token] for token, count in first.items()) / len(first.keys() | second)
        for first, second in pairs
        if first or second
    ]
