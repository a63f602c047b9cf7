"""Scores each sample of a SampleSet from 1 to 5, with a model or with metrics."""

import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from storybook.text import sanitize_prompt_text
from storybook.writer.engine import SamplingParams, create_user_message

from ..data.preference_pairs import SampleSet
from ..data.records import join_page_texts
from ..evaluation.metrics.reference_overlap import compute_overlap, normalize_text
from ..evaluation.metrics.repetition import compute_rovist_nr
from .cached_engine import CachedEngine

_GRADE_PATTERN = re.compile(r"version\W*(\d+)\W+score\W*([1-5])\W+rank\W*(\d+)", re.IGNORECASE)
_INSTRUCTIONS = (
    "Judge each version on three things. Grounding: it keeps to the pictures, in their order, and "
    "invents nothing that they rule out. Coherence: each page follows from the last. Freshness: it "
    "does not repeat its words or ideas.\n"
    "Give each a whole score from 1 (poor) to 5 (excellent), and a rank of its own, 1 being the "
    "best. Reply with one line for each version, and nothing else, in this form:\n"
    "Version NUMBER: score SCORE, rank RANK"
)
# The metric values that map to scores 1 and 5.
_ROUGE_L_RANGE = (0.05, 0.25)
_ROVIST_NR_RANGE = (0.80, 0.95)


class Grade(NamedTuple):
    score: float
    rank: int = 0
    """Breaks ties between scores. Lower is better."""


def grade_with_model(
    judge: CachedEngine, image_directory: Path, sample_set: SampleSet
) -> list[Grade] | None:
    """Return one grade per sample, or None if no reply of `judge` can be parsed."""
    count = len(sample_set.samples)
    prompt = [create_user_message(*_build_prompt_parts(sample_set, image_directory))]
    return judge.generate_and_parse(
        prompt, SamplingParams(24 * count), partial(parse_grades, count)
    )


def parse_grades(sample_count: int, reply: str) -> list[Grade] | None:
    rows = sorted(tuple(map(int, groups)) for groups in _GRADE_PATTERN.findall(reply))
    if [sample_number for sample_number, _, _ in rows] != list(range(1, sample_count + 1)):
        return None
    return [Grade(score, rank) for _, score, rank in rows]


def grade_with_metrics(sample_set: SampleSet) -> list[Grade] | None:
    """Average ROUGE-L and RoViST-NR, which are both independent of page-match's encoder."""
    if not (reference := normalize_text(join_page_texts(sample_set.record))):
        return None
    grades = []
    for story in map(join_page_texts, sample_set.samples):
        rouge_l, _ = compute_overlap("rouge_l", {"": normalize_text(story)}, {"": [reference]})
        scores = [np.interp(rouge_l, _ROUGE_L_RANGE, (1, 5))]
        if (rovist_nr := compute_rovist_nr(story)) is not None:
            scores.append(np.interp(rovist_nr, _ROVIST_NR_RANGE, (1, 5)))
        grades.append(Grade(float(np.mean(scores))))
    return grades


def _build_prompt_parts(sample_set: SampleSet, image_directory: Path) -> Iterator[str | Path]:
    reference, pages = sample_set.record, sample_set.samples[0].pages
    for page_number, page in enumerate(pages[: sample_set.shown], start=1):
        if page.image:
            yield image_directory / page.image
        yield f"Picture {page_number}: {sanitize_prompt_text(page.note)}\n"
    lines = [f"A story has {len(pages)} pages: one for each picture, then any that go on."]
    if reference.topic:
        lines.append(f"Topic: {sanitize_prompt_text(reference.topic)}")
    if story := sanitize_prompt_text(join_page_texts(reference)):
        lines.append(f"A good story of these pictures, perhaps in another order: {story}")
    if sample_set.page:
        prefix = sanitize_prompt_text(" ".join(page.text for page in pages[: sample_set.page - 1]))
        lines.append(f"The story so far: {prefix}\nThe versions are of page {sample_set.page}.")
    for sample_number, sample in enumerate(sample_set.samples, start=1):
        texts = map(sanitize_prompt_text, sample_set.get_compared_texts(sample))
        lines.append(f"Version {sample_number}: {' / '.join(texts)}")
    yield "\n".join(["", *lines, _INSTRUCTIONS])
