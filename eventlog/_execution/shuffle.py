"""Splits frames into partitions of cases: in memory if they fit, else through scratch files."""

from __future__ import annotations

import math
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, TypeVar

import polars as pl

from eventlog._execution import polars_compat
from eventlog._execution.projection import Partition
from eventlog._execution.resources import Resources, map_parallel
from eventlog._execution.routing import (
    PARTITION,
    KeyRange,
    ParentRouter,
    RangeRouter,
    Router,
    choose_boundaries,
)
from eventlog._execution.scratch import create_scratch_directory
from eventlog.compiler.scope import ParentKey, PartitionKey
from eventlog.errors import DataError
from eventlog.frames.kernels import split_rows

R = TypeVar("R")
MIN_BYTES_PER_ROW = 20
PARTITIONS_PER_SLICE = 4
"""A remote task reads as many rows as this many partitions have."""


class Input(NamedTuple):
    """Rows to partition: `build(table)`, where `build` treats each row independently.

    Inputs with the same `table` share one scan of it.
    """

    table: pl.LazyFrame
    key: PartitionKey
    build: Callable[[pl.LazyFrame], pl.LazyFrame]


Fragments = Mapping[str, Sequence[pl.DataFrame | Path]]
"""The pieces of each input that belong to one partition."""


def map_partitions(
    inputs: Mapping[str, Input],
    task: Callable[[Partition, KeyRange], R],
    resources: Resources,
    *,
    scans_locally: bool = False,
) -> Iterator[R]:
    """Apply `task` to each partition of `inputs`, in the order of the case ids.

    The keys of the first input set the boundaries, and a parent must precede its children. Rows
    keep their order within a partition.
    """
    plans = _build_plans(inputs)
    schemas = {name: plan.collect_schema() for name, plan in plans.items()}
    batches = None
    if (
        resources.executor is None
        and _count_known_rows(inputs) * MIN_BYTES_PER_ROW <= resources.memory
    ):
        batches = polars_compat.collect_within_limit(plans, resources.memory)
    run = partial(_run_task, task, schemas)
    if batches is not None:
        yield from resources.map(
            run, _consume(*_split_in_memory(inputs, batches, schemas, resources))
        )
        return
    with create_scratch_directory(resources.scratch) as directory:
        scan_resources = replace(resources, executor=None) if scans_locally else resources
        yield from resources.map(
            run, _consume(*_split_to_disk(inputs, schemas, directory, scan_resources))
        )


def _build_plans(inputs: Mapping[str, Input]) -> dict[str, pl.LazyFrame]:
    plans: dict[str, pl.LazyFrame] = {}
    for group in _group_by_table(inputs):
        table = next(iter(group.values())).table
        shared = table.cache() if len(group) > 1 else table
        plans |= {name: each.build(shared) for name, each in group.items()}
    return {name: plans[name] for name in inputs}


def _group_by_table(inputs: Mapping[str, Input]) -> list[dict[str, Input]]:
    groups: dict[int, dict[str, Input]] = {}
    for name, each in inputs.items():
        groups.setdefault(id(each.table), {})[name] = each
    return [*groups.values()]


def _count_rows(rows: pl.LazyFrame) -> int:
    return int(rows.select(pl.len()).collect().item())


def _count_known_rows(inputs: Mapping[str, Input]) -> int:
    """Return the rows of the Parquet tables, whose metadata has the count."""
    tables = (next(iter(group.values())).table for group in _group_by_table(inputs))
    return sum(_count_rows(table) for table in tables if polars_compat.is_sliceable(table))


def _create_router(
    key: PartitionKey,
    boundaries: pl.Series,
    partitions: Sequence[Fragments],
    schemas: Mapping[str, pl.Schema],
) -> Router:
    if not isinstance(key, ParentKey):
        return RangeRouter(key, boundaries)

    def read_parent_keys() -> Iterator[pl.Series]:
        for fragments in partitions:
            parents = _scan_fragments(fragments[key.table], schemas[key.table])
            yield parents.select(key.to).collect(engine="in-memory").to_series().drop_nulls()

    return ParentRouter(key.key, read_parent_keys)


