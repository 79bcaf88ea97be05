"""Saved logs: one Parquet file for each frame of each partition."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

import polars as pl
from pydantic import ValidationError

from eventlog._execution.partition_sources import (
    PartitionSource,
    index_cases,
    list_unindexed_columns,
    split_partition,
)
from eventlog._execution.pipeline import Pipeline
from eventlog._execution.projection import Partition
from eventlog._execution.resources import Resources
from eventlog.errors import StoreError
from eventlog.frames.intervals import HISTORY_SCHEMA, HISTORY_START, LAST_ROW_TIME, TRACKS_DONE
from eventlog.frames.log_frames import CASES, EVENTS, LogFrames, Projection
from eventlog.frames.present import find_present, select_latest_times
from eventlog.frames.spans import SPAN_SCHEMA
from eventlog.frames.steps import UPDATE_SPANS, Step
from eventlog.io import store
from eventlog.model.columns import CANCELLED, CASE_INDEX
from eventlog.model.metadata import LogMetadata

R = TypeVar("R")
KIND = "log"
ROWS_PER_FILE = 2_000_000
EXTENTS = "extents"
"""The stored table with the history columns of the cases. It has the same rows."""
EXTENT_NAMES = {HISTORY_START: "since", LAST_ROW_TIME: "last", TRACKS_DONE: "tracks_done"}


def write_log(pipeline: Pipeline, metadata: LogMetadata, directory: Path) -> None:
    stored = {
        name: [column for column in schema if column not in SPAN_SCHEMA]
        for name, schema in pipeline.schemas.items()
    }
    with store.open_writer(directory, KIND) as writer:
        job = pipeline.select(stored).then(partial(_write_partition, writer.data))
        results, present = pipeline.run_with_present(job, metadata.present)
        files = [each for partition in results for each in partition]
        # The log that a pseudonymised one replaces may name people, so it is removed at once.
        writer.commit(
            {name: [each[name] for each in files] for name in files[0]},
            metadata.model_copy(update={"present": present}).model_dump(mode="json"),
            keep_last=not metadata.pseudonymous,
        )


def _write_partition(data_directory: Path, partition: Partition) -> list[dict[str, str]]:
    tables = {name: rows.drop(CASE_INDEX) for name, rows in partition.items()}
    if HISTORY_START in tables[CASES]:
        tables[EXTENTS] = tables[CASES].select("case_id", *EXTENT_NAMES).rename(EXTENT_NAMES)
        tables[CASES] = tables[CASES].drop(EXTENT_NAMES)
    return [
        {name: store.write_file(data_directory, rows) for name, rows in piece.items()}
        for piece in split_partition(tables, ROWS_PER_FILE)
    ]


class SavedSource(PartitionSource):
    def __init__(self, paths: Mapping[str, Sequence[Path]]) -> None:
        self.paths = paths
        schemas = {name: self._scan(name, 0).collect_schema() for name in paths if name != EXTENTS}
        schemas[CASES].update({**(HISTORY_SCHEMA if EXTENTS in paths else {}), **SPAN_SCHEMA})
        self.schemas = {n: pl.Schema({**s, CASE_INDEX: pl.UInt32()}) for n, s in schemas.items()}

    def verify(self) -> None:
        for path in (path for paths in self.paths.values() for path in paths if not path.exists()):
            raise StoreError(f"{path.parents[1]} was saved over or lost a file. Load it again.")

    def map(
        self, task: Callable[[Partition], R], projection: Projection, resources: Resources
    ) -> Iterator[R]:
        columns = list_unindexed_columns(projection)
        return resources.map(
            lambda index: task(self._read(columns, index)), range(len(self.paths[CASES]))
        )

    def _read(self, projection: Projection, index: int) -> Partition:
        frames = {name: self._scan(name, index) for name in projection}
        if not EXTENT_NAMES.keys().isdisjoint(projection[CASES]):
            extents = self._scan(EXTENTS, index).select(**EXTENT_NAMES)
            frames[CASES] = pl.concat([frames[CASES], extents], how="horizontal")
        try:
            return index_cases(
                {n: frames[n].select(*columns).collect() for n, columns in projection.items()}
            )
        except FileNotFoundError:
            self.verify()
            raise

    def _scan(self, name: str, index: int) -> pl.LazyFrame:
        return pl.scan_parquet(self.paths[name][index], glob=False)


def read_log(directory: Path) -> tuple[Pipeline, LogMetadata]:
    snapshot = store.Snapshot(directory, KIND).verify()
    try:
        metadata = LogMetadata.model_validate(snapshot.meta)
    except ValidationError:
        raise snapshot.build_corruption_error("its manifest does not describe a log") from None
    source = SavedSource({name: snapshot.get_paths(name) for name in snapshot.tables})
    pipeline = Pipeline.from_source(source).with_step(UPDATE_SPANS)
    if snapshot.manifest.format_version == 1:
        return _migrate_version_1(pipeline, metadata)
    return pipeline, metadata


def _migrate_version_1(pipeline: Pipeline, metadata: LogMetadata) -> tuple[Pipeline, LogMetadata]:
    """Version 1 has no present, no cancelled cases and no history."""
    times = [name for name in ("timestamp", "end_timestamp") if name in pipeline.schemas[EVENTS]]

    def inspect_events(partition: Partition) -> tuple[pl.DataFrame, int]:
        return select_latest_times(partition[EVENTS][times]), partition[EVENTS]["user"].count()

    def add_cancelled(frames: LogFrames) -> LogFrames:
        return frames.with_cases(frames.cases.with_columns(pl.lit(False).alias(CANCELLED)))

    job = pipeline.select({EVENTS: ["user", *times]}).then(inspect_events)
    latest_times, user_counts = zip(*pipeline.run(job), strict=True)
    fields = (metadata.fields, *metadata.systems.values())
    update = {
        "present": find_present(pl.concat(latest_times).to_series()),
        "without_users": () if sum(user_counts) else ("",),
        "lost_history": any("status_id" in each for each in fields),
    }
    return pipeline.with_step(Step.from_function(add_cancelled)), metadata.model_copy(update=update)
