"""Joins and sorts that take a `DataFrame` or a `LazyFrame`.

The executor runs the plan eagerly on each partition, where these use the rows' actual keys to
avoid hashing. `log.plan()` runs the same plan lazily, where they are the plain Polars operations.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Generic, TypeVar

import polars as pl

from eventlog.frames import kernels

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)
MAX_SLOTS_PER_KEY = 16
"""Integer keys count as dense while their range is at most this multiple of their count."""


class KeyIndex(Generic[Frame]):
    """Finds the rows of a frame by the values of its key column."""

    def __init__(self, frame: Frame, key: str) -> None:
        self.frame: Frame = frame.select(key)
        self.key = key

    def join(self, rows: Frame, index_column: str) -> Frame:
        """Left-join `rows` on the key, and add the matching row's index as `index_column`."""
        if isinstance(rows, pl.DataFrame) and self.is_unique:
            return rows.with_columns(self._find(rows[self.key]).alias(index_column))
        indexed = self.frame.with_row_index(index_column)
        return rows.join(indexed, self.key, "left", maintain_order="left_right")

    @cached_property
    def _keys(self) -> pl.Series:
        assert isinstance(self.frame, pl.DataFrame)
        return self.frame.to_series()

    @cached_property
    def is_unique(self) -> bool:
        """Whether the keys are known to be unique and not null."""
        if isinstance(self.frame, pl.LazyFrame) or self._keys.has_nulls():
            return False
        if self._dense_map is not None:
            return len(self._dense_map) == len(self._keys)
        if self._is_increasing:
            return True
        if self._keys.dtype.is_integer():
            return is_increasing(self._keys.gather(self._sort_order))
        return self._keys.n_unique() == len(self._keys)

    @cached_property
    def _is_increasing(self) -> bool:
        return is_increasing(self._keys)

    @cached_property
    def _sort_order(self) -> pl.Series:
        return kernels.argsort(self._keys.to_frame()).indices

    @cached_property
    def _dense_map(self) -> kernels.DenseMap | None:
        if not self._keys.dtype.is_integer():
            return None
        low, high = self._keys.min(), self._keys.max()
        if not (
            isinstance(low, int) and isinstance(high, int) and is_dense(low, high, len(self._keys))
        ):
            return None
        dense_map = kernels.DenseMap(low, high, len(self._keys))
        dense_map.insert(self._keys, pl.int_range(len(self._keys), dtype=pl.UInt32, eager=True))
        return dense_map

    def _find(self, keys: pl.Series) -> pl.Series:
        known = self._keys
        if self._dense_map is not None:
            return self._dense_map.get(keys).cast(pl.UInt32)
        if known.is_empty() or keys.is_empty() or not known.dtype.is_integer():
            return self._find_by_hash(keys)
        keys = keys.cast(known.dtype, strict=False)
        ordered = known if self._is_increasing else known.gather(self._sort_order)
        positions = ordered.search_sorted(keys).clip(upper_bound=len(known) - 1)
        is_match = ordered.gather(positions).eq_missing(keys)
        indices = positions if self._is_increasing else self._sort_order.gather(positions)
        return indices if is_match.all() else indices.set(~is_match, None)

    def _find_by_hash(self, keys: pl.Series) -> pl.Series:
        # Rows with one key are often adjacent, and then only the first needs to be hashed.
        is_new = keys.ne_missing(keys.shift()) | (pl.int_range(len(keys), eager=True) == 0)
        indexed = self._keys.to_frame().with_row_index("__index")
        runs = keys.filter(is_new).to_frame().join(indexed, self.key, "left", maintain_order="left")
        return runs["__index"].gather(is_new.cum_sum() - 1)


def is_dense(low: int, high: int, count: int) -> bool:
    return high - low < MAX_SLOTS_PER_KEY * count and max(-low, high) < 2**62


def drop_null_rows(rows: Frame, columns: Sequence[str]) -> Frame:
    """`drop_nulls`, without a copy if there are none."""
    if isinstance(rows, pl.DataFrame) and not any(rows[name].has_nulls() for name in columns):
        return rows
    return rows.drop_nulls(columns)


def is_increasing(values: pl.Series) -> bool:
    """Return whether each value is greater than the previous one."""
    if values.has_nulls() or values.dtype.is_nested():
        return False
    return bool((values[1:] > values[:-1]).all())


def gather_columns(rows: Frame, index_column: str, source: Frame, columns: Sequence[str]) -> Frame:
    """Add `columns` of `source` to `rows`, from the row that `index_column` refers to."""
    if not columns:
        return rows
    if isinstance(rows, pl.DataFrame):
        return rows.hstack(source[[*columns]][rows[index_column]])
    indexed = source.select(*columns).with_row_index(index_column)
    return rows.join(indexed, index_column, "left", maintain_order="left")


def sort_rows(
    rows: Frame,
    keys: Sequence[str],
    columns: Sequence[str] | None = None,
    *,
    unique_by: Sequence[str] | None = None,
) -> Frame:
    """Sort `rows` stably by `keys`, and keep `columns` (by default all).

    With `unique_by`, rows with equal keys are sorted by those columns, and only the first stays.
    """
    selected: list[str] = list(rows.collect_schema() if columns is None else columns)
    if isinstance(rows, pl.LazyFrame):
        ordered = rows.sort(*keys, *(unique_by or ()), maintain_order=True)
        if unique_by is not None:
            ordered = ordered.unique(keys, keep="first", maintain_order=True)
        return ordered.select(*selected)
    tie_breakers = rows.select(unique_by) if unique_by else None
    indices, ties = kernels.argsort(rows.select(keys), tie_breakers)
    if unique_by is not None and len(ties):
        indices = indices.filter(~kernels.mark_indices([ties], len(indices)))
    return rows.select(selected).rechunk()[indices]


def rank_rows(rows: Frame, keys: Sequence[str], rank_column: str) -> Frame:
    """Add a column that orders `rows` by `keys`. Rows with equal keys have equal values."""
    if isinstance(rows, pl.LazyFrame):
        return rows.with_columns(pl.struct(keys).rank("min").alias(rank_column))
    order = kernels.argsort(rows.select(keys))
    ranks = pl.int_range(rows.height, dtype=pl.UInt32, eager=True)
    if len(order.ties):
        ranks = ranks.scatter(order.ties, 0).cum_max()
    return rows.with_columns(kernels.scatter(ranks, order.indices).alias(rank_column))


def to_same_kind(plan: pl.LazyFrame, example: Frame) -> Frame:
    """Return `plan`, collected if `example` is a `DataFrame`."""
    if isinstance(example, pl.DataFrame):
        return plan.collect(engine="in-memory")
    return plan


def map_frame(
    rows: Frame, function: Callable[[pl.DataFrame], pl.DataFrame], schema: pl.Schema | None = None
) -> Frame:
    """Apply an eager `function` to all of `rows`. `schema` is that of its result, if it differs."""
    if isinstance(rows, pl.DataFrame):
        return function(rows)
    return rows.map_batches(function, schema=schema)