def _split_in_memory(
    inputs: Mapping[str, Input],
    batches: dict[str, list[pl.DataFrame]],
    schemas: Mapping[str, pl.Schema],
    resources: Resources,
) -> tuple[list[Fragments], pl.Series]:
    row_count = sum(batch.height for each in batches.values() for batch in each)
    if row_count <= resources.part_rows:
        return [batches], pl.Series()
    partition_count = math.ceil(row_count / resources.part_rows)
    # A last round that kept one thread busy would leave the others idle.
    partition_count += -partition_count % pl.thread_pool_size()
    first_name, first = next(iter(inputs.items()))
    assert isinstance(first.key, pl.Expr)
    keys = _scan_fragments(batches[first_name], schemas[first_name]).select(first.key)
    boundaries = choose_boundaries(keys, sum(map(len, batches[first_name])), partition_count)
    partitions = [
        {name: list[pl.DataFrame]() for name in inputs} for _ in range(len(boundaries) + 1)
    ]
    for name, each in inputs.items():
        router, remaining = (
            _create_router(each.key, boundaries, partitions, schemas),
            batches.pop(name),
        )
        for pieces in map_parallel(partial(_split_batch, router), _release_each(remaining)):
            for index, piece in pieces:
                partitions[index][name].append(piece)
    return [*partitions], boundaries


def _release_each(batches: list[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    while batches:
        yield batches.pop(0)


def _split_batch(router: Router, batch: pl.DataFrame) -> list[tuple[int, pl.DataFrame]]:
    routed = router.route(batch.lazy()).collect(engine="in-memory")
    return [*split_rows(routed.drop(PARTITION), routed[PARTITION])]


def _split_to_disk(
    inputs: Mapping[str, Input],
    schemas: Mapping[str, pl.Schema],
    directory: Path,
    resources: Resources,
) -> tuple[list[Fragments], pl.Series]:
    groups = _group_by_table(inputs)
    row_counts = [_count_rows(next(iter(group.values())).table) for group in groups]
    first = next(iter(inputs.values()))
    assert isinstance(first.key, pl.Expr)
    keys = first.build(first.table).select(first.key)
    boundaries = choose_boundaries(
        keys, row_counts[0], math.ceil(max(sum(row_counts), 1) / resources.part_rows)
    )
    partitions = [{name: list[Path]() for name in inputs} for _ in range(len(boundaries) + 1)]
    for group, row_count in zip(groups, row_counts, strict=True):
        routers = {
            n: _create_router(each.key, boundaries, partitions, schemas)
            for n, each in group.items()
        }
        slices = [next(iter(group.values())).table]
        if resources.executor is not None:
            for router in routers.values():
                if isinstance(router, ParentRouter):
                    router.save_index(directory / uuid.uuid4().hex)
            if polars_compat.is_sliceable(slices[0]):
                length = resources.part_rows * PARTITIONS_PER_SLICE
                slices = [slices[0].slice(offset, length) for offset in range(0, row_count, length)]
        builders = {name: (each.build, routers[name]) for name, each in group.items()}
        for written in resources.map(partial(_write_partitions, builders, directory), slices):
            for name, target in written.items():
                for path in sorted(target.glob("*/*")):
                    partitions[int(path.parent.name.rpartition("=")[2])][name].append(path)
    return [*partitions], boundaries


def _write_partitions(
    builders: Mapping[str, tuple[Callable[[pl.LazyFrame], pl.LazyFrame], Router]],
    directory: Path,
    table: pl.LazyFrame,
) -> dict[str, Path]:
    # With new names, a task that is run again never reads the files of its failed attempt.
    targets = {name: directory / uuid.uuid4().hex for name in builders}
    shared = table.cache() if len(builders) > 1 else table
    try:
        pl.collect_all(
            polars_compat.sink_partitioned(router.route(build(shared)), PARTITION, targets[name])
            for name, (build, router) in builders.items()
        )
    except FileNotFoundError:
        raise
    except OSError as error:
        raise DataError(
            f"Cannot write scratch files in {directory.parent}: {error}. Free some disk space, "
            "or choose another directory with log.using(scratch=...) or TMPDIR."
        ) from error
    return targets


def _consume(
    partitions: list[Fragments], boundaries: pl.Series
) -> Iterator[tuple[Fragments, KeyRange]]:
    """Yield each partition and release it, so that its memory is freed when its task ends."""
    for bounds in pairwise([None, *boundaries, None]):
        yield partitions.pop(0), KeyRange(*bounds)


def _scan_fragments(fragments: Sequence[pl.DataFrame | Path], schema: pl.Schema) -> pl.LazyFrame:
    if paths := [fragment for fragment in fragments if isinstance(fragment, Path)]:
        return pl.scan_ipc(paths, glob=False, hive_partitioning=False)
    frames = [fragment for fragment in fragments if isinstance(fragment, pl.DataFrame)]
    return pl.concat(frames or [schema.to_frame()]).lazy()


def _run_task(
    task: Callable[[Partition, KeyRange], R],
    schemas: Mapping[str, pl.Schema],
    item: tuple[Fragments, KeyRange],
) -> R:
    fragments, key_range = item
    partition = {
        name: _scan_fragments(fragments[name], schema).collect(engine="in-memory").rechunk()
        for name, schema in schemas.items()
    }
    return task(partition, key_range)
