"""Glyph coverage and metrics of the bundled fonts, with system fonts as a fallback."""

import unicodedata
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import typst
from fontTools.ttLib import TTFont

from storybook.design_values import Typeface
from storybook.files import ASSETS_DIRECTORY

FONT_DIRECTORY = ASSETS_DIRECTORY / "fonts"
_MAX_LISTED_CHARACTERS = 20
_FALLBACK_WIDTH_EMS = 1.3  # The width of an emoji.


class Font(NamedTuple):
    family: str
    file_stem: str


FONTS: dict[Typeface, Font] = {
    "literata": Font("Literata", "text"),
    "didact": Font("Didact Gothic", "didact"),
    "nunito": Font("Nunito", "nunito"),
    "playpen": Font("Playpen Sans", "playpen"),
}
"""The body font of each typeface. Literata supplies the glyphs that another one lacks."""


def needs_system_fonts(text: str) -> bool:
    return bool(_find_unbundled_characters(text))


def check_font_coverage(text: str) -> tuple[bool, list[str]]:
    """Return whether `text` needs system fonts, and a warning if any character has no glyph."""
    missing = _find_unbundled_characters(text)
    if not missing:
        return False, []  # Scanning system fonts is slow.
    for font in typst.Fonts(True, False, [str(FONT_DIRECTORY)]).fonts():
        # The macOS LastResort font maps every code point to a placeholder.
        if missing and font.path and "LastResort" not in font.family:
            missing -= _filter_covered_characters(font.path, font.index, missing)
    if not missing:
        return True, []
    labels = [f"{c} (U+{ord(c):04X})" for c in sorted(missing)[:_MAX_LISTED_CHARACTERS]]
    suffix = f" and {len(missing) - len(labels)} more" if len(missing) > len(labels) else ""
    return True, [
        f"No font on this computer has {', '.join(labels)}{suffix}, so they print as boxes. "
        "Install one that does, such as Noto, and export again."
    ]


def measure_width_ems(text: str, typeface: Typeface = "literata") -> float:
    """Return the width of `text` in `typeface`, without kerning."""
    widths = _load_advance_widths(typeface)
    return sum(widths.get(character, _FALLBACK_WIDTH_EMS) for character in text)


def _find_unbundled_characters(text: str) -> set[str]:
    return set(filter(_needs_glyph, set(text))) - _load_advance_widths("literata").keys()


@cache
def _load_advance_widths(typeface: Typeface) -> dict[str, float]:
    with TTFont(FONT_DIRECTORY / f"{FONTS[typeface].file_stem}.ttf", lazy=True) as font:
        metrics, em = font["hmtx"], font["head"].unitsPerEm
        return {chr(code): metrics[name][0] / em for code, name in font.getBestCmap().items()}


def _filter_covered_characters(font_path: str, font_index: int, characters: set[str]) -> set[str]:
    with suppress(Exception), Path(font_path).open("rb") as file:  # A corrupt font covers none.
        code_points = TTFont(file, fontNumber=font_index, lazy=True).getBestCmap()
        return {character for character in characters if ord(character) in code_points}
    return set()


def _needs_glyph(character: str) -> bool:
    is_invisible = character.isspace() or unicodedata.category(character) == "Cf"
    return not is_invisible and "VARIATION SELECTOR" not in unicodedata.name(character, "")
