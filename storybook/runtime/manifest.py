"""The metadata file that training writes beside an adapter and that loaders validate."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from storybook.errors import StorybookError, format_error
from storybook.files import write_atomically

MANIFEST_NAME = "manifest.json"


class Manifest(BaseModel):
    format: Literal[1] = 1
    kind: Literal["writer", "sq-adapter"]
    stage: str
    base_model: str
    base_revision: str | None = None
    parent: str | None = None
    data: list[str] = []
    prompt_template: str | None = None
    prompt_format: int | None = None
    """1 if trained on format 1's wording. Earlier versions read only this, and require 1."""
    options: dict[str, Any] = {}

    @property
    def template_name(self) -> str:
        return self.prompt_template or f"format-{self.prompt_format}"

    def save(self, directory: Path) -> None:
        write_atomically(directory / MANIFEST_NAME, f"{self.model_dump_json(indent=2)}\n".encode())


def read_manifest(directory: Path) -> Manifest | None:
    """Return the manifest in `directory`, or None for an adapter from another training tool."""
    path = directory / MANIFEST_NAME
    if not path.is_file():
        return None
    try:
        return Manifest.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except (ValidationError, UnicodeDecodeError) as error:
        raise StorybookError(f"{path} cannot be read: {format_error(error)}") from None
