"""Estimates where a picture's subject is, without a model, so that crops and text avoid it."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from storybook.export.layout.palette import THUMBNAIL_PIXELS, load_thumbnail

type Grid = NDArray[np.float64]

_CANDIDATE_COUNT = 21
_PREFERRED_TOP_FRACTION = 0.2  # Most of a vertical crop is taken from the bottom, to keep heads.
_PREFERENCE_WEIGHT = 0.02
_SUBJECT_TOP_QUANTILE = 0.02
_HEADROOM_FRACTION, _MAX_HEADROOM_SHIFT = 0.08, 0.2


@dataclass(frozen=True)
class Saliency:
    weights: Grid
    """A square grid over the picture, indexed by row and column, that sums to 1."""

    def measure(self, left: float, top: float, width: float, height: float) -> float:
        """Return the weight in a window, whose lengths are fractions of the picture's."""
        return float(_compute_overlap(top, height) @ self.weights @ _compute_overlap(left, width))

    def select_window(self, width: float, height: float) -> tuple[float, float]:
        """Return the left and top of the window of that size that keeps the most weight.

        The window is then raised to the top of the subject: clothes often outweigh a head.
        """
        preferred = _PREFERRED_TOP_FRACTION if height < width else 0.5

        def score(position: float) -> float:
            weight = self.measure(position * (1 - width), position * (1 - height), width, height)
            return weight - _PREFERENCE_WEIGHT * abs(position - preferred)

        position = max((i / (_CANDIDATE_COUNT - 1) for i in range(_CANDIDATE_COUNT)), key=score)
        top = position * (1 - height)
        top_row = np.searchsorted(self.weights.sum(axis=1).cumsum(), _SUBJECT_TOP_QUANTILE)
        head_top = int(top_row) / THUMBNAIL_PIXELS - _HEADROOM_FRACTION
        return position * (1 - width), max(0, top - _MAX_HEADROOM_SHIFT, min(top, head_top))


@lru_cache(maxsize=256)
def load_saliency(path: Path) -> Saliency:
    """Return the saliency of the content-addressed JPEG at `path`."""
    return compute_saliency(load_thumbnail(path))


def compute_saliency(thumbnail: Image.Image) -> Saliency:
    """Combine three cues: enclosure by edges, colors unlike the border's, and local detail."""
    pixels = np.asarray(thumbnail.convert("YCbCr"), dtype=np.float64) * (1, 2, 2)
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])[::2]
    color_distances = np.sort(np.abs(pixels[:, :, None] - border).sum(axis=3), axis=2)
    gradient = np.hypot(*np.gradient(pixels[:, :, 0]))
    blur = np.exp(-(np.subtract.outer(*[np.arange(THUMBNAIL_PIXELS)] * 2) ** 2) / 8)
    cues = (
        _compute_barrier_distance(pixels),
        color_distances[:, :, : len(border) // 4].mean(axis=2),
        blur @ gradient @ blur,
    )
    center_prior = np.exp(-(np.linspace(-1, 1, THUMBNAIL_PIXELS) ** 2) / 2)
    combined = np.sum([cue / (cue.max() + 1e-6) for cue in cues], axis=0)
    weights = (combined**4 + 1e-6) * np.outer(center_prior, center_prior)
    return Saliency(weights / weights.sum())


def _compute_barrier_distance(pixels: Grid) -> Grid:
    """Approximate each pixel's minimum range of values along a path to the border."""
    distance = np.zeros_like(pixels)
    distance[1:-1, 1:-1] = np.inf
    grids = pixels, distance, pixels.copy(), pixels.copy()
    for turn_count in range(8):  # Two sweeps in each direction. Rotations are writable views.
        values, distances, highs, lows = (np.rot90(grid, turn_count) for grid in grids)
        for row in range(1, len(values) - 1):
            high = np.maximum(highs[row - 1], values[row])
            low = np.minimum(lows[row - 1], values[row])
            is_shorter = high - low < distances[row]
            for grid, update in ((distances, high - low), (highs, high), (lows, low)):
                np.copyto(grid[row], update, where=is_shorter)
    total: Grid = distance.sum(axis=2)
    return total


def _compute_overlap(start: float, length: float) -> Grid:
    """Return the fraction of each grid cell that is in the interval."""
    edges = np.arange(THUMBNAIL_PIXELS + 1, dtype=np.float64)
    return np.diff(np.clip(edges, start * THUMBNAIL_PIXELS, (start + length) * THUMBNAIL_PIXELS))
