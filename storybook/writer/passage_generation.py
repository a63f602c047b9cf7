"""Streams one passage of complete sentences, and retries until it satisfies its rules."""

import re
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from itertools import accumulate, filterfalse

from storybook.errors import StorybookError
from storybook.text import split_sentences, split_words
from storybook.writer.engine import Engine, Message, OutOfTokensError, SamplingParams

MAX_ATTEMPTS = 6
MAX_CANDIDATES = 3
"""After this many passages with defects, the one with the fewest is accepted."""
_RETRY_TEMPERATURE_STEP = 1 / 8
_MAX_CHARACTERS_PER_TOKEN = 16
"""Bounds the reply of a server that ignores `max_tokens`. English averages 4."""
_LABEL = re.compile(r"^(?:title|scene|(?:page|picture) \d+(?: of \d+)?[^:.]{0,16})\s*[:.]\s*", re.I)


@dataclass(frozen=True)
class PassageRules:
    word_range: tuple[int, int]
    """Once the minimum is reached, a sentence that would exceed the maximum ends the passage."""
    existing_texts: Sequence[str] | None = None
    """Texts whose sentences must not repeat. None allows any repetition, such as a refrain."""
    min_generated_words: int = 0
    """The value for `SamplingParams.min_words`."""
    allows_verse: bool = False
    """Whether line breaks, and a last line without a period, are kept."""
    count_defects: Callable[[str], int] = lambda _: 0
    shorten_text: Callable[[str], str] = lambda text: text
    """If it shortens the text to one with no defects, that ends the passage."""
    fallback_text: str = ""
    """If set, it is used in place of a best candidate that has defects."""


def generate_passage(
    engine: Engine, prompt: Sequence[Message], sampling: SamplingParams, rules: PassageRules
) -> Iterator[tuple[str, str]]:
    """Yield (draft, settled) as in `Words`. In the last pair, both are the final passage.

    Text is reported as settled only when it has no defects, so a retry never retracts it.
    """
    candidates: list[str] = []
    sampling = replace(sampling, min_words=rules.min_generated_words)
    for _ in range(MAX_ATTEMPTS):
        draft = settled = accepted = ""
        with closing(stream_drafts(engine, prompt, sampling, rules.allows_verse)) as drafts:
            for draft, settled in _settle_sentences(drafts, rules):
                if settled != accepted:
                    versions = dict.fromkeys([rules.shorten_text(settled), settled])
                    accepted = next(filterfalse(rules.count_defects, versions), accepted)
                if accepted and accepted != settled:
                    break  # The latest sentence added a defect, or was shortened.
                yield draft, accepted
        if accepted:
            yield accepted, accepted
            return
        temperature = sampling.temperature + _RETRY_TEMPERATURE_STEP
        sampling = replace(sampling, seed=sampling.seed + 1, temperature=temperature)
        if settled:
            # The longest of the prefixes that have the fewest defects.
            prefixes = reversed([*accumulate(split_sentences(settled)[0]), settled])
            candidates.append(min(prefixes, key=rules.count_defects))
            if len(candidates) == MAX_CANDIDATES:
                break
        elif rules.existing_texts is not None:
            # A higher temperature alone does not stop a model from copying: its logits are peaked.
            avoid, openings = " ".join(rules.existing_texts), (*sampling.not_starting_like, draft)
            sampling = replace(sampling, top_p=1, avoid=avoid, not_starting_like=openings)
    if not candidates:
        raise StorybookError(
            f"The writer produced no new, complete sentence in {MAX_ATTEMPTS} attempts. Try again."
        )
    best = min(candidates, key=rules.count_defects)
    if rules.fallback_text and rules.count_defects(best):
        best = rules.fallback_text
    yield best, best


def _settle_sentences(
    drafts: Iterator[tuple[str, bool]], rules: PassageRules
) -> Iterator[tuple[str, str]]:
    """Yield (draft, settled) until a sentence repeats, has a label or exceeds the word range."""
    min_words, max_words = rules.word_range
    settled, settled_word_count = "", 0
    seen_sentences = {
        tuple(split_words(sentence))
        for text in rules.existing_texts or ()
        for sentence in split_sentences(text)[0]
    }

    def exceeds_range(added_words: Sequence[str]) -> bool:
        return settled_word_count >= min_words and settled_word_count + len(added_words) > max_words

    for draft, is_final in drafts:
        sentences, remainder = split_sentences(draft[len(settled) :])
        if is_final and rules.allows_verse and remainder:
            sentences.append(remainder)
        # A period ends a sentence only if the following text, or the end of the reply, confirms it.
        for sentence in sentences if is_final or remainder.strip() else sentences[:-1]:
            words = tuple(split_words(sentence))
            # A model that may not end its reply yet can continue with the next page's request.
            if exceeds_range(words) or words in seen_sentences or _LABEL.match(sentence.lstrip()):
                return
            if rules.existing_texts is not None:
                seen_sentences.add(words)
            settled += sentence
            settled_word_count += len(words)
            yield draft, settled
        if exceeds_range(split_words(draft[len(settled) :])):
            return
        yield draft, settled


def stream_drafts(
    engine: Engine,
    prompt: Sequence[Message],
    sampling: SamplingParams,
    keeps_line_breaks: bool = False,
) -> Generator[tuple[str, bool], None, None]:
    """Yield (cleaned reply so far, is_final). A truncated reply has no final draft."""
    reply = ""
    with closing(engine.generate_stream(prompt, sampling)) as chunks, suppress(OutOfTokensError):
        for chunk in chunks:
            reply += chunk
            yield clean_reply(reply, keeps_line_breaks), False
            if len(reply) > sampling.max_tokens * _MAX_CHARACTERS_PER_TOKEN:
                return
        draft = clean_reply(reply, keeps_line_breaks)
        lacks_period = draft[-1:].isalnum() and "\n" not in draft and not split_sentences(draft)[0]
        yield f"{draft}." if lacks_period else draft, True


def clean_reply(reply: str, keeps_line_breaks: bool = False) -> str:
    """Return `reply` without extra whitespace, Markdown markers or a label such as "Page 3:"."""
    text = reply.replace("*", "").lstrip("# \n")
    lines = text.splitlines() if keeps_line_breaks else [text]
    return _LABEL.sub("", "\n".join(" ".join(line.split()) for line in lines).strip())
