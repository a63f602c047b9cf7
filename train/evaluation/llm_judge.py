"""The paper's rating rubric, and a model judge that is not told a story's writer."""

import re
from pathlib import Path

from storybook.errors import StorybookError
from storybook.text import sanitize_prompt_text
from storybook.writer.engine import SamplingParams, create_user_message

from ..data.records import Record
from ..inference.cached_engine import CachedEngine
from .albums import Album
from .bootstrap import PRIMARY_CRITERIA

Ratings = dict[str, float]
"""Keyed by criterion."""

MAX_RATINGS = {"relevance": 3, "appeal": 3, "coherence": 3, "same_characters": 1, "ending": 1}
RUBRIC = {
    "relevance": "0 to 3. 0: unrelated to the pictures, or contradicts them. 1: touches them, but "
    "misses or invents much. 2: mostly fits, page by page. 3: every page is true to its picture.",
    "appeal": "0 to 3. 0: a list of captions, or nonsense. 1: flat, or stock phrases. "
    "2: pleasant and particular. 3: a reader would want to keep it.",
    "coherence": "0 to 3. 0: the pages are unconnected. 1: jumps and contradictions. "
    "2: one story, with small gaps. 3: each page leads to the next.",
    "same_characters": "1 if the characters stay the same throughout, else 0.",
    "ending": "1 if the last page ends the story, else 0.",
}


def rate_story(
    judge: CachedEngine, album: Album, story: Record, *, use_images: bool
) -> Ratings | None:
    """Rate one story per request, which avoids position bias. None if no reply can be parsed."""
    parts: list[str | Path] = []
    for index, page in enumerate(album.record.pages):
        if use_images and index in album.image_paths:
            parts += [f"Picture {index + 1}:", album.image_paths[index]]
        elif caption := page.caption or page.note:
            parts.append(f"Picture {index + 1}: {sanitize_prompt_text(caption)}\n")
        elif index in album.image_paths:
            raise StorybookError(f"{album.record.id} has no captions. Run the captions stage.")
    lines = [
        f"\nThis {story.kind} was written for those pictures. Any later pages are imagined.",
        *(f"Page {n}: {sanitize_prompt_text(page.text)}" for n, page in enumerate(story.pages, 1)),
        "\nJudge it strictly. Decimals are allowed.",
        *(f"For {criterion}, give {scale}" for criterion, scale in RUBRIC.items()),
        "Give your reasons in two sentences, then end with these lines:",
        *(f"{criterion}: number" for criterion in RUBRIC),
    ]
    prompt = [create_user_message(*parts, "\n".join(lines))]
    return judge.generate_and_parse(prompt, SamplingParams(300), parse_ratings)


def parse_ratings(reply: str) -> Ratings | None:
    """Return None if one of PRIMARY_CRITERIA is missing, or any rating is out of range."""
    ratings = {}
    for criterion, max_rating in MAX_RATINGS.items():
        label = criterion.replace("_", "[_ ]")
        pattern = rf"""{label}[*"\s]*[:=][*\s]*(-?\d+(?:\.\d+)?+)(?!\d| to |-\d)(?:\s*/\s*(\d+))?"""
        if matches := re.findall(pattern, reply, re.IGNORECASE):
            rating, denominator = matches[-1]
            if not 0 <= float(rating) <= max_rating or denominator not in ("", str(max_rating)):
                return None
            ratings[criterion] = float(rating)
    return ratings if ratings.keys() >= {*PRIMARY_CRITERIA} else None
