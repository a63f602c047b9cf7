"""Selects the photos of a day that get a page: sharp, dissimilar and spread over time."""

import datetime as dt
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain

from storybook import limits
from storybook.diary.edited_copies import parse_version_name
from storybook.library.diary_store import DiaryPhoto, sort_photos_by_time

MIN_SELECTED_PHOTOS, MAX_SELECTED_PHOTOS = 5, 8
_MAX_ADDITIONS_TO_FULL_ENTRY = 2
_MAX_BURST_INTERVAL = dt.timedelta(seconds=10)
_MAX_BURST_DISTANCE = 0.6
_NEW_SCENE_DISTANCE = 1.2
_MIN_SCORE = 0.15
# A fraction of the day's 90th percentile. It is low because plain subjects have little sharpness.
_FULL_SCORE_SHARPNESS = 0.5


def select_photos(
    new: Sequence[DiaryPhoto], selected: Sequence[DiaryPhoto], unselected: Sequence[DiaryPhoto]
) -> list[DiaryPhoto]:
    """Return the `new` photos to add to `selected`. `unselected` ones were rejected earlier."""
    existing_fingerprints = {photo.fingerprint for photo in (*selected, *unselected)}
    candidates = [
        max(group, key=_get_quality_key)
        for group in _group_near_duplicates([*selected, *unselected, *new])
        if not any(photo.fingerprint in existing_fingerprints for photo in group)
    ]
    max_count = max(MAX_SELECTED_PHOTOS - len(selected), _MAX_ADDITIONS_TO_FULL_ENTRY)
    max_count = min(max_count, limits.MAX_PAGES - len(selected))
    if len(candidates) <= max_count:
        return candidates
    min_count = max(MIN_SELECTED_PHOTOS - len(selected), 1)
    return sort_photos_by_time(_select_greedily(candidates, selected, min_count, max_count))


def _group_near_duplicates(photos: Sequence[DiaryPhoto]) -> list[list[DiaryPhoto]]:
    """Return groups of `photos`: a burst, or a photo and its copies."""
    groups: list[list[DiaryPhoto]] = []
    versions_by_key: dict[str, list[tuple[DiaryPhoto, list[DiaryPhoto]]]] = defaultdict(list)
    for photo in sort_photos_by_time(photos):
        versions = versions_by_key[parse_version_name(photo.name)[0]]
        matches = chain(
            (group for other, group in versions if _are_versions(photo, other)),
            (group for group in reversed(groups) if _belongs_to_group(photo, group)),
        )
        if not (group := next(matches, [])):
            groups.append(group)
        group.append(photo)
        versions.append((photo, group))
    return groups


def _are_versions(photo: DiaryPhoto, other: DiaryPhoto) -> bool:
    """Return whether two photos with one version key are an original and its edited copy."""
    interval = _compute_interval(photo, other) or dt.timedelta()
    return (_is_edited(photo) or _is_edited(other)) and interval <= _MAX_BURST_INTERVAL


def _is_edited(photo: DiaryPhoto) -> bool:
    return parse_version_name(photo.name)[1]


def _belongs_to_group(photo: DiaryPhoto, group: Sequence[DiaryPhoto]) -> bool:
    interval = _compute_interval(photo, group[-1])
    if interval is not None and interval <= _MAX_BURST_INTERVAL:
        return photo.signature.compute_distance(group[0].signature) < _MAX_BURST_DISTANCE
    return any(_are_copies(photo, other) for other in group)


def _are_copies(photo: DiaryPhoto, other: DiaryPhoto) -> bool:
    """Messaging apps strip EXIF, so two photos with camera times are copies only if identical."""
    if photo.date_source == other.date_source == "camera":
        return photo.picture.id == other.picture.id
    return photo.signature.is_copy_of(other.signature)


def _get_quality_key(photo: DiaryPhoto) -> tuple[bool, bool, float]:
    """Return a key that ranks an edited copy first, then a camera original, then by sharpness."""
    size_pixels = max(photo.picture.width, photo.picture.height)
    sharpness = (photo.signature.sharpness + 1) * size_pixels
    return _is_edited(photo), photo.date_source == "camera", sharpness


def _select_greedily(
    candidates: list[DiaryPhoto], selected: Sequence[DiaryPhoto], min_count: int, max_count: int
) -> list[DiaryPhoto]:
    """Repeatedly take the candidate with the best score, given the photos taken so far."""
    photos = [*selected, *candidates]
    high_sharpness = sorted(photo.signature.sharpness for photo in photos)[len(photos) * 9 // 10]
    times = list(filter(None, map(_get_naive_time, photos))) or [dt.datetime.min]
    ideal_interval = max((max(times) - min(times)) / MAX_SELECTED_PHOTOS, _MAX_BURST_INTERVAL)
    added: list[DiaryPhoto] = []

    def compute_score(photo: DiaryPhoto) -> float:
        signature, others = photo.signature, [*selected, *added]
        sharpness = min(1, (signature.sharpness + 1) / (high_sharpness * _FULL_SCORE_SHARPNESS + 1))
        distances = (signature.compute_distance(other.signature) for other in others)
        intervals = (_compute_interval(photo, other) for other in others)
        novelty = min([1, *(distance / _NEW_SCENE_DISTANCE for distance in distances)])
        spacing = min([1, *(i / ideal_interval for i in intervals if i is not None)])
        return sharpness**2 * novelty * (0.25 + 0.75 * spacing)

    while len(added) < max_count:
        best = max(candidates, key=lambda photo: (compute_score(photo), photo.signature.sharpness))
        if len(added) >= min_count and compute_score(best) < _MIN_SCORE:
            break
        added.append(best)
        candidates.remove(best)
    return added


def _get_naive_time(photo: DiaryPhoto) -> dt.datetime | None:
    return photo.picture.taken_at and photo.picture.taken_at.replace(tzinfo=None)


def _compute_interval(photo: DiaryPhoto, other: DiaryPhoto) -> dt.timedelta | None:
    start, end = _get_naive_time(photo), _get_naive_time(other)
    return abs(end - start) if start and end else None
