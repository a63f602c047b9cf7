"""CIDEr-D, ROUGE-L and METEOR, computed by the COCO caption code that the VIST papers use."""

import shutil
from collections.abc import Mapping, Sequence
from typing import Literal

from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge

from storybook.errors import StorybookError

from .tokenization import tokenize_words

OverlapMetric = Literal["cider", "rouge_l", "meteor"]
_SCORERS = {"cider": Cider, "rouge_l": Rouge, "meteor": Meteor}


def compute_overlap(
    metric: OverlapMetric, stories: Mapping[str, str], references: Mapping[str, Sequence[str]]
) -> tuple[float, dict[str, float]]:
    """Return the corpus score and the score of each story. Texts are tokenized on spaces."""
    if metric == "meteor":
        require_java()
    escape = _escape_meteor_field if metric == "meteor" else str
    corpus_score, story_scores = _SCORERS[metric]().compute_score(
        {story_id: list(map(escape, references[story_id])) for story_id in stories},
        {story_id: [escape(story)] for story_id, story in stories.items()},
    )
    return float(corpus_score), dict(zip(stories, map(float, story_scores), strict=True))


def require_java() -> None:
    if not shutil.which("java"):
        raise StorybookError("METEOR requires Java, and `java` is not on PATH.")


def normalize_text(story: str) -> str:
    """Lowercase `story` and separate its punctuation, as in VIST's reference files."""
    return " ".join(tokenize_words(story)).lower()


def _escape_meteor_field(text: str) -> str:
    """The METEOR process reads one story per line, with fields delimited by `|||`."""
    return " ".join(text.replace("|", " ").split())
