"""A fair, bounded job queue. One job at a time may use the models."""

import threading
import time
from dataclasses import dataclass
from functools import partial
from typing import Any

from storybook.errors import StorybookError
from storybook.events import Progress
from storybook.jobs.context import raise_if_cancelled
from storybook.jobs.job import Job

MAX_JOBS_PER_OWNER = 3

# A resumed job first refills the KV cache, so switching at every page would multiply the work.
# A time slice is a multiple of the turn's first unit of work, which includes that prefill.
_TIME_SLICE_FACTOR = 4
_MAX_TIME_SLICE_SECONDS = 20


@dataclass(eq=False)
class _QueueEntry:
    job: Job[Any]
    owner_id: str
    is_background: bool
    round_index: int
    reported_position: int = 0
    thread: threading.Thread | None = None
    """The thread that started the job. A pending entry that has one is suspended."""


class JobScheduler:
    """Runs jobs round-robin by owner. Background jobs run only when no other job is pending.

    With `is_preemptive`, a job that calls `yield_turn` is suspended for other owners' jobs.
    """

    def __init__(self, capacity: int, *, is_preemptive: bool = False) -> None:
        self._capacity = capacity
        self._is_preemptive = is_preemptive
        self._queue_changed = threading.Condition()
        self._pending_entries: list[_QueueEntry] = []
        self._running_entry: _QueueEntry | None = None
        self._thread: threading.Thread | None = None

    def submit(self, job: Job[Any], owner_id: str, *, is_background: bool = False) -> None:
        with self._queue_changed:
            self._enqueue_entry(self._create_entry(job, owner_id, is_background))
            job.on_stop = self._update_queue
            if is_background:
                job.on_progress = self._forward_loading_progress
            self._update_queue()
            self._forward_loading_progress()
            if self._thread is None:
                self._start_thread()

    def has_foreground_jobs(self) -> bool:
        """Return whether a foreground job is pending, in which case a background job should end."""
        with self._queue_changed:
            return any(not entry.is_background for entry in self._pending_entries)

    def has_pending_jobs(self) -> bool:
        """Return whether any job, even a background one, is waiting for the running job."""
        with self._queue_changed:
            return bool(self._pending_entries)

    def stop_all(self, timeout: float) -> None:
        with self._queue_changed:
            for entry in [*self._list_active_entries(False), *self._list_active_entries(True)]:
                entry.job.stop()
            thread = self._thread
        if thread:
            thread.join(timeout)

    def _list_active_entries(self, is_background: bool) -> list[_QueueEntry]:
        entries = filter(None, [self._running_entry, *self._pending_entries])
        return [
            entry
            for entry in entries
            if entry.is_background == is_background and not (entry.job.stopped or entry.job.done)
        ]

    def _list_competing_entries(self, entry: _QueueEntry) -> list[_QueueEntry]:
        """Return the pending foreground entries of owners other than `entry`'s."""
        with self._queue_changed:
            return [
                other
                for other in self._pending_entries
                if not other.is_background and other.owner_id != entry.owner_id
            ]

    def _create_entry(self, job: Job[Any], owner_id: str, is_background: bool) -> _QueueEntry:
        """Return a queue entry for `job`, ordered round-robin by `owner_id`."""
        active_entries = self._list_active_entries(is_background)
        owner_entries = [entry for entry in active_entries if entry.owner_id == owner_id]
        if len(active_entries) >= self._capacity:
            raise StorybookError(
                f"The job queue is full (STORYBOOK_QUEUE_SIZE={self._capacity}). Retry later."
            )
        if len(owner_entries) >= MAX_JOBS_PER_OWNER and not is_background:
            raise StorybookError(
                f"You have {len(owner_entries)} active jobs and the limit is {MAX_JOBS_PER_OWNER}. "
                "Stop one or wait for it to finish."
            )
        current_round = min((entry.round_index for entry in active_entries), default=0)
        round_index = max((entry.round_index + 1 for entry in owner_entries), default=current_round)
        return _QueueEntry(job, owner_id, is_background, round_index)

    def _enqueue_entry(self, entry: _QueueEntry) -> None:
        self._pending_entries.append(entry)
        self._pending_entries.sort(key=lambda other: (other.is_background, other.round_index))

    def _update_queue(self) -> None:
        """Remove stopped jobs, and report each queue position that changed."""
        with self._queue_changed:
            for entry in [entry for entry in self._pending_entries if entry.job.stopped]:
                self._pending_entries.remove(entry)
                if not entry.thread:
                    entry.job.run()  # A stopped job skips its task and is marked done.
            for position, entry in enumerate(self._list_active_entries(is_background=False)):
                if position != entry.reported_position:
                    entry.reported_position = position
                    message = f"Waiting for the writer: {position} ahead of you"
                    entry.job.emit_event(
                        Progress(message if position else "Starting", phase="queue")
                    )
            self._queue_changed.notify_all()

    def _forward_loading_progress(self) -> None:
        """Report a background job's model download or load to the next job, which waits for it."""
        with self._queue_changed:
            entry = self._running_entry
            progress = entry.job.progress if entry and entry.is_background else None
            if progress and progress.phase in ("download", "load"):
                for next_entry in self._list_active_entries(is_background=False)[:1]:
                    next_entry.job.emit_event(progress)

    def _suspend_entry(self, entry: _QueueEntry) -> None:
        """Move the running `entry` to the end of the current round, and wait for its turn."""
        with self._queue_changed:
            if not (competing_entries := self._list_competing_entries(entry)):
                return
            owner_entries = [
                other
                for other in self._list_active_entries(is_background=False)
                if other.owner_id == entry.owner_id
            ]
            if entry not in owner_entries:  # It was stopped.
                return
            # The owner's later jobs stay behind this one, because they may change the same book.
            self._pending_entries = [e for e in self._pending_entries if e not in owner_entries]
            for round_index, other in enumerate(owner_entries, competing_entries[0].round_index):
                other.round_index = round_index
                self._enqueue_entry(other)
            self._running_entry = None
            self._start_thread()
            self._queue_changed.wait_for(lambda: entry not in self._pending_entries)

    def _start_thread(self) -> None:
        self._thread = threading.Thread(target=self._run_jobs, name="models", daemon=True)
        self._thread.start()

    def _run_jobs(self) -> None:
        """Run pending jobs, until there are none or another thread takes over the queue."""
        thread = threading.current_thread()
        while True:
            with self._queue_changed:
                if self._thread is not thread:  # This thread's job was stopped while suspended.
                    return
                if not self._pending_entries:
                    self._running_entry = self._thread = None
                    return
                self._running_entry = entry = self._pending_entries.pop(0)
                self._thread = entry.thread = entry.thread or thread
                self._update_queue()
            if entry.thread is not thread:
                return
            entry.job.run(_TimeSlicedTurn(self, entry) if self._is_preemptive else None)


class _TimeSlicedTurn:
    """Expires at once for a job that has not started, and after a time slice for one that has."""

    def __init__(self, scheduler: JobScheduler, entry: _QueueEntry) -> None:
        self._list_competing_entries = partial(scheduler._list_competing_entries, entry)
        self._suspend_entry = partial(scheduler._suspend_entry, entry)
        self._started_at = time.monotonic()
        self._slice_seconds: float | None = None

    def is_expired(self) -> bool:
        elapsed_seconds = time.monotonic() - self._started_at
        if self._slice_seconds is None:
            self._slice_seconds = min(elapsed_seconds * _TIME_SLICE_FACTOR, _MAX_TIME_SLICE_SECONDS)
        is_slice_over = elapsed_seconds >= self._slice_seconds
        return any(is_slice_over or not entry.thread for entry in self._list_competing_entries())

    def suspend(self) -> None:
        self._suspend_entry()
        raise_if_cancelled()
        self._started_at, self._slice_seconds = time.monotonic(), None
