"""The state that requests share, and the mapping from a request to its library."""

import logging
import threading
from collections.abc import Callable
from functools import lru_cache, partial
from pathlib import Path

from storybook.jobs.job import Job
from storybook.jobs.scheduler import JobScheduler
from storybook.library import Library, maintenance
from storybook.pipeline.model_provider import ModelProvider, has_same_writer
from storybook.settings import Settings
from storybook.stored_settings import SettingsStore
from storybook.studio import Studio

from . import examples
from .request_context import RequestContext, TabSession, compile_templates
from .samples import load_samples, render_sample
from .server.signed_urls import UrlSigner
from .server.temporary_files import TemporaryFileStore
from .server.visitor_storage import VisitorStorage

_MAX_TAB_SESSIONS = 256
_PRELOAD_DELAY_SECONDS = 4
_CLEANUP_INTERVAL_SECONDS = 10 * 60

logger = logging.getLogger(__name__)


class AppState:
    def __init__(self, models: ModelProvider) -> None:
        self.models = models
        self.settings_store = SettingsStore(models.settings)
        models.apply_settings(self.settings_store.resolve_settings())
        self.scheduler = JobScheduler(self.settings.queue_size, is_preemptive=self.settings.hosted)
        self.server_check_scheduler = JobScheduler(self.settings.queue_size)
        """Separate, so that a server can be tested while a model downloads or writes."""
        self.url_signer = UrlSigner()
        self.visitors = VisitorStorage(self.settings)
        self._preload_job: Job[None] | None = None
        self._preload_lock = threading.Lock()
        self._settings_job: Job[None] | None = None
        self._settings_lock = threading.Lock()
        self._closed = threading.Event()
        self._get_session = lru_cache(_MAX_TAB_SESSIONS)(lambda _owner_id, _tab_id: TabSession())

    @property
    def settings(self) -> Settings:
        """The settings in effect, which follow `settings_store` once the running job ends."""
        return self.models.settings

    def change_settings(self, update_store: Callable[[], None]) -> None:
        """Call `update_store`, and apply the result after the jobs that are already queued."""
        with self._settings_lock, self._preload_lock:
            # Queued first, so that nothing is stored if the queue is full.
            if self._settings_job is None:
                job = Job(self._apply_stored_settings)
                self.scheduler.submit(job, "settings")
                self._settings_job = job
            update_store()
            keeps_writer = has_same_writer(self.settings, self.settings_store.resolve_settings())
            if self._preload_job and (self._preload_job.error or not keeps_writer):
                self._preload_job.stop()  # It may be downloading the previous writer.
                self._preload_job = None

    def has_pending_settings(self) -> bool:
        return self._settings_job is not None

    def create_context(self, visitor_key: str, tab_id: str) -> RequestContext:
        """Return a context that can access only the library of `visitor_key`."""
        owner_id = self.visitors.open_directory(visitor_key).name if self.settings.hosted else ""
        library = Library(self.get_library_directory(owner_id))
        studio = Studio(library=library, models=self.models, scheduler=self.scheduler)
        session = self._get_session(owner_id, tab_id)
        check_quota = partial(self.check_quota, owner_id)
        return RequestContext(studio, session, owner_id, self.url_signer, check_quota)

    def get_library_directory(self, owner_id: str) -> Path:
        return self.visitors.root_directory / owner_id if owner_id else self.settings.home

    def check_quota(self, owner_id: str, added_bytes: int) -> None:
        """Raise StorybookError if `added_bytes` would exceed STORYBOOK_VISITOR_MEGABYTES."""
        if self.settings.hosted:
            self.visitors.check_quota(self.get_library_directory(owner_id), added_bytes)

    def prepare_upload(self, owner_id: str, upload_bytes: int) -> None:
        """Check the quota, and evict older unused files to make space for `upload_bytes`."""
        self.check_quota(owner_id, upload_bytes)
        if self.settings.hosted:
            self.visitors.evict_unused_files(self.get_library_directory(owner_id), upload_bytes)

    def preload_writer(self) -> Job[None]:
        """Return the job that loads the writer, which the first call starts."""
        with self._preload_lock:
            if not self._preload_job:
                studio = Studio(models=self.models, scheduler=self.scheduler)
                self._preload_job = studio.prefetch_captions([])
                studio.submit_idle_task(self._prefill_examples)
                Job(_warm_caches).start_thread("warm-up")
            return self._preload_job

    def _prefill_examples(self) -> None:
        if self.models.writer_info and self.models.prefetch_enabled:
            examples.prefill_albums(self.models)

    def start(self) -> None:
        """Delete the temporary files of earlier processes, and start the cleanup thread."""
        for directory in [self.settings.home, *self.visitors.list_directories()]:
            TemporaryFileStore(directory).delete_abandoned()
        self._closed.clear()
        threading.Thread(target=self._run_cleanup_loop, name="cleanup", daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self.server_check_scheduler.stop_all(timeout=0)
        self.scheduler.stop_all(timeout=3)

    def run_cleanup(self) -> None:
        """Delete expired visitors and temporary files, and collect each library's garbage."""
        self.visitors.delete_expired()
        hosted = self.settings.hosted
        for directory in self.visitors.list_directories() if hosted else [self.settings.home]:
            try:
                TemporaryFileStore(directory).delete_expired()
                maintenance.collect_garbage(Library(directory), is_visitor=hosted)
                if hosted:
                    self.visitors.evict_unused_files(directory)
            except Exception as error:
                logger.warning("Cleanup of %s failed: %s", directory, error)

    def _apply_stored_settings(self) -> None:
        with self._settings_lock:
            self._settings_job = None
            self.models.apply_settings(self.settings_store.resolve_settings())

    def _run_cleanup_loop(self) -> None:
        # The writer's imports hold the GIL, so the first page load gets time to finish.
        if self._closed.wait(_PRELOAD_DELAY_SECONDS):
            return
        self.preload_writer()
        self.run_cleanup()
        while not self._closed.wait(_CLEANUP_INTERVAL_SECONDS):
            self.run_cleanup()


def _warm_caches() -> None:
    """Do the work that a visitor's first click would otherwise wait for."""
    for name in load_samples():
        render_sample(name)
    compile_templates()
