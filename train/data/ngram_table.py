"""Rebuilds the n-gram table for speculative decoding from the bundled stories and captions.

Run `python -m train.data.ngram_table` in a clone.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from transformers import AutoTokenizer

from storybook.files import write_atomically
from storybook.writer.presets import DUO
from storybook.writer.token_drafter import MAX_CONTEXT_LENGTH, NGRAMS_PATH

from .records import read_records

_TEACHER_DIRECTORY = Path(__file__).parents[1] / "teacher"
_MIN_SUCCESSOR_COUNT = 3


def build_ngram_table(sequences: Iterable[Sequence[str]]) -> dict[tuple[str, ...], str]:
    """Return each context's most frequent successor, unless a shorter context has the same."""
    counts: defaultdict[tuple[str, ...], Counter[str]] = defaultdict(Counter)
    for tokens in sequences:
        for index, token in enumerate(tokens):
            for length in range(1, min(index, MAX_CONTEXT_LENGTH) + 1):
                counts[tuple(tokens[index - length : index])][token] += 1
    table: dict[tuple[str, ...], str] = {}
    for context in sorted(counts, key=len):
        [(successor, count)] = counts[context].most_common(1)
        if count >= _MIN_SUCCESSOR_COUNT and successor != table.get(context[1:]):
            table[context] = successor
    return table


def main() -> None:
    tokenizer = AutoTokenizer.from_pretrained(DUO.model)
    paths = [*_TEACHER_DIRECTORY.glob("*.jsonl"), *_TEACHER_DIRECTORY.glob("captions/*.jsonl")]
    records = read_records(sorted(paths))
    texts = (text for record in records for page in record.pages for text in (page.text, page.note))
    table = build_ngram_table(tokenizer.tokenize(f"\n{text}") for text in texts if text)
    lines = sorted(" ".join([*context, successor]) for context, successor in table.items())
    write_atomically(NGRAMS_PATH, "".join(f"{line}\n" for line in lines).encode())


if __name__ == "__main__":
    main()
