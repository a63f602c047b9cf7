"""Reloads the illustrator in fp32 on GPUs, such as the GTX 16 series, where fp16 gives NaNs."""

from collections.abc import Callable

from PIL import Image

from storybook.errors import StorybookError
from storybook.events import Notice
from storybook.illustrator.interface import IllustrationRequest, Illustrator
from storybook.jobs.context import emit_event
from storybook.runtime.memory_release import release_unused_memory


class HalfPrecisionError(StorybookError):
    """An fp16 model produced non-finite pixels."""


class PrecisionFallbackIllustrator:
    """Uses `illustrator` until it raises HalfPrecisionError, and then `load_fallback()`."""

    def __init__(self, illustrator: Illustrator, load_fallback: Callable[[], Illustrator]) -> None:
        self.name = illustrator.name
        self._illustrator: Illustrator | None = illustrator
        self._load_fallback = load_fallback

    def draw(self, request: IllustrationRequest) -> Image.Image:
        if self._illustrator:
            try:
                return self._illustrator.draw(request)
            except HalfPrecisionError as error:
                emit_event(Notice(f"{error} Reloading the illustrator in full precision."))
                self._illustrator = None
        release_unused_memory()
        self._illustrator = self._load_fallback()
        return self._illustrator.draw(request)
