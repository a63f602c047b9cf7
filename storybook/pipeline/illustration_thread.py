"""Runs the illustrator on a second thread while the writer generates later pages."""

import contextvars
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Self

from storybook.illustrator.interface import IllustrationRequest, IllustrationResult

DrawFunction = Callable[[Iterable[IllustrationRequest]], Iterator[IllustrationResult]]


class IllustrationThread:
    """Calls `draw` on its own thread, and returns the results to the caller in request order."""

    def __init__(self, draw: DrawFunction) -> None:
        # None marks the end of each queue.
        self._requests: queue.SimpleQueue[IllustrationRequest | None] = queue.SimpleQueue()
        self._results: queue.SimpleQueue[IllustrationResult | None] = queue.SimpleQueue()
        self._is_closed = self._is_paused = False
        self._is_drawing = True  # `draw` loads the model before it takes a request.
        self._state_changed = threading.Condition()
        self._executor = ThreadPoolExecutor(1, thread_name_prefix="illustration")
        # The copied context gives the thread the current job, for progress and cancellation.
        self._future = self._executor.submit(
            contextvars.copy_context().run, self._draw_requests, draw
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._is_closed = True
        self._requests.put(None)
        self._executor.shutdown()

    def submit(self, request: IllustrationRequest) -> None:
        self._requests.put(request)

    @contextmanager
    def pause(self) -> Iterator[None]:
        """Wait for the current illustration, and start no other until the block ends."""
        with self._state_changed:
            self._is_paused = True
            self._state_changed.wait_for(lambda: not self._is_drawing)
        try:
            yield
        finally:
            with self._state_changed:
                self._is_paused = False
                self._state_changed.notify_all()

    def get_completed(self) -> Iterator[IllustrationResult]:
        """Yield the results that are available without blocking."""
        while not self._results.empty():
            if (result := self._results.get()) is None:
                self._results.put(None)
                return
            yield result

    def wait_for_remaining(self) -> Iterator[IllustrationResult]:
        """Yield all remaining results, then raise any exception that ended the thread."""
        self._requests.put(None)
        yield from iter(self._results.get, None)
        self._future.result()

    def _draw_requests(self, draw: DrawFunction) -> None:
        try:
            for result in draw(self._iterate_requests()):
                self._results.put(result)
        finally:
            self._mark_idle()
            self._results.put(None)

    def _iterate_requests(self) -> Iterator[IllustrationRequest]:
        self._mark_idle()
        while (request := self._requests.get()) and not self._is_closed:
            with self._state_changed:
                self._state_changed.wait_for(lambda: not self._is_paused)
                self._is_drawing = True
            yield request
            self._mark_idle()

    def _mark_idle(self) -> None:
        with self._state_changed:
            self._is_drawing = False
            self._state_changed.notify_all()
