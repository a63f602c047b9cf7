"""Application settings, each read from `STORYBOOK_<NAME>` in the environment."""

import os
from pathlib import Path
from typing import Literal

import platformdirs
from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from storybook.errors import StorybookError, format_validation_error

Quantization = Literal["auto", "int4", "nf4", "none"]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="STORYBOOK_", env_ignore_empty=True, frozen=True)

    home: Path = Field(default_factory=lambda: platformdirs.user_data_path("storybook", False))
    cache: Path = Field(default_factory=lambda: platformdirs.user_cache_path("storybook", False))
    settings_file: Path | None = None
    device: str = "auto"

    writer: str = "auto"
    captioner: str = "auto"
    adapter: str = "auto"
    prompt_template: str | None = None
    quantization: Quantization = "auto"
    server_url: str | None = None
    server_model: str | None = None
    server_key: SecretStr | None = None
    teacher_key: SecretStr | None = None

    illustrator: Literal["auto", "sq-adapter", "klein", "none"] = "auto"
    diffusion_model: str = "Lykon/dreamshaper-8"
    lcm_lora: str = "latent-consistency/lcm-lora-sdv1-5"
    ip_adapter: str = "h94/IP-Adapter"
    tiny_vae: str = "madebyollin/taesd"
    sq_adapter: Path | None = None
    klein_model: str = "black-forest-labs/FLUX.2-klein-4B"
    image_server_url: str | None = None
    image_server_model: str | None = None
    image_server_key: SecretStr | None = None
    upscaler: str = "caidas/swin2SR-lightweight-x2-64"
    voice: str = "en_US-ljspeech-medium"

    hosted: bool = Field(default_factory=lambda: "SPACE_ID" in os.environ)
    username: str = "storybook"
    password: SecretStr | None = None
    queue_size: int = Field(default=32, ge=1)
    visitor_hours: float = Field(default=24, gt=0)
    visitor_megabytes: int = Field(default=300, ge=1)

    @property
    def uses_image_server(self) -> bool:
        return bool(self.image_server_url) and self.illustrator == "auto"

    @property
    def keeps_photos_local(self) -> bool:
        return not (self.hosted or self.server_url or self.uses_image_server)

    @field_validator("home", "cache", "settings_file")
    @classmethod
    def _make_absolute(cls, path: Path | None) -> Path | None:
        return path and path.expanduser().absolute()


def read_settings() -> Settings:
    """Read only the environment, and raise StorybookError for an invalid value."""
    try:
        return Settings()
    except ValidationError as error:
        message = format_validation_error(error, lambda name: f"STORYBOOK_{name.upper()}")
        raise StorybookError(message) from None
