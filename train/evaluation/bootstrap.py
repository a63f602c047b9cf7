"""Means of per-story scores, with 95% confidence intervals from a bootstrap over albums."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

PRIMARY_CRITERIA = ("relevance", "appeal", "coherence")
"""The paper's three rated criteria, over which the geometric mean is taken."""
GEOMETRIC_MEAN = "geometric_mean"
_RESAMPLE_COUNT = 1000


class Score(NamedTuple):
    value: float
    weight: int = 1
    """The page count, for a metric that is averaged over pages."""


Scores = Mapping[str, Mapping[str, Score]]
"""One writer's scores, keyed by album id and then by metric."""

Estimate = dict[str, float]
"""`value`, `stories` (the sample size) and, for over one story, the interval `low` to `high`."""


def summarize_scores(scores: Scores) -> dict[str, Estimate]:
    return {
        metric: _create_estimate(_resample_means(scores, metric, album_ids), len(album_ids))
        for metric in _list_metrics(scores)
        if (album_ids := _list_scored_albums(scores, metric))
    }


def compute_paired_differences(first: Scores, second: Scores) -> dict[str, Estimate]:
    """Estimate `first` minus `second` by a paired bootstrap over the albums that both have."""
    estimates = {}
    for metric in _list_metrics(first):
        first_ids, second_ids = (_list_scored_albums(scores, metric) for scores in (first, second))
        if ids := sorted({*first_ids} & {*second_ids}):
            deltas = _resample_means(first, metric, ids) - _resample_means(second, metric, ids)
            estimates[metric] = _create_estimate(deltas, len(ids))
    return estimates


def _list_metrics(scores: Scores) -> list[str]:
    return [*dict.fromkeys(metric for story in scores.values() for metric in story), GEOMETRIC_MEAN]


def _list_scored_albums(scores: Scores, metric: str) -> list[str]:
    required_metrics = {*PRIMARY_CRITERIA} if metric == GEOMETRIC_MEAN else {metric}
    return [album_id for album_id, story in scores.items() if story.keys() >= required_metrics]


def _resample_means(scores: Scores, metric: str, album_ids: Sequence[str]) -> NDArray[np.float64]:
    """Return the observed mean, followed by the mean of each resample."""
    if metric == GEOMETRIC_MEAN:
        factors = [_resample_means(scores, criterion, album_ids) for criterion in PRIMARY_CRITERIA]
        return np.asarray(np.cbrt(np.prod(factors, axis=0)))
    values, weights = np.array([scores[album_id][metric] for album_id in album_ids], dtype=float).T
    count = len(album_ids)
    indices = np.random.default_rng(0).integers(count, size=(1 + _RESAMPLE_COUNT, count))
    indices[0] = range(count)
    return np.asarray(np.average(values[indices], weights=weights[indices], axis=1))


def _create_estimate(means: NDArray[np.float64], story_count: int) -> Estimate:
    estimate = {"value": float(means[0]), "stories": story_count}
    if story_count > 1:
        estimate["low"], estimate["high"] = map(float, np.percentile(means[1:], [2.5, 97.5]))
    return estimate
