"""Stage `preferences`: pairs each set's best and worst sample (StoryLLaVA 3.3), or a correction."""

import logging
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, StringConstraints, model_validator
from tqdm import tqdm

from storybook.errors import StorybookError
from storybook.limits import MAX_PAGE_CHARACTERS, MAX_TITLE_CHARACTERS
from storybook.settings import read_settings

from ..data.jsonl import JsonlModel, write_jsonl
from ..data.preference_pairs import PreferencePair, SampleSet, replace_page_text
from ..data.results import write_json
from ..inference.cached_engine import load_cached_engine
from ..inference.preference_judge import Grade, grade_with_metrics, grade_with_model
from ..options import TeacherOptions

_MIDDLE_SCORE = 3
PageText = Annotated[
    str, StringConstraints(strip_whitespace=True, min_length=1, max_length=MAX_PAGE_CHARACTERS)
]
PairResult = PreferencePair | str
"""A pair, or the reason for skipping its set, which is a key in the report."""

logger = logging.getLogger(__name__)


class Options(TeacherOptions):
    data: tuple[Path, ...] = Field(min_length=1)
    """Output files of the sample stage."""
    images: Path = Path()
    """The base directory of relative image paths."""
    scores: tuple[Path, ...] = ()
    """JSON Lines files of scores and corrections, which replace the judge."""
    judge: Literal["model", "metrics"] = "model"
    """model: the teacher. metrics: ROUGE-L and RoViST-NR."""
    keep_one_sided: bool = False
    """Also pair sets whose scores are all above 3, or all below 3."""
    min_gap: float = Field(default=0, ge=0)
    """The minimum difference between the best and the worst score."""
    corrections: Literal["story", "page"] = "story"
    """Whether a corrected story gives one pair, or one pair per changed page."""


class Annotation(JsonlModel):
    """One line of a `--scores` file."""

    id: str
    scores: tuple[Annotated[float, Field(ge=1, le=5)], ...] = ()
    corrected: tuple[PageText, ...] = ()
    """The corrected text of every page or, for a page-level set, of that page."""
    title: str = Field(default="", max_length=MAX_TITLE_CHARACTERS)
    sample: int = Field(default=1, ge=1)
    """The 1-based number of the corrected sample."""

    @model_validator(mode="after")
    def _require_scores_or_correction(self) -> Self:
        if not self.scores and not self.corrected:
            raise ValueError("either scores or corrected is required")
        return self


def run(options: Options) -> None:
    counts: Counter[str] = Counter()

    def format_counts() -> str:
        return ", ".join(f"{name}: {count}" for name, count in counts.most_common()) or "no sets"

    def iterate_pairs() -> Iterator[PreferencePair]:
        for result in tqdm(_build_pairs(options), disable=None):
            counts["pairs" if isinstance(result, PreferencePair) else result] += 1
            if isinstance(result, PreferencePair):
                yield result
        if not counts["pairs"]:
            raise StorybookError(f"{options.output}: no set gave a pair ({format_counts()}).")

    write_jsonl(iterate_pairs(), options.output)
    write_json(options.output.with_suffix(".report.json"), counts)
    logger.info("Wrote %s (%s).", options.output, format_counts())


def _build_pairs(options: Options) -> Iterator[PairResult]:
    sample_sets = SampleSet.read(options.data)
    if options.scores:
        return _pair_by_annotations(sample_sets, options)
    if options.judge == "metrics":
        return (_pair_by_grades(s, grade_with_metrics(s), options) for s in sample_sets)
    judge = load_cached_engine(read_settings(), options, options.teacher, options.teacher_url)

    def pair_by_judge(sample_set: SampleSet) -> PairResult:
        if len(sample_set.samples) == 1:
            return "only one sample"
        grades = grade_with_model(judge, options.images, sample_set)
        return _pair_by_grades(sample_set, grades, options)

    return judge.map(pair_by_judge, sample_sets)


def _pair_by_grades(
    sample_set: SampleSet, grades: list[Grade] | None, options: Options
) -> PairResult:
    if grades is None:
        return "not graded"
    ranking = sorted(range(len(grades)), key=lambda i: (-grades[i].score, grades[i].rank))
    best, worst = grades[ranking[0]].score, grades[ranking[-1]].score
    if best == worst or best - worst < options.min_gap:
        return "scores too close"
    if not options.keep_one_sided and not worst <= _MIDDLE_SCORE <= best:
        return "scores on one side of 3"
    return sample_set.create_pair(sample_set.samples[ranking[0]], sample_set.samples[ranking[-1]])


def _pair_by_correction(
    sample_set: SampleSet, annotation: Annotation, options: Options
) -> Iterator[PairResult]:
    if annotation.sample > len(sample_set.samples):
        raise StorybookError(f"{annotation.id} has no sample {annotation.sample} to correct.")
    rejected = chosen = sample_set.samples[annotation.sample - 1]
    texts = sample_set.get_compared_texts(rejected)
    if len(annotation.corrected) != len(texts):
        raise StorybookError(
            f"{annotation.id} has {len(texts)} pages to correct, not {len(annotation.corrected)}."
        )
    for page_number, text in enumerate(annotation.corrected, start=sample_set.page or 1):
        chosen = replace_page_text(chosen, page_number, text=text)
    if annotation.title and not sample_set.page:
        chosen = chosen.model_copy(update={"title": annotation.title})
    if chosen == rejected:
        yield "unchanged"
    elif sample_set.page or options.corrections == "story":
        yield sample_set.create_pair(chosen, rejected)
    else:
        for page_number, text in enumerate(texts, start=1):
            if text != chosen.pages[page_number - 1].text:
                changes = {"id": f"{sample_set.id}/page-{page_number}", "page": page_number}
                rejected = replace_page_text(chosen, page_number, text=text)
                yield sample_set.model_copy(update=changes).create_pair(chosen, rejected)


def _pair_by_annotations(sets: Iterator[SampleSet], options: Options) -> Iterator[PairResult]:
    annotations: dict[str, list[Annotation]] = {}
    for annotation in Annotation.read(options.scores):
        annotations.setdefault(annotation.id, []).append(annotation)
    for sample_set in sets:
        if sample_set.id not in annotations:
            yield "not graded"
        for annotation in annotations.pop(sample_set.id, ()):
            grades, count = [Grade(score) for score in annotation.scores], len(sample_set.samples)
            if len(grades) not in (0, count):
                raise StorybookError(f"{sample_set.id}: {count} samples, but {len(grades)} scores.")
            if grades:
                yield _pair_by_grades(sample_set, grades, options)
            if annotation.corrected:
                yield from _pair_by_correction(sample_set, annotation, options)
    if annotations:
        raise StorybookError(f"--scores has the id {next(iter(annotations))}, but --data does not.")
