"""FlintstonesSV (Gupta et al. 2018; Maharana and Bansal 2021): the `flintstones_data` directory."""

import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from pydantic import BaseModel, Field

from ..results import RecordResult
from .dataset_source import DatasetSource, read_json_items
from .video_frames import ClipConverter

CREDIT = "FlintstonesSV (Gupta et al. 2018; Maharana and Bansal 2021): stills from The Flintstones"
_PAGE_COUNT = 5


class _Clip(BaseModel):
    id: str = Field(alias="globalID")
    description: str


class _Splits(BaseModel):
    train: list[str]
    val: list[str]
    test: list[str]


def load_records(source: DatasetSource) -> Iterator[RecordResult]:
    """Rebuild the stories with the authors' algorithm, to avoid loading their pickled cache."""
    sampled_directory = source.path / "video_frames_sampled"
    directory = source.image_directory_override or (
        sampled_directory if sampled_directory.is_dir() else source.path / "video_frames"
    )
    clips = read_json_items(source.path / "flintstones_annotations_v1-0.json", "item", _Clip)
    texts = {directory / f"{clip.id}.npy": clip.description for clip in clips}
    converter = ClipConverter(texts, _read_middle_frame, source.frame_directory, CREDIT)
    (splits,) = read_json_items(source.path / "train-val-test_split.json", "", _Splits)
    clip_ids = sorted(splits.train + splits.val + splits.test)
    split_ids = set(getattr(splits, source.split))
    start_indices = [index for index, clip_id in enumerate(clip_ids) if clip_id in split_ids]
    random.Random(source.seed).shuffle(start_indices)
    for start_index in start_indices:
        story_ids = clip_ids[start_index : start_index + _PAGE_COUNT]
        episode = _get_episode(story_ids[0])
        if len(story_ids) == _PAGE_COUNT and episode == _get_episode(story_ids[-1]):
            paths = [directory / f"{clip_id}.npy" for clip_id in story_ids]
            yield converter.convert(f"flintstones-{story_ids[0]}", f"flintstones-{episode}", paths)


def _get_episode(clip_id: str) -> str:
    """Return `s_01_e_02` for `s_01_e_02_shot_000099_000173`."""
    return "_".join(clip_id.split("_")[:4])


def _read_middle_frame(clip_path: Path) -> Image.Image:
    frames = np.load(clip_path, mmap_mode="r", allow_pickle=False)
    return Image.fromarray(frames[len(frames) // 2])
