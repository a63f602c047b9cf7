"""The resources that one request may access: its owner's studio, tab session and signed URLs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache

import jinja2

from storybook import limits
from storybook.book import Picture, Request
from storybook.files import ASSETS_DIRECTORY
from storybook.jobs.job import Job
from storybook.library import Library
from storybook.library.picture_store import PreviewSize
from storybook.studio import Studio

from .job_stream import JobRunner
from .server.signed_urls import UrlSigner
from .server.temporary_files import TemporaryFileStore


@cache
def _create_template_environment() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(ASSETS_DIRECTORY / "app" / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )


def compile_templates() -> None:
    environment = _create_template_environment()
    for name in environment.list_templates():
        environment.get_template(name)


def render_template(template_name: str, **values: object) -> str:
    template = _create_template_environment().get_template(f"{template_name}.html")
    return template.render(limits=limits, **values)


@dataclass
class TabSession:
    """The server's state for one browser tab. It survives a reload."""

    job_runners: dict[str, JobRunner] = field(default_factory=dict)
    """The latest job of each component, by the component's name."""
    prefetch_job: Job[None] | None = None
    prefetched_input: tuple[Sequence[Picture], Request] | None = None
    download_ids: dict[str, str] = field(default_factory=dict)
    """The latest download's file id, by slot."""


@dataclass(frozen=True)
class RequestContext:
    studio: Studio
    session: TabSession
    owner_id: str
    """The name of a hosted visitor's directory, or "" for the local user."""
    url_signer: UrlSigner
    quota_checker: Callable[[int], None]
    cached_page_keys: frozenset[str] = frozenset()
    """The keys of the book pages whose markup the tab has."""

    @property
    def library(self) -> Library:
        return self.studio.library

    @property
    def temporary_files(self) -> TemporaryFileStore:
        return TemporaryFileStore(self.library.directory)

    def check_quota(self, added_bytes: int = 0) -> None:
        """Raise StorybookError if a hosted visitor's data plus `added_bytes` exceeds the quota."""
        self.quota_checker(added_bytes)

    def render(self, template_name: str, **values: object) -> str:
        settings = self.studio.settings
        return render_template(
            template_name, get_picture_url=self.get_picture_url, settings=settings, **values
        )

    def get_picture_url(self, picture: Picture | str, size_pixels: PreviewSize = 320) -> str:
        picture_id = picture if isinstance(picture, str) else picture.id
        return self.url_signer.sign_url("picture", self.owner_id, picture_id, size_pixels)

    def register_download(self, file_id: str, slot: str = "export") -> str:
        """Return the signed URL of `file_id`, and delete the tab's previous file in `slot`."""
        if previous_id := self.session.download_ids.get(slot):
            self.temporary_files.discard(previous_id)
        self.session.download_ids[slot] = file_id
        return self.url_signer.sign_url("download", self.owner_id, file_id)
