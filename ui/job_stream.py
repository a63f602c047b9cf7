"""Runs job handlers independently of the connection, so that a reloaded tab can reattach."""

import contextvars
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from storybook.events import Notice
from storybook.jobs.job import Job

from .responses import JobUpdate, UiResponse, create_error_response

GRACE_PERIOD_SECONDS = 120.0
"""How long a job keeps running while no tab is attached to it."""
_HEARTBEAT_SECONDS = 1.0
# The browser's rendering competes with the writer for the same cores.
_FRAME_INTERVAL_SECONDS = 0.08

type JobSteps = Iterator[UiResponse | Job[Any]]
"""What a job handler yields: a response to apply, or the job that it is waiting for."""


def poll_job(job: Job[Any], *, show_notices: bool = True) -> JobSteps:
    """Yield `job` after each batch of its events until it ends, then raise any error."""
    for batch in job.iterate_batches():
        if show_notices and any(isinstance(event, Notice) for event in batch):
            yield UiResponse(message=" ".join(job.notices[-3:]))
        yield job


class JobRunner:
    """Consumes a handler's `steps` on a new thread, and holds the latest `JobUpdate`."""

    def __init__(self, job_id: str, steps: JobSteps) -> None:
        self.update = JobUpdate(job_id)
        self._update_changed = threading.Condition()
        self._last_attached_at = time.monotonic()
        self._is_stop_requested = False
        # ZeroGPU reads the visitor's token from Gradio's context variables.
        run_in_context = contextvars.copy_context().run
        threading.Thread(
            target=run_in_context, args=(self._consume_steps, steps), name="job-runner", daemon=True
        ).start()

    def stop(self) -> None:
        self._is_stop_requested = True

    def iterate_updates(self) -> Iterator[JobUpdate]:
        """Yield each changed update, or a heartbeat. Every iteration restarts the grace period."""
        update = None
        while not (update and update.is_done):
            with self._update_changed:
                if self.update is update:
                    self._update_changed.wait(_HEARTBEAT_SECONDS)
                update = self.update
            self._last_attached_at = time.monotonic()
            yield update
            if update.words and update.words.draft:
                time.sleep(_FRAME_INTERVAL_SECONDS)

    def _consume_steps(self, steps: JobSteps) -> None:
        try:
            for step in steps:
                if isinstance(step, Job):
                    self._supervise_job(step)
                else:
                    self._publish_update(responses=(*self.update.responses, step))
        except Exception as error:
            self._publish_update(responses=(*self.update.responses, create_error_response(error)))
        finally:
            self._publish_update(is_done=True, is_stopped=self._is_stop_requested, words=None)

    def _supervise_job(self, job: Job[Any]) -> None:
        is_abandoned = time.monotonic() - self._last_attached_at > GRACE_PERIOD_SECONDS
        if self._is_stop_requested or is_abandoned:
            job.stop()
        progress, book = job.progress, job.book
        self._publish_update(
            label=progress.label if progress else self.update.label,
            progress=progress,
            words=job.words,
            book_id=book and book.id,
            book_revision=book and book.revision,
        )

    def _publish_update(self, **changes: Any) -> None:
        if (update := replace(self.update, **changes)) != self.update:
            with self._update_changed:
                self.update = update
                self._update_changed.notify_all()
