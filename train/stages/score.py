"""Command `score`: computes the metrics that need no model, on stories in a JSON file."""

import json
import re
from collections import Counter
from pathlib import Path
from statistics import fmean
from typing import Any

from pydantic import TypeAdapter, ValidationError

from storybook.errors import StorybookError, format_validation_error

from ..evaluation.metrics.reference_overlap import compute_overlap
from ..evaluation.metrics.repetition import compute_intra_repetition, compute_rovist_nr

MAX_STORY_CHARACTERS = 50_000
_METRICS = {"rovist_nr": compute_rovist_nr, "intra_repetition": compute_intra_repetition}


def score(
    path: Path, reference_path: Path | None = None, per_story: bool = False
) -> dict[str, Any]:
    """Return corpus scores. A list is one story's pages in `path`, and stories in `reference_path`.

    A story that is too short for a metric scores None, and is excluded from that mean.
    """
    stories = {story_id: " ".join(texts) for story_id, texts in _read_texts(path).items()}
    story_scores: dict[str, dict[str, float | None]] = {story_id: {} for story_id in stories}
    report: dict[str, Any] = {"stories": len(stories)}
    for metric, compute_metric in _METRICS.items():
        for story_id, story in stories.items():
            story_scores[story_id][metric] = compute_metric(story)
        values = [value for row in story_scores.values() if (value := row[metric]) is not None]
        report[metric] = fmean(values) if values else None
    if reference_path:
        references = _read_texts(reference_path)
        if missing_ids := [key for key in stories if not "".join(references.get(key, ())).strip()]:
            raise StorybookError(
                f"{reference_path} has no reference for {len(missing_ids)} of the stories, "
                f"such as {missing_ids[0]!r}."
            )
        for overlap_metric in ("cider", "rouge_l"):
            report[overlap_metric], overlaps = compute_overlap(overlap_metric, stories, references)
            for story_id, value in overlaps.items():
                story_scores[story_id][overlap_metric] = value
    return report | {"per_story": story_scores} if per_story else report


def _read_texts(path: Path) -> dict[str, list[str]]:
    try:
        content = path.read_text("utf-8-sig")
        values = TypeAdapter(dict[str, str | list[str]]).validate_json(content)
    except UnicodeDecodeError:
        raise StorybookError(f"{path} is not UTF-8.") from None
    except ValidationError as error:
        cause = format_validation_error(error, lambda field: field.removesuffix(".str"))
        raise StorybookError(f"{path}: expected {{id: text}} or {{id: [text]}}. {cause}") from None
    if not values:
        raise StorybookError(f"{path} contains no stories.")
    id_counts = Counter(key for key, _ in json.loads(content, object_pairs_hook=list))
    stories = {}
    for key, value in values.items():
        if id_counts[key] > 1:
            raise StorybookError(f"{path}: the id {key!r} occurs {id_counts[key]} times.")
        texts = [value] if isinstance(value, str) else value
        # ROUGE-L splits only on spaces, so a tab or a newline would join two words.
        stories[key] = [re.sub(r"\s", " ", text) for text in texts]
        if sum(map(len, texts)) > MAX_STORY_CHARACTERS:
            raise StorybookError(f"{path}: {key!r} exceeds {MAX_STORY_CHARACTERS:,} characters.")
    return stories
