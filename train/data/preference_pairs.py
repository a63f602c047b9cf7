"""Schemas for preference training: sample sets, and the pairs built from them."""

from typing import Self

from pydantic import Field, model_validator

from .jsonl import JsonlModel
from .records import Record


class _Comparison(JsonlModel):
    id: str
    shown: int | None = Field(default=None, ge=1)
    """The number of visible images, if the remaining pages were predicted."""
    page: int | None = Field(default=None, ge=1)
    """The 1-based page that differs, after a common prefix. If None, whole stories differ."""

    def _validate_versions(self, versions: tuple[Record, ...]) -> Self:
        if len(page_counts := {len(version.pages) for version in versions}) > 1:
            raise ValueError(f"the versions have different page counts: {sorted(page_counts)}")
        if self.page is None:
            if not all(page.text for version in versions for page in version.pages):
                raise ValueError("a page has no text")
        elif not all(self.page <= len(v.pages) and v.pages[self.page - 1].text for v in versions):
            raise ValueError(f"page {self.page} has no text")
        elif len({(v.title, v.pages[: self.page - 1]) for v in versions}) > 1:
            raise ValueError(f"the versions differ before page {self.page}")
        return self

    def get_compared_texts(self, version: Record) -> list[str]:
        """Return the text of `self.page` in `version`, or of every page if that is None."""
        pages = version.pages[self.page - 1 : self.page] if self.page else version.pages
        return [page.text for page in pages]


class PreferencePair(_Comparison):
    chosen: Record
    rejected: Record

    @model_validator(mode="after")
    def _validate_pair(self) -> Self:
        return self._validate_versions((self.chosen, self.rejected))


class SampleSet(_Comparison):
    record: Record
    """The reference story. The samples use its images, possibly in another order."""
    samples: tuple[Record, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _validate_samples(self) -> Self:
        return self._validate_versions(self.samples)

    def create_pair(self, chosen: Record, rejected: Record) -> PreferencePair:
        return PreferencePair(
            id=self.id, shown=self.shown, page=self.page, chosen=chosen, rejected=rejected
        )


def replace_page_text(record: Record, page_number: int, **changes: str) -> Record:
    """Return `record` with `changes` applied to the page at 1-based `page_number`."""
    pages = list(record.pages)
    pages[page_number - 1] = pages[page_number - 1].model_copy(update=changes)
    return record.model_copy(update={"pages": tuple(pages)})
