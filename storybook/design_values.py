"""The enumerated choices of a book's design, with their labels. The keys are stored."""

import re
from typing import Literal

Layout = Literal["classic", "spread", "full", "across"]
PageLayout = Literal["classic", "spread", "full", "across", "picture", "text"]
TextSize = Literal["small", "medium", "large", "huge"]
Typeface = Literal["literata", "didact", "nunito", "playpen"]
TitlePosition = Literal["top", "bottom"]
Filler = Literal["bookplate", "gallery", "drawing", "writing", "autographs"]
MatterField = Literal["dedication", "blurb", "copyright", "credits", "about_author"]
Trim = Literal["8.5x8.5", "8.25x8.25", "7.5x7.5", "8x10", "8.5x11", "9x7", "a4"]
PrintFormat = Literal["pdf", "booklet", "lulu-saddle", "lulu-hardcover", "lulu", "kdp"]

MAX_MATTER_CHARACTERS = 1_200

LAYOUTS: dict[Layout, str] = {
    "classic": "Picture and words on one page",
    "spread": "Picture on one page, words on the facing page",
    "full": "Words over a picture cropped to fill the page",
    "across": "Picture across both pages",
}
PAGE_LAYOUTS: dict[PageLayout, str] = {
    **{layout: label for layout, label in LAYOUTS.items()},  # noqa: C416 (widens the key type)
    "picture": "Picture only",
    "text": "Words only",
}
TEXT_SCALES: dict[TextSize, float] = {"small": 0.8, "medium": 1, "large": 1.3, "huge": 1.9}
TYPEFACES: dict[Typeface, str] = {
    "literata": "Literata, a classic serif",
    "didact": "Didact Gothic, for new readers",
    "nunito": "Nunito, round and friendly",
    "playpen": "Playpen Sans, like handwriting",
}
FILLERS: dict[Filler, str] = {
    "bookplate": "This book belongs to",
    "gallery": "All the pictures, to tell the story again",
    "drawing": "A page to draw on",
    "writing": "A page to write on",
    "autographs": "A page for messages",
}
TRIM_INCHES: dict[Trim, tuple[float, float]] = {
    "8.5x8.5": (8.5, 8.5),
    "8.25x8.25": (8.25, 8.25),
    "7.5x7.5": (7.5, 7.5),
    "8x10": (8, 10),
    "8.5x11": (8.5, 11),
    "9x7": (9, 7),
    "a4": (210 / 25.4, 297 / 25.4),
}
PRINT_FORMATS: dict[PrintFormat, str] = {
    "pdf": "PDF for screens and home printers",
    "booklet": "Booklet to fold at home",
    "lulu-saddle": "Lulu stapled paperback",
    "lulu-hardcover": "Lulu hardcover",
    "lulu": "Lulu paperback",
    "kdp": "KDP paperback",
}
PRINT_TRIMS: dict[PrintFormat, tuple[Trim, ...]] = {
    "pdf": tuple(TRIM_INCHES),
    "booklet": ("8.5x11", "a4"),
    "lulu-saddle": ("8.5x8.5", "7.5x7.5", "8.5x11", "a4"),
    "lulu-hardcover": ("8.5x8.5", "7.5x7.5", "8.5x11", "a4"),
    "lulu": ("8.5x8.5", "7.5x7.5", "8.5x11", "9x7"),
    "kdp": ("8.5x8.5", "8.25x8.25", "8x10", "8.5x11"),
}
"""The trim sizes of each format, its default first. A booklet's is the sheet before folding."""

_ISBN_PREFIX = re.compile(r"\AISBN(-1[03])?:?\s*", re.IGNORECASE)
_ISBN_SEPARATORS = re.compile(r"[\s\u2010-\u2015-]+")


def get_trim_labels(print_format: PrintFormat) -> dict[Trim, str]:
    return {trim: trim.upper().replace("X", " × ") for trim in PRINT_TRIMS[print_format]}


def normalize_isbn(text: str) -> str:
    """Return the ISBN-13 for `text`, or "" if it is blank. Raise ValueError if it is invalid.

    An ISBN-13 keeps its hyphens, whose positions depend on the publisher. An ISBN-10 is converted.
    """
    isbn = _ISBN_SEPARATORS.sub("-", _ISBN_PREFIX.sub("", text.strip())).strip("-")
    digits = isbn.replace("-", "").upper()
    if not text.strip():
        return ""
    if re.fullmatch("97[89][0-9]{10}", digits):
        if digits[-1] == _compute_check_digit(digits[:12]):
            return isbn
    elif re.fullmatch("[0-9]{9}[0-9X]", digits):
        values = [10 if digit == "X" else int(digit) for digit in digits]
        if sum((10 - index) * value for index, value in enumerate(values)) % 11 == 0:
            return f"978{digits[:9]}{_compute_check_digit(f'978{digits[:9]}')}"
    else:
        raise ValueError("an ISBN has 13 digits and starts with 978 or 979, or has 10 digits")
    raise ValueError(f"the check digit of {isbn} does not match, so a digit is mistyped")


def _compute_check_digit(digits: str) -> str:
    return str(-sum(int(digit) * (3 if i % 2 else 1) for i, digit in enumerate(digits)) % 10)
