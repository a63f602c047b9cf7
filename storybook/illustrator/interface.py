"""The Illustrator protocol, and its request and result types."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from PIL import Image

from storybook.book import Style


@dataclass(frozen=True)
class CharacterReference:
    """A cast member who may appear in the image. `look` describes their appearance."""

    name: str
    look: str
    picture: Path | None = None


@dataclass(frozen=True)
class IllustrationRequest:
    """The inputs for one image. Paths are content-addressed, so they are valid cache keys."""

    page_id: str
    scene: str
    style: Style
    seed: int
    references: tuple[Path, ...]
    """The book's images in page order, as style references."""
    cast: tuple[CharacterReference, ...] = ()
    original: Path | None = None
    """A photo to redraw with its composition preserved."""
    extra_context: tuple[Path, ...] = ()
    """Approved images and images of the cast, for the SQ-Adapter."""
    aspect_ratio: float = 1
    """The frame's width divided by its height. A redrawn `original` keeps its own ratio."""

    @property
    def context_paths(self) -> tuple[Path, ...]:
        """The SQ-Adapter's context: `references`, then the rest of `extra_context`."""
        paths = dict.fromkeys(self.extra_context)
        return (*self.references, *(p for p in paths if p not in self.references))


@dataclass(frozen=True)
class IllustrationResult:
    """The image for `request`, or None with an `error_message`."""

    request: IllustrationRequest
    image: Image.Image | None
    error_message: str = ""


class Illustrator(Protocol):
    name: str

    def draw(self, request: IllustrationRequest) -> Image.Image:
        """Return an image that passed the safety checker, or raise StorybookError.

        Each denoising step emits `Progress` for `request.page_id` and checks for cancellation.
        """
        ...
