"""Where partitions run, and how much memory they may use."""

from __future__ import annotations

import gc
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from threading import current_thread
from typing import Any, TypeVar

import polars as pl

from eventlog.errors import DeclarationError

T = TypeVar("T")
R = TypeVar("R")
THREAD_PREFIX = "eventlog"
MAX_PENDING_REMOTE_TASKS = 64


@dataclass(frozen=True)
class Resources:
    """The arguments of `EventLog.using`."""

    executor: Executor | None = None
    scratch: Path | None = None
    part_rows: int = 1_000_000
    memory: int = 1_300_000_000

    def with_options(
        self,
        executor: Any,
        scratch: str | PathLike[str] | None,
        memory: int | None,
        part_rows: int | None,
    ) -> Resources:
        """Return these resources with each argument that is not None."""
        if isinstance(executor, ProcessPoolExecutor):
            raise DeclarationError(
                "executor: a ProcessPoolExecutor is not supported, since one process already uses "
                "all cores. Leave it out, or pass a Dask client to use several machines."
            )
        if executor is not None and scratch is None and self.scratch is None:
            raise DeclarationError(
                "executor needs scratch=, a directory that all workers can access."
            )
        if part_rows is not None and part_rows < 1:
            raise DeclarationError(f"part_rows must be at least 1, got {part_rows}.")
        options: dict[str, Any] = {
            "executor": executor.get_executor(pure=False)
            if hasattr(executor, "get_executor")
            else executor,
            "scratch": None if scratch is None else Path(scratch).absolute(),
            "memory": memory,
            "part_rows": part_rows,
        }
        return replace(
            self, **{name: value for name, value in options.items() if value is not None}
        )

    def map(self, function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """Apply `function` to each item on the executor, and yield the results in order."""
        if self.executor is None:
            return map_parallel(function, items)
        remote = partial(_call_without_gc, function)
        return _map_ordered(self.executor, remote, items, MAX_PENDING_REMOTE_TASKS)


def map_parallel(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Apply `function` to each item on this machine's cores, and yield the results in order."""
    items = iter(items)
    first_items = deque(islice(items, 2))
    if len(first_items) < 2:
        yield from map(function, first_items)
        return
    thread_count = pl.thread_pool_size()
    executor = ThreadPoolExecutor(thread_count, THREAD_PREFIX)
    try:
        remaining = chain((first_items.popleft() for _ in range(2)), items)
        yield from _map_ordered(executor, function, remaining, thread_count)
    finally:
        # The garbage collector may close an abandoned generator on one of the pool's own threads.
        executor.shutdown(wait=not current_thread().name.startswith(THREAD_PREFIX))


def _map_ordered(
    executor: Executor, function: Callable[[T], R], items: Iterable[T], max_pending: int
) -> Iterator[R]:
    """Unlike `Executor.map`, this submits only a few items ahead, which bounds the memory."""
    pending: deque[Future[R]] = deque()
    with ExitStack() as stack:
        stack.callback(lambda: [future.cancel() for future in pending])
        for item in items:
            pending.append(executor.submit(function, item))
            del item
            if len(pending) > max_pending:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def _call_without_gc(function: Callable[[T], R], item: T) -> R:
    """Before Python 3.11.9, a collection in Dask's profiler can deadlock with a thread that Polars
    starts (CPython's gh-106883)."""
    if sys.version_info >= (3, 11, 9) or not gc.isenabled():
        return function(item)
    gc.disable()
    try:
        return function(item)
    finally:
        gc.enable()
