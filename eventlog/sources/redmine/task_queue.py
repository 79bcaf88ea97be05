"""Concurrent requests with backpressure and a progress bar. It knows no tracker."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from multiprocessing.pool import AsyncResult, Pool
from typing import Any

POLL_SECONDS = 0.2


class TaskQueue:
    """Runs tasks in `pool`, and advances `progress_bar` by one for each finished task."""

    def __init__(self, pool: Pool, progress_bar: Any) -> None:
        self._pool, self._progress_bar = pool, progress_bar
        self._results: deque[AsyncResult[None]] = deque()

    def submit(self, task: Callable[..., None], *arguments: Any) -> None:
        self._results.append(self._pool.apply_async(task, arguments))

    def wait_until_remaining(self, task_count: int) -> None:
        """Wait for all but the last `task_count` tasks, and raise the first one's error."""
        while len(self._results) > task_count:
            result = self._results.popleft()
            # With the signal handler that Polars installs, Ctrl-C ends only a wait with a timeout.
            while not result.ready():
                result.wait(POLL_SECONDS)
            result.get()
            self._progress_bar.update()
