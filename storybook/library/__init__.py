"""Storage for books: an SQLite database and content-addressed picture files."""

from storybook.library.book_records import UnreadableRecordError
from storybook.library.library import BookSummary, Library

__all__ = ["BookSummary", "Library", "UnreadableRecordError"]
