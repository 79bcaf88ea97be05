"""Where a log's partitions come from."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import pairwise
from typing import TypeVar

import polars as pl

from eventlog._execution.projection import Partition, Schemas
from eventlog._execution.resources import Resources, map_parallel
from eventlog.frames.log_frames import CASES, Projection
from eventlog.frames.relational import KeyIndex
from eventlog.model.columns import CASE_INDEX

R = TypeVar("R")


class PartitionSource(ABC):
    """Provides at least one partition. Each holds whole cases, in the order of their ids."""

    schemas: Schemas
    has_side_outputs = False
    """Whether a projection may name the side outputs of `PartitionPlan`."""

    @abstractmethod
    def map(
        self, task: Callable[[Partition], R], projection: Projection, resources: Resources
    ) -> Iterator[R]:
        """Apply `task` to `projection` of each partition, and yield the results in order."""

    def build_lazy_frames(self, projection: Projection) -> dict[str, pl.LazyFrame] | None:
        """Return the whole log as plain Polars plans, if it is computed by one."""
        return None

    def verify(self) -> None:  # noqa: B027
        """Raise if the rows are no longer available."""

    def find_present(self, resources: Resources) -> datetime | None:
        """Return the present of the rows, unless the log's metadata has it."""
        return None

    def combine_present(self, side_outputs: Iterable[Partition]) -> datetime | None:
        """Return the present, given each partition's `LATEST_TIMES`."""
        raise NotImplementedError


class MemorySource(PartitionSource):
    """Partitions in memory. They may lack columns of `schemas` that are never read."""

    def __init__(self, partitions: Sequence[Partition], schemas: Schemas) -> None:
        self.partitions, self.schemas = partitions, schemas

    def map(
        self, task: Callable[[Partition], R], projection: Projection, resources: Resources
    ) -> Iterator[R]:
        return map_parallel(task, self.partitions)


def list_unindexed_columns(projection: Projection) -> dict[str, list[str]]:
    """Return the stored columns that `index_cases` needs to give `projection`, the cases first."""
    return {
        name: ["case_id", *(column for column in columns if column not in ("case_id", CASE_INDEX))]
        for name, columns in {CASES: (), **projection}.items()
    }


def index_cases(partition: Partition) -> Partition:
    """Add `CASE_INDEX` to frames that are sorted by `case_id`."""
    lookup = KeyIndex(partition[CASES], "case_id")
    return {
        name: rows.with_row_index(CASE_INDEX) if name == CASES else lookup.join(rows, CASE_INDEX)
        for name, rows in partition.items()
    }


def split_partition(partition: Partition, row_count: int) -> Iterator[Partition]:
    """Split a partition between cases, so that no frame has many more than `row_count` rows."""
    samples = (rows["case_id"].gather_every(row_count, row_count) for rows in partition.values())
    boundaries = pl.concat(samples).unique().sort()
    offsets = (
        pairwise([0, *rows["case_id"].search_sorted(boundaries, "left"), rows.height])
        for rows in partition.values()
    )
    for ranges in zip(*offsets, strict=True):
        yield {
            name: rows[start:end]
            for (name, rows), (start, end) in zip(partition.items(), ranges, strict=True)
        }
