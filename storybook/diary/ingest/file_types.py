"""Decides from a file's path whether it is imported, and why not."""

import re
from itertools import pairwise
from pathlib import PurePath

from storybook.diary.ingest.account import SkipReason
from storybook.photos import RAW_SUFFIXES

_SYSTEM_NAMES = {"__macosx", "@eadir", "@__thumb", "system volume information"}
_RECYCLE_BIN_NAMES = {
    *("$recycle.bin", "recycler", "recycled", "#recycle", "@recycle", "recycle bin"),
    *("recently deleted", "trash", "papierkorb", "corbeille", "papelera", "cestino"),
}
_PHOTO_LIBRARY_SUFFIXES = (".photoslibrary", ".photolibrary", ".aplibrary", ".lrdata")
_ORIGINALS_DIRECTORY_NAMES = ("originals", "masters")
_REASONS_BY_SUFFIX = {
    re.compile(r"\.(3g[2p]|avi|m2?ts|m4v|mkv|mov|mp4?|mpe?g|webm|wmv)"): SkipReason.VIDEO,
    re.compile(r"\.(zip|tgz|tar|gz)"): SkipReason.ARCHIVE,
    re.compile(r"\.(json|txt|md|html?|rtf|docx?|pdf|enex|xml|csv)"): SkipReason.DOCUMENT,
}


def find_exclusion_reason(path: PurePath, root_name: str = "") -> SkipReason | None:
    """Return why the location of `path`, relative to the directory `root_name`, excludes it."""
    parts = [part.lower() for part in path.parts]
    if _RECYCLE_BIN_NAMES.intersection(parts[:-1]):
        return SkipReason.DELETED
    if any(part.startswith(".") or part in _SYSTEM_NAMES for part in parts):
        return SkipReason.SYSTEM
    for parent, child in pairwise([root_name.lower(), *parts]):
        if parent.endswith(_PHOTO_LIBRARY_SUFFIXES) and child not in _ORIGINALS_DIRECTORY_NAMES:
            return SkipReason.PREVIEW
    return None


def classify_non_photo(path: PurePath) -> SkipReason:
    suffix = path.suffix.lower()
    if suffix in RAW_SUFFIXES:
        return SkipReason.RAW
    reasons = (
        reason for pattern, reason in _REASONS_BY_SUFFIX.items() if pattern.fullmatch(suffix)
    )
    return next(reasons, SkipReason.UNSUPPORTED)
