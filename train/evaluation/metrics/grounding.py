"""GROOViST (Surikuchi et al. 2023), from the image similarity of each noun phrase."""

import csv
import math
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean

from storybook.errors import StorybookError
from storybook.text import split_words

CLIP_SCORE_SCALE = 2.5
_MAX_CONCRETENESS = 5


def compute_groovist(
    similarities: Mapping[str, float], threshold: float, concreteness: Mapping[str, float]
) -> float:
    """Return a score from -1 to 1. A phrase that scores below `threshold` is a penalty."""
    terms = []
    for phrase, similarity in similarities.items():
        score = CLIP_SCORE_SCALE * similarity
        lemmas = (w if w in concreteness else w.removesuffix("s") for w in split_words(phrase))
        ratings = [concreteness[lemma] for lemma in lemmas if lemma in concreteness]
        terms.append((score if score >= threshold else score - threshold) * fmean(ratings or [1]))
    return math.tanh(fmean(terms))


def read_concreteness(path: Path) -> dict[str, float]:
    """Read GROOViST's `concreteness_ratings.csv`, which must contain at least one rating."""
    ratings = {}
    with path.open(encoding="utf-8-sig", newline="") as stream:
        rows = csv.DictReader(stream, delimiter=";")
        try:
            for row in rows:
                if not 0 <= (rating := float(row["Conc.M"])) <= _MAX_CONCRETENESS:
                    raise ValueError(rating)
                if word := row["Word"].strip():
                    ratings[word] = rating
        except (AttributeError, KeyError, TypeError, ValueError, csv.Error):
            raise StorybookError(
                f"{path}, line {rows.line_num}: expected UTF-8 with the header Word;Conc.M and "
                f"ratings from 0 to {_MAX_CONCRETENESS}, such as dog;4.85."
            ) from None
    if not ratings:
        raise StorybookError(f"{path} contains no ratings.")
    return ratings
