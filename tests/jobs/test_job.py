import time

import pytest

from storybook import Job, StorybookError
from storybook.events import Notice
from storybook.jobs.context import emit_event, raise_if_cancelled


def wait_for_cancellation():
    while True:
        raise_if_cancelled()
        time.sleep(0.005)


def test_job_yields_events_and_returns_result():
    job = Job(lambda: emit_event(Notice("Warning.")) or 42).start_thread("test")
    assert (list(job), job.result()) == ([Notice("Warning.")], 42)


def test_result_raises_task_error():
    with pytest.raises(ZeroDivisionError):
        Job(lambda: 1 / 0).start_thread("test").result()


def test_closing_batches_leaves_job_running():
    job = Job(wait_for_cancellation).start_thread("test")
    batches = job.iterate_batches()
    next(batches)
    batches.close()
    assert not job.stopped
    job.stop()
    with pytest.raises(StorybookError, match="stopped before it had a result"):
        job.result()
