"""Event emission and cancellation for the job that the calling code runs in."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Protocol

from storybook.events import Event


class JobCancelled(BaseException):
    """Unwinds a stopped job. Derives from BaseException so that `except Exception` ignores it."""


class RunningJob(Protocol):
    """The part of `Job` that the job's own code may use."""

    @property
    def stopped(self) -> bool: ...

    def emit_event(self, event: Event) -> None: ...


current_job: ContextVar[RunningJob | None] = ContextVar("current_job", default=None)


def raise_if_cancelled() -> None:
    """Raise `JobCancelled` if the current job was stopped."""
    if (job := current_job.get()) and job.stopped:
        raise JobCancelled


def emit_event(event: Event) -> None:
    """Send `event` to the current job's consumer. Does nothing outside a job."""
    if job := current_job.get():
        job.emit_event(event)


def map_events(map_event: Callable[[Event], Event]) -> AbstractContextManager[None]:
    """Replace each event that the block emits with the result of `map_event`."""
    return _set_current_job(_WrappedJob(current_job.get(), map_event=map_event))


@contextmanager
def cancel_when(should_yield: Callable[[], bool]) -> Iterator[None]:
    """Leave the block at its next `raise_if_cancelled` once `should_yield` returns True."""
    job = _WrappedJob(current_job.get(), should_yield=should_yield)
    with _set_current_job(job), suppress(JobCancelled):
        yield


@contextmanager
def _set_current_job(job: RunningJob) -> Iterator[None]:
    token = current_job.set(job)
    try:
        yield
    finally:
        current_job.reset(token)


@dataclass(frozen=True)
class _WrappedJob:
    job: RunningJob | None
    map_event: Callable[[Event], Event] = lambda event: event
    should_yield: Callable[[], bool] = lambda: False

    @property
    def stopped(self) -> bool:
        return bool(self.job and self.job.stopped) or self.should_yield()

    def emit_event(self, event: Event) -> None:
        if self.job:
            self.job.emit_event(self.map_event(event))
