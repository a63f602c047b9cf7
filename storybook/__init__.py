"""Turn photos into illustrated books, on your own machine."""

from storybook.book import Book, Character, Page, Picture, Request
from storybook.errors import StorybookError
from storybook.jobs.job import Job
from storybook.settings import Settings
from storybook.studio import Studio

__all__ = [
    "Book",
    "Character",
    "Job",
    "Page",
    "Picture",
    "Request",
    "Settings",
    "StorybookError",
    "Studio",
    "bulk_edits",
    "characters",
    "design",
    "edits",
    "events",
    "manuscript",
]
