"""Projection pushdown across the points at which the executor collects a frame."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

import polars as pl

from eventlog.frames.log_frames import LogFrames, Projection
from eventlog.model.columns import CASE_INDEX

Partition = dict[str, pl.DataFrame]
Schemas = Mapping[str, pl.Schema]


class ColumnRecorder:
    """Provides empty frames, and records the columns that Polars reads when a plan runs on them."""

    def __init__(self) -> None:
        self.columns: dict[str, set[str]] = {}
        self._is_building = False
        self.is_incomplete = False
        """Whether the plans may read further columns when their frames have rows."""

    def create_frame(self, name: str, schema: pl.Schema) -> pl.LazyFrame:
        def record(projected: pl.DataFrame) -> pl.DataFrame:
            self.columns.setdefault(name, set()).update(projected.columns)
            # A function that looks at its rows may build another plan for other rows.
            self.is_incomplete |= self._is_building
            return projected

        empty = schema.to_frame().lazy()
        return empty.map_batches(record, projection_pushdown=True, validate_output_schema=False)

    def run(self, build_plans: Callable[[], Iterable[pl.LazyFrame]]) -> None:
        """Record the columns that the plans read."""
        self._is_building = True
        plans = [*build_plans()]
        self._is_building = False
        try:
            for plan in plans:
                plan.collect(engine="in-memory")
        except pl.exceptions.PolarsError:
            self.is_incomplete = True


def project(projection: Projection, partition: Partition) -> Partition:
    return {name: partition[name][[*columns]] for name, columns in projection.items()}


def widen(rows: pl.DataFrame | None, schema: pl.Schema) -> pl.LazyFrame:
    """Return `rows` with all columns of `schema`. No plan reads the missing ones: nulls."""
    if rows is None:
        return schema.to_frame().lazy()
    missing = [
        pl.lit(None, dtype).alias(name) for name, dtype in schema.items() if name not in rows
    ]
    if not missing:
        return rows[schema.names()].lazy()
    return rows.lazy().with_columns(missing).select(pl.selectors.by_name(*schema))


def to_log_frames(partition: Mapping[str, pl.DataFrame], schemas: Schemas) -> LogFrames:
    def load_frame(name: str) -> pl.LazyFrame:
        rows = partition.get(name)
        if rows is not None:
            sorted_ids = (rows[c].set_sorted() for c in (CASE_INDEX, "case_id") if c in rows)
            rows = rows.with_columns(sorted_ids)
        return widen(rows, schemas[name])

    return LogFrames(schemas, load_frame)
