"""PororoSV (Li et al. 2019): the `pororo_png` directory that Maharana and Bansal distribute."""

import os
import random
from collections.abc import Iterator
from pathlib import Path
from typing import get_args

from PIL import Image

from storybook.photos import read_photo

from ..results import RecordResult
from .dataset_source import DatasetSource, Split
from .npy_reader import read_npy
from .video_frames import ClipConverter

CREDIT = "PororoSV (Li et al. 2019): stills from Pororo the Little Penguin"
_MAX_CLIP_HEIGHT_PIXELS = 65_536


def load_records(source: DatasetSource) -> Iterator[RecordResult]:
    root = source.path
    descriptions = read_npy(root / "descriptions.npy").items()
    texts = {_resolve_clip(root, f"{name}.png"): lines[0] for name, lines in descriptions if lines}
    converter = ClipConverter(texts, _read_middle_frame, source.frame_directory, CREDIT)
    first_clips = read_npy(root / "img_cache4.npy")
    next_clips = read_npy(root / "following_cache4.npy")
    indices = read_npy(root / "train_seen_unseen_ids.npy")[get_args(Split).index(source.split)]
    # Adjacent stories share four clips, so an unshuffled prefix would be a biased sample.
    random.Random(source.seed).shuffle(indices)
    for index in indices:
        paths = [_resolve_clip(root, name) for name in (first_clips[index], *next_clips[index])]
        yield converter.convert(f"pororo-{index}", f"pororo-{paths[0].parent.name}", paths)


def _resolve_clip(root: Path, name: str | bytes) -> Path:
    return root / os.fsdecode(name).lstrip("/")


def _read_middle_frame(clip_path: Path) -> Image.Image:
    """A clip is one image of vertically stacked square frames."""
    image = read_photo(clip_path, _MAX_CLIP_HEIGHT_PIXELS).image
    frame_size = min(image.size)
    top = image.height // frame_size // 2 * frame_size
    return image.crop((0, top, frame_size, top + frame_size))
