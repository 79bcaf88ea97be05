"""Assigns each row to a partition: by its case id, or by that of its parent row."""

from __future__ import annotations

import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from eventlog.frames.kernels import DenseMap
from eventlog.frames.relational import is_dense, is_increasing, sort_rows

PARTITION, PARTITION_TYPE = "__partition", pl.UInt16()
MAX_PARTITIONS = 2**16 - 1
SAMPLES_PER_PARTITION = 64
MAX_COMPARISONS = 8


class Router(ABC):
    """Finds the partition of each row by its `key`. A row without a case goes to the first."""

    key: pl.Expr
    repeats: pl.DataFrame | None = None
    """Each further `PARTITION` of a `key` that belongs to several."""

    @abstractmethod
    def find_partitions(self, keys: pl.Series) -> pl.Series: ...

    def route(self, rows: pl.LazyFrame) -> pl.LazyFrame:
        """Add `PARTITION`, with one copy of a row for each of its partitions."""
        partition = self.key.map_batches(self.find_partitions, PARTITION_TYPE, is_elementwise=True)
        routed = rows.with_columns(partition.alias(PARTITION))
        if self.repeats is None:
            return routed
        repeats = self.repeats.lazy().group_by(__key="key").agg(__further=PARTITION)
        joined = routed.with_columns(__key=self.key).join(
            repeats, "__key", "left", maintain_order="left"
        )
        partitions = pl.concat_list(PARTITION, pl.col("__further").fill_null([]))
        return joined.with_columns(partitions).explode(PARTITION).drop("__key", "__further")


class KeyRange(NamedTuple):
    """The case ids of a partition: from `low`, and below `high`. None is no bound."""

    low: Any = None
    high: Any = None

    def contains_all(self, keys: pl.Series) -> bool:
        if keys.null_count() == len(keys):
            return True
        is_above = self.low is None or keys.min() >= self.low
        return bool(is_above and (self.high is None or keys.max() < self.high))


def choose_boundaries(keys: pl.LazyFrame, key_count: int, partition_count: int) -> pl.Series:
    """Return the keys that split the cases into about equal partitions."""
    partition_count = min(partition_count, MAX_PARTITIONS)
    step = max(key_count // (partition_count * SAMPLES_PER_PARTITION), 1)
    sample = keys.gather_every(step).collect().to_series().drop_nulls().sort()
    if sample.is_empty():
        return sample
    positions = pl.int_range(1, partition_count, eager=True) * len(sample) // partition_count
    return sample.gather(positions).unique(maintain_order=True)


class RangeRouter(Router):
    def __init__(self, key: pl.Expr, boundaries: pl.Series) -> None:
        self.key, self.boundaries = key, boundaries

    def find_partitions(self, keys: pl.Series) -> pl.Series:
        keys = keys.cast(self.boundaries.dtype, strict=False)
        # A batch mostly spans few partitions, and then comparisons are faster than a search.
        first, last = self.boundaries.search_sorted(
            pl.Series([keys.min(), keys.max()], dtype=keys.dtype), "right"
        )
        if last - first > MAX_COMPARISONS:
            return self.boundaries.search_sorted(keys, "right").cast(PARTITION_TYPE)
        partitions = pl.repeat(first, len(keys), dtype=PARTITION_TYPE, eager=True)
        for index in range(first, last):
            partitions += (keys >= self.boundaries[index : index + 1]).cast(PARTITION_TYPE)
        return partitions.set(keys.is_null(), 0) if keys.has_nulls() else partitions


class ParentRouter(Router):
    """Routes rows by an index of their parents' keys: an array if dense, else a sorted list.

    Args:
        key: The child's reference to its parent.
        read_parent_keys: Yields the keys of each partition's parent rows, without nulls.
    """

    def __init__(self, key: pl.Expr, read_parent_keys: Callable[[], Iterator[pl.Series]]) -> None:
        def read_entries() -> Iterator[pl.DataFrame]:
            for index, keys in enumerate(read_parent_keys()):
                yield keys.to_frame("key").with_columns(
                    pl.lit(index, PARTITION_TYPE).alias(PARTITION)
                )

        extents = [(keys.min(), keys.max(), len(keys)) for keys in read_parent_keys()]
        totals = pl.DataFrame(
            extents, dict.fromkeys(["low", "high", "count"], pl.Int64), orient="row"
        )
        low, high, count = totals.select(pl.min("low"), pl.max("high"), pl.sum("count")).row(0)
        self.key = key
        self.index: DenseMap | pl.DataFrame | Path
        if count and is_dense(low, high, count):
            self.index = DenseMap(low, high, len(extents))
            for index, keys in enumerate(read_parent_keys()):
                self.index.insert(keys, index)
            is_unique = len(self.index) == count
        else:
            self.index = sort_rows(pl.concat(read_entries()), ["key"])
            is_unique = is_increasing(self.index["key"])
        if not is_unique:
            # The children of a repeated key must reach every partition that has it.
            others = (
                e.filter(self.find_partitions(e["key"]) != e[PARTITION]) for e in read_entries()
            )
            self.repeats = pl.concat(others).unique()

    def save_index(self, path: Path) -> None:
        """Move the index to a file, so that it is not sent with each task."""
        path.write_bytes(pickle.dumps(self.index))
        self.index = path

    def find_partitions(self, keys: pl.Series) -> pl.Series:
        if isinstance(self.index, Path):
            self.index = pickle.loads(self.index.read_bytes())
        if isinstance(self.index, DenseMap):
            partitions = self.index.get(keys)
        else:
            assert isinstance(self.index, pl.DataFrame)
            positions = self.index["key"].set_sorted().search_sorted(keys)
            partitions = self.index[PARTITION].gather(positions, null_on_oob=True)
        return partitions.cast(PARTITION_TYPE).fill_null(0)
