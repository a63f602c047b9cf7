"""The photo diary: one first-person entry for each day of a camera roll."""

from storybook.diary.diary import Diary

__all__ = ["Diary"]
