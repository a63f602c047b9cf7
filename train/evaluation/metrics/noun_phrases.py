"""Noun phrase extraction with TextBlob's rule-based English chunker."""

from collections.abc import Iterator
from dataclasses import dataclass

from textblob.en import parse


@dataclass(frozen=True)
class NounPhrase:
    text: str
    start: int
    end: int


def extract_noun_phrases(text: str) -> Iterator[NounPhrase]:
    """Yield the noun phrases of `text` in order, except those with no noun, such as pronouns."""
    chunks: list[list[tuple[int, int, str]]] = []
    offset, is_in_phrase = 0, False
    for word, pos_tag, chunk_tag, _ in (t for tokens in parse(text, split=True) for t in tokens):
        start = text.find(word, offset)
        if start < 0:  # The chunker normalizes some punctuation.
            continue
        offset = start + len(word)
        if chunk_tag.endswith("-NP"):
            if chunk_tag == "B-NP" or not is_in_phrase:
                chunks.append([])
            chunks[-1].append((start, offset, pos_tag))
        is_in_phrase = chunk_tag.endswith("-NP")
    for tokens in chunks:
        if any(pos_tag.startswith("NN") for _, _, pos_tag in tokens):
            start, end = tokens[0][0], tokens[-1][1]
            yield NounPhrase(text[start:end], start, end)
