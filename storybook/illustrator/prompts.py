"""Text prompts for CLIP and for FLUX.2 klein."""

from collections.abc import Callable, Sequence
from pathlib import Path

from storybook.book import Style
from storybook.illustrator.interface import IllustrationRequest
from storybook.limits import MAX_SCENE_CHARACTERS
from storybook.text import sanitize_prompt_text

STYLE_PROMPTS: dict[Style, str] = {
    "photos": "",  # Names no medium, because the user's images may be drawings.
    "watercolour": "watercolor picture book illustration, soft washes on textured paper",
    "crayon": "wax crayon picture book drawing, bold simple shapes, bright scribbled color",
    "paper-collage": "cut paper collage picture book illustration, layered flat shapes",
    "ink": "pen and ink picture book illustration, fine hatched lines on white paper",
    "cartoon": "friendly cartoon picture book illustration, clean outlines, flat bright colors",
}
MAX_CLIP_TOKENS = 75
"""CLIP's context of 77, minus the start and end tokens."""
MAX_CLIP_APPEARANCES = 3
MAX_KLEIN_IMAGES = 4

TokenCounter = Callable[[str], int]


def build_clip_prompt(request: IllustrationRequest, count_tokens: TokenCounter) -> str:
    """Join the style, scene and appearances. If they exceed the context, appearances get half."""
    style, scene = STYLE_PROMPTS[request.style], _format_scene(request)
    appearances = [sanitize_prompt_text(member.look) for member in request.cast if member.look]
    appearances = appearances[:MAX_CLIP_APPEARANCES]
    comma_count = 1 + len(appearances)
    token_budget = MAX_CLIP_TOKENS - count_tokens(style) - comma_count
    appearance_budget = max(token_budget // 2, token_budget - count_tokens(scene))
    appearances = _truncate_evenly(appearances, appearance_budget, count_tokens)
    scene = _truncate_text(scene, token_budget - sum(map(count_tokens, appearances)), count_tokens)
    return " , ".join(filter(None, [style, scene, *appearances]))


def build_klein_prompt(request: IllustrationRequest) -> tuple[str, list[Path]]:
    """Return the prompt, and the paths of the images that it refers to by number."""
    paths = [request.original] if request.original else []
    sentences = ["Redraw image 1, keeping its composition"] if paths else []
    sentences.append(_format_scene(request))
    if style := STYLE_PROMPTS[request.style]:
        sentences.append(f"Style: {style}")
    cast_sentences = []
    for member in request.cast:
        if member.picture and len(paths) < MAX_KLEIN_IMAGES:
            paths.append(member.picture)
            name = sanitize_prompt_text(member.name)
            cast_sentences.append(f"{name} is the character in image {len(paths)}")
    unused_references = [path for path in request.references if path not in paths]
    if not style and unused_references and len(paths) < MAX_KLEIN_IMAGES:
        paths.append(unused_references[-1])
        sentences.append(f"Use the medium, colors and light of image {len(paths)}")
    # Appearances come last, because a large cast may exceed klein's context of 512 tokens.
    appearances = [f"{member.name}: {member.look}" for member in request.cast if member.look]
    sentences += [*cast_sentences, *map(sanitize_prompt_text, appearances)]
    return " ".join(f"{sentence}." for sentence in sentences if sentence), paths


def _format_scene(request: IllustrationRequest) -> str:
    return sanitize_prompt_text(request.scene)[:MAX_SCENE_CHARACTERS].rstrip(". ")


def _truncate_evenly(texts: Sequence[str], budget: int, count_tokens: TokenCounter) -> list[str]:
    """Divide `budget` tokens equally among `texts`, passing unused tokens to the longer ones."""
    truncated = list(texts)
    shortest_first = sorted(range(len(texts)), key=lambda index: count_tokens(texts[index]))
    for rank, index in enumerate(shortest_first):
        truncated[index] = _truncate_text(texts[index], budget // (len(texts) - rank), count_tokens)
        budget -= count_tokens(truncated[index])
    return truncated


def _truncate_text(text: str, max_tokens: int, count_tokens: TokenCounter) -> str:
    """Remove trailing words, or characters in a script without spaces, down to `max_tokens`."""
    while text and count_tokens(text) > max_tokens:
        text = text.rpartition(" ")[0] or text[:-1]
    return text
