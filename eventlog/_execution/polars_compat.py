"""Every call that Polars marks as unstable. A new Polars version can break only this module."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import polars as pl
from polars.io.plugins import register_io_source


def scan_batches(
    compute_batches: Callable[[Sequence[str]], Iterable[pl.DataFrame]], schema: pl.Schema
) -> pl.LazyFrame:
    """Return a lazy frame over a function that is told which columns the query reads."""

    def generate(
        columns: list[str] | None, predicate: pl.Expr | None, limit: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        columns = schema.names() if columns is None else columns
        for batch in compute_batches(columns):
            if limit is not None:
                batch = batch.head(limit)
                limit -= batch.height
            yield (batch if predicate is None else batch.filter(predicate))[columns]
            if limit == 0:
                return

    return register_io_source(generate, schema=schema, is_pure=True, explain_name="eventlog")


def collect_within_limit(
    plans: Mapping[str, pl.LazyFrame], max_bytes: int
) -> dict[str, list[pl.DataFrame]] | None:
    """Return the batches of each plan, or None as soon as they exceed `max_bytes` together."""
    batches = {name: list[pl.DataFrame]() for name in plans}
    sizes: list[int] = []

    def append_batch(name: str, batch: pl.DataFrame) -> None:
        batches[name].append(batch)
        # Polars counts the bytes of a string, and not the view that points to them.
        sizes.append(
            int(batch.estimated_size()) + 12 * batch.height * batch.dtypes.count(pl.String())
        )
        # A sink that returns True would stop only itself.
        if sum(sizes) > max_bytes:
            raise _LimitExceededError

    with suppress(_LimitExceededError):
        pl.collect_all(
            p.sink_batches(partial(append_batch, n), lazy=True) for n, p in plans.items()
        )
        return batches
    return None


class _LimitExceededError(Exception):
    pass


def sink_partitioned(rows: pl.LazyFrame, key: str, directory: Path) -> pl.LazyFrame:
    """Return a plan that writes the rows of each value of `key` to `directory/KEY=VALUE/`."""
    target = pl.PartitionBy(directory, key=key, include_key=False, approximate_bytes_per_file=None)
    return rows.sink_ipc(target, compression="lz4", record_batch_size=16_384, mkdir=True, lazy=True)


def is_sliceable(rows: pl.LazyFrame) -> bool:
    """Return whether a slice reaches a Parquet reader. The answer affects only speed."""
    plan = rows.slice(1, 1).explain()
    return plan.count("SCAN") == 1 and "SLICE: Positive" in plan.partition("Parquet SCAN")[2]


def attach_time_zone(rows: pl.LazyFrame, time_zone: str) -> pl.LazyFrame:
    """Return `rows` as a subclass that tells the spreadsheet writers which zone to show.

    Polars frames have no metadata, and most of their methods return the caller's class.
    """
    if time_zone == "UTC":
        return rows
    zoned: pl.LazyFrame = _create_zoned_class(pl.LazyFrame, time_zone)()
    return zoned.pipe_with_schema(lambda *_: rows)


def get_time_zone(frame: object) -> str | None:
    return getattr(frame, "display_time_zone", None)


@cache
def _create_zoned_class(base: Any, time_zone: str) -> Any:
    def collect(frame: pl.LazyFrame, **options: Any) -> Any:
        result = pl.LazyFrame.collect(frame, **options)
        is_frame = isinstance(result, pl.DataFrame)
        return _create_zoned_class(pl.DataFrame, time_zone)(result) if is_frame else result

    members = {
        "display_time_zone": time_zone,
        "__reduce__": lambda frame: (base, (), frame.__getstate__()),
    }
    return type(
        base.__name__, (base,), members | ({"collect": collect} if base is pl.LazyFrame else {})
    )
